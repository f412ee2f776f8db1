import json

from tests.stored_runs import STORED
from xstyle.runs.verdict import Verdict


def test_a_red_verdict_says_what_it_said():
    folder = STORED.with_name("format-1-verdict")
    verdict, record = Verdict.read(folder), json.loads((folder / "verdict.json").read_bytes())
    assert not verdict.is_green and verdict.line == record["line"]
    assert [(c.system, c.name, c.state, c.detail) for c in verdict.checks] == [
        (c["system"], c["name"], c["state"], c["detail"]) for c in record["checks"]
    ]
