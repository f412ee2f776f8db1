import pytest

from xstyle.corpus.public import CATALOGUE
from xstyle.runs.plan import Plan
from xstyle.runs.provenance import RESTRICTED, describe_origin, origin


@pytest.mark.parametrize(
    ("corpus", "start_from", "expected"),
    [
        ("senate", None, "public"),
        ("senate", "a model", "private"),
        (["song", "weibo-douban"], None, "restricted"),
        ("./senate", None, "private"),
        (["senate", "mine.csv"], None, "private"),
    ],
)
def test_only_a_built_in_corpus_is_public(posts, corpus, start_from, expected):
    plan = Plan(posts, "smoke")
    data = {"name": "senate"} | describe_origin(corpus, plan.dataset)
    identity = plan.identity | {"start_from": start_from}
    assert origin({"data": data, "identity": identity}) == expected


def test_the_corpora_that_may_not_be_passed_on_are_listed():
    assert {name for name in CATALOGUE if "not redistribute" in CATALOGUE[name].terms} == {
        *RESTRICTED
    }
