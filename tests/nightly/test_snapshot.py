import re

import pytest

import xstyle
from xstyle.errors import InputError
from xstyle.nightly.snapshot import Snapshot

pytestmark = pytest.mark.slow


def test_a_reference_keeps_headline_cases_and_nothing_of_the_posts(finished, tmp_path):
    reference = xstyle.accept(finished.path, tmp_path)
    for path in tmp_path.rglob("*.json*"):
        assert not re.search("quokka|wombat", path.read_text(encoding="utf-8"))
    stored = Snapshot.read(reference)
    assert {metric for system, _, metric in stored.cases if system == "copy"} == {
        "accuracy",
        "self_bleu",
    }
    for (system, _, metric), cases in stored.cases.items():
        [pooled] = stored.scores[system, metric, "all"]
        assert cases.value == pytest.approx(pooled.value, rel=1e-4)
    path = tmp_path / "cases" / "persona.jsonl"
    path.write_bytes(path.read_bytes().replace(b'"groups":[0', b'"groups":[1'))
    with pytest.raises(InputError, match=r"persona\.jsonl is damaged"):
        xstyle.compare(reference, finished.path)
