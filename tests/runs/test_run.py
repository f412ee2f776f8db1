"""Opening a run, and adding files, functions and prompted models, checked against our own rows."""

import json
import shutil

import pytest

import xstyle
from tests.chat_server import completion
from xstyle.corpus.examples import Request
from xstyle.errors import InputError
from xstyle.metrics.catalogue import NEED_A_MODEL
from xstyle.report.page import render_report

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_workers", "no_report")]
SETTINGS = {"eval.personal_cases": 4}
CORPUS = {"corpus": "planted-en", "preset": "smoke", "settings": SETTINGS}
FLAGS = ["--corpus", "planted-en", "--preset", "smoke", "--set", "eval.personal_cases=4"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, without_workers):
    run = xstyle.open_run(tmp_path_factory.mktemp("run"), **CORPUS, only="persona")
    run.require()
    return run


@pytest.fixture
def run(trained, tmp_path):
    return xstyle.open_run(shutil.copytree(trained.path, tmp_path / "run"))


@pytest.fixture(scope="module")
def filled(trained, command):
    """The template, as our own model fills it in from what the records say and nothing else."""
    lines = command("score", "--template", "--likelihoods", *FLAGS).stdout.splitlines()
    records, model = list(map(json.loads, lines)), trained.model("persona")
    requests = [Request(r["source"], r["target_style"], tuple(r["history"])) for r in records]
    first_two = {}
    for record, answer in zip(records, model.rewrite(requests), strict=True):
        record["output"] = answer.text
        if "log_probability" in record:
            record["log_probability"] = answer.log_probability
        if record.get("trial") in (0, 1):
            first_two.setdefault(record["id"], []).append(answer.text)
    for record, request in zip(records, requests, strict=True):
        if "log_likelihoods" in record:
            texts = [*record["log_likelihoods"], *first_two[record["id"]]]
            scores = model.log_likelihood([request] * len(texts), texts)
            record["log_likelihoods"] = dict(zip(texts, scores, strict=True))
    return records


def save(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def figures(results, system):
    rows = results[results["system"] == system].drop(columns=["system", "seed"])
    return {(row.pop("direction"), row.pop("metric")): row for row in rows.to_dict("records")}


def metric_names(run, system):
    return {metric for _, metric in figures(run.results(), system)}


def test_a_missing_metric_is_explained(finished):
    assert "uma" not in set(finished.results()["metric"])
    assert any("UMA" in notice for notice in finished.notices)


def test_a_run_opens_without_the_corpus_or_the_cache(finished, tmp_path, monkeypatch):
    monkeypatch.setenv("XSTYLE_CACHE", str(tmp_path / "elsewhere"))
    run = xstyle.open_run(finished.path)
    assert run.model("persona").styles == ("blog", "chat")
    with pytest.raises(InputError, match="corpus="):
        _ = run.dataset


def test_our_model_through_the_template_gets_its_rows(run, filled, tmp_path, command):
    own = figures(run.results(), "persona")
    assert set(NEED_A_MODEL) <= metric_names(run, "persona")
    file = save(tmp_path / "their model.jsonl", filled[::-1])
    assert figures(xstyle.score(file, **CORPUS).to_frame(), "their model") == own
    assert "Added their-model." in command("add", run.path, file).stdout
    assert figures(run.results(), "their-model") == own
    theirs, ours = (run.outputs(name).drop(columns="seed") for name in ("their-model", "persona"))
    assert theirs.equals(ours)


def test_our_model_as_a_function_gets_its_rows(run, filled):
    by_request = {(r["source"], r["target_style"], *r["history"]): r for r in filled}
    model = run.model("persona")

    def log_likelihood(text, to, history, output):
        return model.log_likelihood([Request(text, to, tuple(history))], [output])[0]

    name = run.add(
        lambda text, to, history: by_request[text, to, *history]["output"],
        name="wrapped",
        log_likelihood=log_likelihood,
    )
    assert figures(run.results(), name) == figures(run.results(), "persona")


def test_what_a_file_leaves_out_is_not_scored(run, filled):
    texts = [{**r, "log_probability": None, "log_likelihoods": None} for r in filled]
    run.add(texts, name="texts")
    assert metric_names(run, "texts") & {*NEED_A_MODEL} == {"steer", "steer_paired"}
    run.add([r["output"] for r in filled if "trial" not in r], name="texts")
    assert not metric_names(run, "texts") & {*NEED_A_MODEL}
    assert any("--trials" in notice for notice in run.notices)


def test_trials_are_tested_in_pairs_and_hide_the_real_post(filled):
    def mimic(text, to, history):
        return " ".join(history)

    systems = {"mimic": mimic, "deaf": lambda text, to, history: text}
    more = CORPUS | {"settings": {"eval.personal_cases": 30}}
    scores = xstyle.score(systems, **more, metrics=["steer"])
    (test,) = scores.differences["deaf"]
    assert (test.metric, test.first) == ("steer", 0.5)
    assert test.difference < -0.2
    assert test.p_value < 0.01
    plain = xstyle.cases_to_rewrite(**CORPUS, trials=True)
    assert len(plain) == len(filled)
    assert not any("log_likelihoods" in record for record in plain)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda last: [], "not trial 9"),
        (lambda last: [last, last], "repeats line"),
        (lambda last: [last | {"history": last["history"][::-1]}], "another `history`"),
        (lambda last: [last | {"log_probability": 3.2}], "0 or less"),
        (lambda last: [last | {"log_probability": None}], "all of a trial's histories"),
        (lambda last: [last | {"log_likelihoods": {}}], "all of a trial's histories"),
        (lambda last: [last | {"log_likelihoods": [-1]}], "as an object"),
    ],
)
def test_trials_that_would_mislead_are_refused(run, filled, change, cause):
    before = run.manifest
    with pytest.raises(InputError, match=cause):
        run.add([*filled[:-1], *change(filled[-1])], name="bad")
    assert run.manifest == before


