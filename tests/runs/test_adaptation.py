"""One person's posts, on one platform or two, and a model trained on other people's."""

import zipfile

import pandas as pd
import pytest

import xstyle
from xstyle.course import widgets as playground

pytestmark = pytest.mark.usefixtures("without_workers")
ACCOUNT = "8675309001"


@pytest.fixture(scope="module")
def original(finished):
    return finished.path / "models" / "persona"


@pytest.fixture(scope="module")
def own_posts(posts):
    """An author who, unlike everyone the model has read, opens each post with `lol`."""
    table = pd.read_csv(posts).drop(columns="user")
    return table.assign(text="lol " + table["text"].str.replace("quokka", "numbat"))


@pytest.fixture(scope="module")
def adapt(command, original, tmp_path_factory):
    def train(table, *flags):
        folder = tmp_path_factory.mktemp("own")
        corpus, out = folder / f"{ACCOUNT}.csv", folder / f"{ACCOUNT}-smoke"
        table.to_csv(corpus, index=False)
        words = ["--corpus", corpus, "--preset", "smoke", "--out", out, "--jobs", 1, *flags]
        settings = ["--set", f"data.user=@{ACCOUNT}", "--set", "train.adapt_steps=12"]
        return command("train", "persona", "--from", original, *words, *settings), out

    return train


@pytest.fixture(scope="module")
def one_platform(adapt, own_posts):
    return adapt(own_posts[own_posts["platform"] == "chat"])


def test_one_platform_gives_a_model_and_says_why_there_are_no_scores(one_platform, original):
    result, out = one_platform
    assert result.exit_code == 0, result.stderr
    assert "no scores, as the posts are in one style" in result.stderr
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "no scores" in page and "Each direction" not in page
    assert "Warning" not in result.stderr
    run = xstyle.open_run(out)
    assert run.results().empty
    assert run.manifest["status"] == "complete"
    adapted, before = run.model("persona"), xstyle.load_model(original)
    assert adapted.styles == before.styles
    assert adapted.transfer("bane dilo indeed.", "chat")
    assert adapted.to_files()["weights.safetensors"] != before.to_files()["weights.safetensors"]
    merits = run.curves("persona").query("name == 'dev merit'")["value"]
    assert f"from {merits.iloc[0]:.3f} to {merits.max():.3f}" in result.stderr


def test_two_platforms_are_scored_without_uma_and_mrr(adapt, own_posts):
    result, out = adapt(own_posts)
    assert result.exit_code == 0, result.stderr
    metrics = set(xstyle.open_run(out).results().query("system == 'persona'")["metric"])
    assert {"accuracy", "self_bleu", "perplexity"} <= metrics
    assert not {"uma", "mrr", "steer"} & metrics
    assert "UMA and MRR rank 10 authors" in result.stderr
    assert 0 < result.stderr.index("Warning: The test split") < result.stderr.index("(seed 0)")
    assert "Few training posts" not in result.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"platform": "diary"}, "not 'diary'"),
        ({"text": [f"第{number}天天气很好我们出去玩" for number in range(240)]}, "Chinese"),
    ],
)
def test_posts_that_the_model_cannot_read_are_refused_at_once(adapt, own_posts, change, cause):
    result, out = adapt(own_posts.assign(**change))
    assert result.exit_code == 2
    assert cause in result.stderr
    assert not out.exists()


def test_a_small_corpus_is_warned_of_before_training(command, posts, tmp_path, monkeypatch):
    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("xstyle.workflows.pipeline.compute_missing", stop)
    for words in (["run"], ["train", "persona"]):
        result = command(*words, "--corpus", posts, "--preset", "smoke", "--out", tmp_path)
        assert "Warning: Few training posts" in result.stderr


def test_an_archive_names_no_account(one_platform, tmp_path, monkeypatch):
    def unpacked(text):
        path = xstyle.pack(one_platform[1], text=text)
        with zipfile.ZipFile(path) as archive:
            return str([path.name, *((name, archive.read(name)) for name in archive.namelist())])

    monkeypatch.chdir(tmp_path)
    assert ACCOUNT in (one_platform[1] / "manifest.json").read_text()
    assert ACCOUNT not in unpacked(True) + unpacked(False)


def test_an_adapted_run_is_not_overwritten_or_played_with(one_platform, monkeypatch):
    run, notes = xstyle.open_run(one_platform[1]), []
    with pytest.raises(xstyle.InputError, match="adapted model"):
        run.add("persona")
    monkeypatch.setattr("xstyle.course.display.note", notes.append)
    playground(run)
    assert "two styles" in notes[0]
