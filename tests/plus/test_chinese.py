"""`persona+` on Chinese posts."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.trained import train_model
from xstyle.corpus.examples import Request
from xstyle.plus.chinese import LAST, PunctuationVoice, gap_statistics, parse
from xstyle.presets import resolve_settings
from xstyle.runs.plan import load_dataset
from xstyle.systems.model import Model

PIECES = [
    "今天",
    "很好",
    "呀",
    "，",
    "。",
    "？",
    " ",
    "哈哈",
    "[心]",
    "3.5",
    "@阿明 ",
    "“好，走”",
    "😂",
]
POSTS = [
    f"{who}去了{where}，天气很好"
    for who in ("我们", "妈妈", "同学")
    for where in ("公园", "海边", "学校", "山上")
]


@given(st.lists(st.sampled_from([*PIECES, "https://a.cn/b,c?d"])).map("".join))
def test_a_post_is_its_clauses_and_gaps(text):
    post = parse(text)
    assert post.text == text
    for fact in ("3.5", "@阿明 ", "“好，走”", "https://a.cn/b,c?d"):
        assert sum(clause.count(fact) for clause in post.clauses) == text.count(fact)


def test_gaps_worked_by_hand():
    post = parse("下雨啦～带伞了吗？别忘记 路上小心哈哈哈[doge]")
    assert post.clauses == ("下雨", "带伞了吗", "别忘记", "路上小心")
    assert post.plain().text == "下雨。带伞了吗？别忘记，路上小心。"


def test_a_historys_sign_off_is_told_from_its_last_mark():
    known = gap_statistics(
        tuple(f"{post}{'……' if n % 4 else '。'}／老周记" for n, post in enumerate(POSTS))
    )
    assert (known.opening, known.closing) == ("", "／老周记")
    assert known.shares[LAST, False] == {"……": 0.75, "。": 0.25}


@given(st.integers(0, 10**6))
def test_a_generated_voice_keeps_questions_and_cheers_at_no_bad_news(seed):
    rng = Random(seed)
    written = PunctuationVoice(rng)(parse("爷爷去世了，怎么办？我很想他。"), rng).text
    assert written.count("？") == 1
    assert not {*"！!哈嘻🎉"} & {*written}


@pytest.fixture(scope="module")
def model():
    settings = resolve_settings("smoke", "persona+", {"train.steps": 40, "train.rate": 1e-2})
    dataset = load_dataset("planted", settings.data)
    trained = train_model("persona+", dataset, settings, 0, progress=False)
    return Model.from_files(trained.model.to_files())


@pytest.mark.slow
@pytest.mark.parametrize("mark", ["！！！", "～", "！" * 5])
def test_it_takes_a_last_mark_from_the_history_and_keeps_the_words(model, mark):
    history = tuple(post + mark for post in POSTS)
    answers = model.rewrite([Request(f"{post}。", model.styles[0], history) for post in POSTS])
    assert sum(answer.text.endswith(mark) for answer in answers) > len(POSTS) / 2
    assert [parse(answer.text).clauses for answer in answers] == [parse(p).clauses for p in POSTS]


@pytest.mark.slow
def test_strength_zero_copies_and_scores_agree(model):
    requests = [Request(f"{p}。", model.styles[0], tuple(f"{q}～" for q in POSTS)) for p in POSTS]
    assert [a.text for a in model.rewrite(requests, strength=0)] == [r.text for r in requests]
    texts, scores = zip(*model.rewrite(requests), strict=True)
    assert model.log_likelihood(requests, texts) == pytest.approx(scores, abs=1e-3)
