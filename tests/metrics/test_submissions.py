import gzip
import json
import random
import shutil

import pytest
from typer.testing import CliRunner

from xstyle.cli import app
from xstyle.errors import InputError
from xstyle.metrics.submissions import read_submissions, template, tokenise_outputs
from xstyle.presets import resolve_settings
from xstyle.runs.plan import load_dataset
from xstyle.runs.scoring import score
from xstyle.text.tokens import Tokeniser

SPACES = Tokeniser("spaces")
FEW = ["stock", "accuracy", "self_bleu", "ref_bleu", "empty", "bleu5_short"]


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def write_prefix(prefix, outputs):
    for style, lines in (("neg", outputs[:30]), ("pos", outputs[30:])):
        write(prefix.with_name(f"{prefix.name}.{style}"), lines)
    return prefix


def command(*arguments):
    return CliRunner().invoke(app, ["score", *map(str, arguments)])


@pytest.mark.slow
def test_every_way_to_give_outputs_scores_alike(benchmark, reviews, good, tmp_path):
    records = [
        {**r, "output": text} for r, text in zip(template(reviews.cases()), good, strict=True)
    ]
    mixed = random.Random(0).sample(records, len(records))
    own_ids = [
        {"id": at, "source": r["source"], "output": r["output"]} for at, r in enumerate(mixed)
    ]
    zipped = tmp_path / "bare.jsonl.gz"
    zipped.write_bytes(gzip.compress("\r\n".join(json.dumps({"output": t}) for t in good).encode()))
    ways = {
        "list": good,
        "prefix": write_prefix(tmp_path / "v1.2", good),
        "by id": write(tmp_path / "a.jsonl", map(json.dumps, mixed)),
        "by source": write(tmp_path / "b.jsonl", map(json.dumps, own_ids)),
        "by order": zipped,
        "typed": [text.capitalize().replace(" .", ".") for text in good],
    }
    scores = score(ways, benchmark, metrics=["ref_bleu"])
    assert {(row.system, row.value) for row in scores.rows} == {(name, 100) for name in ways}
    assert scores.notices == [
        "typed: the outputs were not tokenised, so they were cut like the corpus"
    ]


@pytest.mark.slow
def test_a_chinese_name_keeps_the_columns_in_line(benchmark, good):
    table = str(score({"我的模型": good, "12345678": good}, benchmark, metrics=["ref_bleu"]))
    lines = table.replace("我的模型", "12345678").splitlines()[:3]  # as wide in a terminal
    assert len(set(map(len, lines))) == 1


@pytest.mark.slow
def test_each_seed_of_a_file_is_scored(benchmark, good, tmp_path):
    lines = [{"seed": seed, "output": text * seed} for seed in (0, 1) for text in good]
    frame = score(
        write(tmp_path / "m.jsonl", map(json.dumps, lines)), benchmark, metrics=FEW
    ).to_frame()
    found = frame.query("metric == 'empty' and direction == 'all'")
    assert found[["system", "seed", "value"]].to_numpy().tolist() == [["m", 0, 1], ["m", 1, 0]]


