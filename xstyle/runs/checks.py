"""The checks on a run's results: headline scores, the papers' claims, and identical outputs."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
import pandas as pd

from xstyle.metrics.rows import ALL, COLUMNS
from xstyle.runs import claims
from xstyle.runs.effects import CHANCE
from xstyle.runs.experiments import UNTRAINED
from xstyle.runs.record import Record, headline_metrics
from xstyle.runs.variation import (
    FALL,
    FEWEST_SEEDS,
    Basis,
    Change,
    Side,
    changes,
    gap_between,
    is_perplexity,
    is_same_machine,
    luck_of_seeds,
    margin_of,
    sign,
    unit,
)
from xstyle.runs.verdict import COARSE, UNCOUNTED, WHOLE_RUN, Check, State

COMPARED, REVERSED = "How the systems were compared", "Claims that the reference reverses too"


@dataclass
class Findings:
    """What goes into a verdict. `old` holds only rows that were measured as those of `new` were."""

    old: Record
    new: Record
    checks: list[Check] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    margins: dict[str, float] = field(default_factory=dict)

    def judge_scores(self, headline: Collection[str]) -> None:
        """Headline systems' pooled scores are checks. Any other large move is a warning."""
        moved: list[Check] = []
        bases: dict[Basis, dict[str, None]] = defaultdict(dict)
        for (system, metric, direction), rows in self.old.places.items():
            later = self.new.places.get((system, metric, direction))
            if not later or metric not in headline_metrics(system):
                continue
            ways = changes(Side(self.old, rows), Side(self.new, later))
            possible = list(filter(_can_fail, ways))
            if system not in headline or direction != ALL:
                moved += [check for check in map(_check, possible) if check.used > 1]
            elif possible:
                bases[ways[0].basis][system] = None
                self._count(possible)
            else:
                self.notes[UNCOUNTED].append(
                    f"{system} {metric} was {ways[0].old.mean:.3g}, so even its worst value "
                    "would be within noise"
                )
        self.notes[COMPARED] += [f"{', '.join(bases[b])}: {b.value}" for b in Basis if b in bases]
        red = {check.system for check in self.checks if check.state != "passed"}
        for check in _first_of_each(sorted(moved, key=lambda check: -check.used)):
            if check.system not in red:
                self.warnings.append(f"not a headline check, but {check}")
        better = sorted((c for c in self.checks if c.used < -1), key=lambda check: check.used)
        self.warnings += [
            f"better than noise explains: {check}. Rule out a leak before accepting the run"
            for check in _first_of_each(better)
        ]

    def judge_claims(self) -> None:
        """One check for each of the papers' tables."""
        results = pd.DataFrame([row[: len(COLUMNS)] for row in self.old.rows], columns=COLUMNS)
        made = claims.claims_for(results, self.new.manifest["data"]["name"])
        sizes = Counter(claim.family for claim in made)
        tables: dict[str, dict[str, str]] = defaultdict(dict)
        for claim in made:
            level = claims.LEVEL / sizes[claim.family] / len(claim.measures)
            readings = [self._reversal(claim, metric, level) for metric in claim.measures]
            if judged := [reading for reading in readings if reading is not None]:
                tables[claim.source][claim.name] = max(judged)
        for source, found in tables.items():
            broken = "; ".join(f"{name} ({how})" for name, how in found.items() if how)
            state: State = "regressed" if broken else "passed"
            detail = f"are reversed: {broken}" if broken else f"stand ({len(found)} tested)"
            self.checks.append(Check("claims", f"in {source}", state, detail, float(bool(broken))))

    def judge_outputs(self) -> None:
        """An experiment's key covers its data, settings, seed, packages and code."""
        scored = {(row.system, row.seed) for row in self.new.rows}
        same, unlike = 0, []
        for system, seed in sorted(scored & self.old.entries.keys(), key=str):
            before, after = self.old.entries[system, seed], self.new.entries.get((system, seed), {})
            is_ours = "installation" not in before  # a user's method may import unwatched files
            digests = {entry.get("outputs_digest") for entry in (before, after)}
            is_alike = before["key"] == after.get("key") and is_same_machine(before, after)
            if is_ours and is_alike and None not in digests:
                if len(digests) > 1:
                    unlike.append(system if seed is None else f"{system} (seed {seed})")
                elif "outputs" in after["seconds"]:  # those from the cache could not have differed
                    same += 1
        cause = "the same seed, machine and code gave"
        if unlike:
            detail = f"{cause} other outputs for {', '.join(unlike)}"
            self.checks.append(Check(WHOLE_RUN, "identical outputs", "broken", detail))
        elif same:
            detail = f"{cause} the same outputs in {same} experiment{'s' * (same > 1)}"
            self.checks.append(Check(WHOLE_RUN, "identical outputs", "passed", detail))

    def _count(self, ways: list[Change]) -> None:
        checks = list(map(_check, ways))
        check = max(checks, key=lambda check: check.used)
        if ways[0].basis is Basis.SAME_SEED and check.used > 1 >= checks[-1].used:
            check = check._replace(detail=f"{check.detail}. Seeds differ as much: try new ones")
        finest = min(ways, key=lambda change: change.margin)
        self.checks.append(check)
        self.margins[f"{check.system} {check.name}"] = float(f"{finest.margin:.4g}")
        if finest.margin >= FALL * unit(finest.old.rows) and not is_perplexity(check.name):
            self.notes[COARSE].append(f"{check.system} {check.name} {_sees(finest)}")

    def _reversal(self, claim: claims.Claim, metric: str, level: float) -> str | None:
        """How a claim was reversed. Empty if it was not, and None if that cannot be found out."""
        places = [(system, metric, ALL) for system in (claim.system, claim.rival)]
        if not all(place in run.places for run in (self.old, self.new) for place in places):
            return None
        old, new = ([Side(run, run.places[p]) for p in places] for run in (self.old, self.new))
        if metric in CHANCE and fmean(row.low for row in old[0].rows) <= CHANCE[metric]:
            return None
        before, gap = gap_between(*old), gap_between(*new)
        then, now = sign(metric) * before.value, sign(metric) * gap.value
        if then <= 0 or not gap.spreads or gap.seeds < FEWEST_SEEDS:
            # A lead that was below zero already is compared with that, which had its own luck.
            spreads = (
                luck_of_seeds(a, len(b.rows), *[len(a.rows)] * (then <= 0))
                for a, b in zip(old, new, strict=True)
            )
            gap = gap._replace(spreads=tuple(spreads))
        if before.spreads and before.seeds > 1 and then + margin_of(before, level) < 0:
            self.notes[REVERSED].append(claim.name)
        limit = min(then, 0) - margin_of(gap, level)
        if now < limit:
            return f"the lead on {metric} was {then:.3g}, now {now:.3g}"
        return "" if sign(metric) < 0 or -new[1].mean < limit else None