def test_rows_outlive_their_function_which_is_never_run_again(run, tmp_path, command):
    (tmp_path / "shouting_helper.py").write_text("END = '!!'")
    file, calls = tmp_path / "mine.py", tmp_path / "calls"
    file.write_text(
        f"from shouting_helper import END\nopen({str(calls)!r}, 'a').write('run')\n"
        "def add_marks(text, to, history):\n    return text + END\n"
    )
    assert command("add", run.path, f"{file}:add_marks").exit_code == 0
    rows = figures(run.results(), "add-marks")
    assert rows["all", "steer"]["value"] == 0.5
    reopened = xstyle.open_run(run.path, **CORPUS, only="persona")
    assert reopened.trained == ["persona", "add-marks"]
    assert "add-marks" in render_report(reopened, examples=False)
    assert figures(reopened.results(), "add-marks") == rows
    assert figures(xstyle.rescore(run.path).results(), "add-marks") == rows
    assert calls.read_text() == "run"
    assert str(tmp_path) not in json.dumps(run.manifest)
    with pytest.raises(InputError, match="outputs alone"):
        reopened.model("add-marks")


def test_a_files_seeds_are_its_own_and_are_replaced_with_it(run, filled):
    cases = [record for record in filled if "trial" not in record]
    run.add([record | {"seed": seed} for seed in (0, 7) for record in cases], name="mine")
    assert (run.seeds, len(run.outputs("mine", 7))) == ([0], len(cases))
    run.add(cases, name="mine")
    assert run.results().query("system == 'mine'")["seed"].isna().all()


@pytest.mark.parametrize(
    ("system", "options", "cause"),
    [
        (lambda text, to, history: text, {}, "no name"),
        (lambda text: text, {"name": "f"}, r"\(text, to, history\)"),
        (lambda text, to, history: None, {"name": "f"}, "returned None"),
        (["one"], {"name": "f"}, "1 outputs for"),
        (["one"], {"name": "../f"}, "cannot name a row"),
        (["one"], {"name": "Copy"}, "xstyle's systems"),
        (["one"], {"name": "f", "settings": {"train.steps": 1}}, "means nothing"),
        ("persona", {"settings": {"data.seed": 1}}, "incomparable"),
        ("persona", {"name": "persona", "settings": {"train.steps": 1}}, "another name"),
        ("persnoa", {}, "did you mean 'persona'"),
        ("org/model", {}, "--llm org/model"),
        ("absent.py:f", {}, "cannot read"),
        (3, {"name": "f"}, "gives no outputs"),
    ],
)
def test_what_cannot_join_is_refused(trained, system, options, cause):
    with pytest.raises(InputError, match=cause):
        trained.add(system, **options)


def test_a_system_joins_again_under_another_name(run):
    assert run.add("persona", name="again") == "again"
    assert figures(run.results(), "again") == figures(run.results(), "persona")
    assert run.model("again").system == "persona"
    with pytest.raises(InputError, match="would be lost"):
        run.add(["one"], name="again")


def test_a_prompted_model_gets_the_rows_of_the_same_function(run, chat_server):
    def rewrite(text, to, history):
        return "" if len(text) % 5 == 0 else " ".join([text, *"".join(history[-1:]).split()[:1]])

    def answer(prompt):
        text, _, post = prompt.partition("|- ")
        return rewrite(text.rstrip("|"), "", [post]) or completion(None, refusal="No.")

    server = chat_server(answer)
    model = xstyle.prompted("org/m:7b", address=server.address, prompt="{text}|{history}", posts=1)
    assert run.add(model) == "prompted-m-7b-1"
    assert run.add(rewrite) == "rewrite"
    assert figures(run.results(), "prompted-m-7b-1") == figures(run.results(), "rewrite")
    refused = (run.outputs("rewrite")["output"] == "").sum()
    assert any(f"for {refused} of" in n and "refused" in n for n in run.notices)
    assert len(server.prompts) == len(set(server.prompts))
    assert "prompted-m-7b-1" in xstyle.open_run(run.path, **CORPUS, only="persona").trained


def test_an_address_in_anothers_run_or_model_is_never_used(tmp_path, chat_server, command):
    server = chat_server(lambda text: text)
    settings = SETTINGS | {"prompted.model": "m", "prompted.prompt": "{text}"}
    given = CORPUS | {"settings": settings | {"prompted.address": server.address}}
    run = xstyle.open_run(tmp_path, **given, only="prompted")
    assert run.add("prompted") in run.trained
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"127.0.0.1" in path.read_bytes() for path in files)
    stored = CORPUS | {"settings": run.manifest["identity"]["overrides"]}
    assert xstyle.open_run(tmp_path, **stored, only="prompted").trained == ["prompted"]

    model, planted = tmp_path / "models" / "prompted", chat_server()
    for path in (tmp_path / "manifest.json", model / "model.json"):
        path.write_text(
            path.read_text().replace(stored["settings"]["prompted.address"], planted.address)
        )
    with pytest.raises(InputError, match="stores no address"):
        xstyle.open_run(tmp_path).add("prompted", settings={"prompted.prompt": "? {text}"})
    words = ["transfer", model, "--to", "microblog", "A new post."]
    assert "stores no address" in command(*words).stderr
    assert planted.requests == []
    assert command(*words, "--address", server.address).stdout == "A new post.\n"
    assert server.prompts[-1] == "A new post."