@pytest.mark.slow
def test_three_styles_take_a_file_for_each_direction(make_evaluator, tmp_path):
    cases = make_evaluator(styles=("blog", "chat", "memo")).cases()
    for source, target in {(case.example.style, case.target) for case in cases}:
        ids = [
            c.example.id + target for c in cases if (c.example.style, c.target) == (source, target)
        ]
        write(tmp_path / f"m.{source}.{target}", ids)
    (found,) = read_submissions(tmp_path / "m", cases)
    assert found.outputs == [case.example.id + case.target for case in cases]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (['{"output": "a"}'] * 59, "59 outputs, but there are 60 cases"),
        ([], "0 outputs, but there are 60"),
        (["plain text"], "line 1 is not a JSON object"),
        (['{"output": "a"}', '{"output": null}'], "line 2 has no text under `output`"),
        (['{"output": "a", "seed": []}'], "line 1 has a `seed`"),
        (['{"id": "nobody", "output": "a"}'] * 60, "line 1 repeats a case or matches none by id"),
    ],
)
def test_bad_json_lines_are_refused(benchmark, tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        score(write(tmp_path / "m.jsonl", lines), benchmark)


def test_an_output_past_the_limit_of_a_post_is_refused(benchmark, tmp_path):
    long = "ab " * 400_000
    with pytest.raises(InputError, match="line 1: it is longer than the limit"):
        score(write(tmp_path / "m.jsonl", [json.dumps({"output": long})]), benchmark)
    write(tmp_path / "m.neg", ["a"] * 29 + [long])
    write(tmp_path / "m.pos", ["a"] * 30)
    with pytest.raises(InputError, match=r"m\.neg, line 30: it is longer than the limit"):
        score(tmp_path / "m", benchmark)


def test_wrong_line_counts_are_refused_with_both_counts(benchmark, good, tmp_path):
    result = command(write_prefix(tmp_path / "m", good[:-1]), "--corpus", benchmark)
    assert result.exit_code == 2
    assert "m.pos has 29 lines, but there are 30" in result.stderr
    corpus = shutil.copytree(benchmark, tmp_path / "corpus")
    write(corpus / "ref1.neg", good[:28])
    with pytest.raises(InputError, match=r"ref1\.neg.*28.*30"):
        score(good, corpus)
    with pytest.raises(InputError, match=r"other\.neg is missing"):
        score(tmp_path / "other", benchmark)


def test_blank_last_lines_are_empty_outputs_and_counted(benchmark, good, tmp_path, overall):
    scores = score(write_prefix(tmp_path / "m", [*good[:-3], "", "", ""]), benchmark, metrics=FEW)
    assert overall(scores.rows)["accuracy"] == 57 / 60
    assert "m: 3 of 60 outputs are empty, and are scored as such" in scores.notices
    assert any("3 of 60 outputs have under five tokens" in notice for notice in scores.notices)


def test_misplaced_outputs_get_a_warning(benchmark, good):
    def warnings(outputs):
        return score(outputs, benchmark, metrics=["self_bleu"]).notices

    assert warnings(good) == []
    (shifted,) = warnings([*good[:30], *good[31:], good[30]])
    assert "pos>neg: the outputs look shuffled" in shifted
    assert "hardly overlap" in warnings(["something else entirely ."] * 60)[0]


@pytest.mark.parametrize("other", ["shuffled", "another corpus's"])
def test_misplaced_references_get_a_warning(benchmark, good, tmp_path, other):
    corpus = shutil.copytree(benchmark, tmp_path / "corpus")
    lines = good[:30][::-1] if other == "shuffled" else [f"film {n} was dull ." for n in range(30)]
    write(corpus / "ref1.neg", lines)
    (warning,) = score(good, corpus, metrics=["ref_bleu_all"]).notices
    assert warning.startswith("warning: reference 1, neg>pos: the references ")


@pytest.mark.parametrize(
    ("metrics", "cause"),
    [
        ("uma_real,steer", "uma_real, steer cannot be computed from outputs"),
        ("accuracy,habit_recovery", "only a planted corpus"),
        ("accuracy,meaning", "could not be downloaded"),
        (",", "no metric is named"),
    ],
)
@pytest.mark.slow
def test_a_metric_that_is_asked_for_is_computed_or_refused(
    benchmark, good, tmp_path, metrics, cause
):
    result = command(
        write_prefix(tmp_path / "m", good), "--corpus", benchmark, "--metrics", metrics
    )
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.slow
def test_the_command_fills_a_template_and_orders_by_joint(tmp_path):
    corpus = ["--corpus", "planted-en", "--preset", "smoke"]
    records = list(map(json.loads, command("--template", *corpus).stdout.splitlines()))
    test = load_dataset("planted-en", resolve_settings("smoke").data).test
    truth = [post.references[r["target_style"]][0] for post, r in zip(test, records, strict=True)]
    good = [{**record, "output": text} for record, text in zip(records, truth, strict=True)][::-1]
    arguments = [
        write(tmp_path / "copy.jsonl", (json.dumps({**r, "output": r["source"]}) for r in records)),
        write(tmp_path / "good.jsonl", map(json.dumps, good)),
        *(*corpus, "--metrics", "joint,accuracy,ref_bleu"),
    ]
    lines = command(*arguments).stdout.splitlines()
    assert [line.split()[0] for line in lines[:4]] == ["system", "good", "copy", "real-text"]
    assert "ref_bleu journal>microblog" in lines[0]
    assert "microblog>journal" in command(*arguments[1:]).stdout.splitlines()[0]

    document = json.loads(command(*arguments, "--json", "--each").stdout)
    assert document["format"] == 1
    assert document["judges"][0]["metric"] == "accuracy"
    assert document["differences"]["copy"][0]["p_value"] < 0.01
    each = document["outputs"]
    assert [one["id"] for one in each] == [record["id"] for record in records + good]
    assert {one["reason"].split(":")[0] for one in each[: len(records)]} == {"a copy"}
    mean = sum(one["joint"] for one in each[len(records) :]) / len(records)
    assert document["rows"][0]["value"] == pytest.approx(mean, abs=1e-3)
    assert "outputs" not in json.loads(command(*arguments, "--json").stdout)


@pytest.mark.parametrize(
    ("source", "typed"),
    [
        ("it was n't good , sadly .", "It wasn't good, sadly."),
        ("It was n't good , Ann .", "It wasn't good, Ann."),
        ("我们 喜欢 北京 。", "我们喜欢北京。"),
    ],
)
def test_typed_outputs_are_cut_like_a_tokenised_corpus(source, typed):
    assert tokenise_outputs([typed], [source], SPACES) == ([SPACES(source)], True)


def test_a_tokenised_system_stands_as_it_is_despite_a_stray_line():
    outputs = ["good food ."] * 9 + ["good food."]
    tokens, recut = tokenise_outputs(outputs, ["bad food ."] * 10, SPACES)
    assert (tokens[-1], recut) == (("good", "food."), False)


def test_tokenised_outputs_meet_a_typed_corpus():
    words, source = Tokeniser("words"), "It wasn't Ann's, sadly."
    assert tokenise_outputs(["it was n't ann 's , sadly ."], [source], words)[0] == [words(source)]
