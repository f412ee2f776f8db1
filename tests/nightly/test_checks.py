"""What the verdict can see: on made-up cases whose truth is known, and on the stored references."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from xstyle.metrics.catalogue import Measure, Row
from xstyle.metrics.intervals import CaseScores
from xstyle.nightly.comparison import judge
from xstyle.nightly.snapshot import Snapshot, read_reference
from xstyle.runs.folder import RunFolder
from xstyle.runs.verdict import COARSE, UNCOUNTED, Verdict

MANIFEST = RunFolder(Path(__file__).parents[1] / "fixtures" / "format-1").manifest
CASES = 1000


def made(scores, curves="same", machine="here", metric="accuracy"):
    """A run, from each case's score by system and seed."""
    rows, cases, entries = [], {}, []
    for (system, seed), values in scores.items():
        mean, error = float(values.mean()), float(2 * values.std() / np.sqrt(len(values)))
        bounds = mean - error, mean + error
        rows.append(Row(system, seed, "test", "all", metric, mean, *bounds, len(values), ""))
        places = np.arange(len(values))
        columns = places.astype(str), places, places.astype(str), Measure.mean(values, "")
        cases[system, seed, metric] = CaseScores(system, seed, "test", metric, "", *columns)
        entries.append(
            {"system": system, "seed": seed, "key": curves, "machine": machine, "seconds": {}}
            | {"records": {"curves": 9}, "checksums": {"curves": f"{curves} {seed}"}}
        )
    return Snapshot(MANIFEST | {"experiments": entries}, rows, cases)


def share(level, seed=0):
    return (np.random.default_rng(seed).permutation(CASES) < round(level * CASES)).astype(float)


def seeds(levels, system="mine", first=0):
    return {(system, n): share(level, n) for n, level in enumerate(levels, first)}


def test_pairing_sees_a_fall_that_two_intervals_would_hide():
    before = share(0.5)
    after = before.copy()
    after[np.flatnonzero(before)[:30]] = 0
    old, new = made({("mine", 0): before}), made({("mine", 0): after})
    assert new.rows[0].high > old.rows[0].value
    assert "30 of 1,000 cases are worse and 0 better" in judge(old, new).line
    assert judge(Snapshot(old.manifest, old.rows, {}), new).is_green
    assert judge(old, made({("mine", 0): share(0.47, seed=1)})).is_green  # as many got better


def test_the_margin_over_seeds_is_students_prediction_interval():
    levels = [0.60, 0.64, 0.68, 0.72, 0.76, 0.70, 0.66, 0.62]
    flat = {("mine", seed): np.full(CASES, level) for seed, level in enumerate(levels)}
    verdict = judge(made(flat), made({("mine", 99): np.full(CASES, 0.6)}))
    expected = stats.t.ppf(0.995, 7) * np.std(levels, ddof=1) * np.sqrt(1 + 1 / 8)
    assert verdict.margins == {"mine accuracy": pytest.approx(expected, rel=1e-3)}
    assert verdict.notes[COARSE] == [f"mine accuracy allows a fall of {expected:.2}"]


@pytest.mark.parametrize(
    ("run", "is_green"),
    [
        ({"scores": seeds([0.7])}, False),
        ({"scores": seeds([0.7]), "curves": "other"}, False),
        ({"scores": seeds([0.75]), "curves": "other"}, True),
        ({"scores": seeds([0.7]), "curves": "other", "machine": "there"}, True),
        ({"scores": seeds([0.5], first=9)}, True),
        ({"scores": seeds([0.2], first=9)}, False),
    ],
)
def test_an_unsteady_system_has_room_only_where_training_noise_can_be_the_cause(run, is_green):
    assert judge(made(seeds([0.8, 0.5, 0.95, 0.85, 0.7])), made(**run)).is_green == is_green


@pytest.mark.slow
def test_steady_seeds_are_seldom_red_and_a_fall_of_a_tenth_nearly_always():
    rng, reds = np.random.default_rng(0), []
    for _ in range(30):
        *levels, fresh = rng.normal(0.8, 0.01, 6)
        runs = (made(seeds([fresh - fall], first=9)) for fall in (0, 0.1))
        reds.append([not judge(made(seeds(levels)), run).is_green for run in runs])
    false_alarms, seen = np.sum(reds, axis=0)
    assert false_alarms == 0 and seen >= 27


def test_a_check_that_cannot_fail_is_not_counted(tmp_path):
    def run(first):
        return made(seeds([0.01] * 3, "low", first) | seeds([0.8] * 3, "high", first))

    verdict = judge(run(0), run(9))
    assert list(verdict.margins) == ["high accuracy"] and "1 not counted" in verdict.line
    assert verdict.notes[UNCOUNTED][0].startswith("low accuracy")
    assert "low" not in {check.system for check in verdict.checks}
    verdict.write(tmp_path)
    assert Verdict.read(tmp_path) == verdict


def test_other_systems_warn_unless_they_are_named():
    old, new = (made(seeds([0.8], "persona") | seeds([level], "dgst")) for level in (0.8, 0.3))
    verdict = judge(old, new)
    assert verdict.is_green and "dgst accuracy was 0.8, now 0.3" in verdict.warnings[0]
    assert not judge(old, new, only=["dgst"]).is_green


@pytest.mark.parametrize(
    ("before", "after", "is_green"),
    [(0.5, 0.62, True), (0.5, 0.9, False), (0.9, 0.9, True), (0.7, 0.98, False)],
)
def test_a_claim_is_red_when_it_is_newly_reversed(before, after, is_green):
    """`persona` stays at 0.6, so only its rival's rise can make it red."""

    def levels(level):
        return level + np.array([-0.01, 0, 0.01, 0.005, -0.005])

    old = made(seeds(levels(0.6), "persona") | seeds(levels(before), "delete-only"))
    new = made(seeds([0.6], "persona", 9) | seeds([after], "delete-only", 8))
    verdict = judge(old, new)
    assert verdict.is_green == is_green
    assert is_green or "reversed: persona beats delete-only on accuracy" in verdict.line
    assert ("reverses too" in str(verdict)) == (before > 0.6)


@pytest.mark.slow
@pytest.mark.parametrize("corpus", ["planted", "senate", "yelp"])
def test_a_stored_seed_is_green_by_the_others_and_red_when_a_share_falls(corpus):
    whole = read_reference(f"runs/reference/{corpus}")
    systems = [
        name for name in ("persona", "style-transformer", "mssrnet") if name in whole.systems
    ]
    rows = [row for row in whole.rows if row.system in systems and row.direction == "all"]
    others = whole.with_rows([row for row in rows if row.seed != 0])
    own = [row for row in rows if row.seed == 0]
    verdict = judge(others, whole.with_rows(own))
    assert verdict.is_green and len(verdict.margins) > 5
    shares = ("joint", "accuracy", "meaning", "faithful", "habit_recovery", "steer_paired")
    lower = [row._replace(value=row.value - 0.1) if row.metric in shares else row for row in own]
    verdict = judge(whole.with_rows(rows), whole.with_rows(lower))
    judged = {tuple(name.split()) for name in verdict.margins if name.split()[1] in shares}
    assert len(judged) >= 4 and judged <= {check[:2] for check in verdict.failures}