def _is_two_sided(change: Change) -> bool:
    """A control has nothing to learn, so any large move is a fault."""
    return change.old.rows[0].system in UNTRAINED


def _can_fail(change: Change) -> bool:
    metric, then = change.old.rows[0].metric, change.old.mean
    if _is_two_sided(change) or is_perplexity(metric):
        return True
    return change.margin < (then if sign(metric) > 0 else unit(change.old.rows) - then)


def _sees(change: Change) -> str:
    way = "fall" if sign(change.old.rows[0].metric) > 0 else "rise"
    return f"sees a {'move' if _is_two_sided(change) else way} of {change.margin:.2g}"


def _check(change: Change) -> Check:
    first = change.old.rows[0]
    name = first.metric if first.direction == ALL else f"{first.metric} ({first.direction})"
    used = round((abs(change.fall) if _is_two_sided(change) else change.fall) / change.margin, 3)
    remarks = [f"the check {_sees(change)}", *(_cases_moved(change) if used > 1 else ())]
    detail = f"was {change.old.mean:.4g}, now {change.new.mean:.4g} ({'; '.join(remarks)})"
    return Check(first.system, name, "regressed" if used > 1 else "passed", detail, used)


def _cases_moved(change: Change) -> Iterator[str]:
    old, new = (side.run.cases_of(side.rows) for side in (change.old, change.new))
    is_paired = old and new and all(np.array_equal(c.ids, old[0].ids) for c in (*old, *new))
    if is_paired and change.basis is not Basis.OTHER_SEEDS:
        before, after = (np.mean([each.per_case() for each in side], 0) for side in (old, new))
        gains = sign(old[0].metric) * (after - before)
        worse, better = (gains < 0).sum(), (gains > 0).sum()
        if worse or better:
            yield f"{worse:,} of {len(gains):,} cases are worse and {better:,} better"


def _first_of_each(checks: list[Check]) -> list[Check]:
    first: dict[str, Check] = {}
    for check in checks:
        first.setdefault(check.system, check)
    return list(first.values())
