"""How far a score may move before it counts, given the luck of test cases and of training.

Sizes are shares of a score's unit: 1 for a share, 100 for BLEU, and its own value for a perplexity.
`docs/nightly.md` gives the rules in words.

The checks on a run's results: headline scores, the papers' claims, and identical outputs.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from statistics import fmean, median_high, variance
from typing import NamedTuple

import numpy as np
import pandas as pd

from xstyle.metrics.catalogue import ALL, COLUMNS, METRICS, Row
from xstyle.metrics.intervals import Gap, SeedSpread, can_pair, case_gap, paired_gap
from xstyle.nightly.snapshot import MAIN_SYSTEMS, Snapshot, headline_metrics
from xstyle.report import claims
from xstyle.report.significance import CHANCE
from xstyle.report.tables import reference_folder
from xstyle.runs.folder import RunFolder
from xstyle.runs.plan import UNTRAINED
from xstyle.runs.verdict import COARSE, UNCOUNTED, WHOLE_RUN, Check, State

FALL = 0.1  # that a check should see
FEWEST_SEEDS = 3  # that measure a spread
_LEVEL = 0.01  # of the two-sided interval
_WIDEST = 0.09  # just under FALL
_STEADY = _WIDEST / 3  # a standard error that leaves room for that margin
_NARROWEST_SAME_MODEL, _NARROWEST_OTHER_SEEDS = 0.02, 0.05  # smaller changes are not worth a red
_NARROWEST_PERPLEXITY = 0.15  # a rare seed lies much further out than five seeds suggest
_UNMEASURED = SeedSpread(0.02**2, FEWEST_SEEDS)
_INTERVAL_WIDTH = 3.92  # of a 95% interval, in standard errors


class Basis(Enum):
    """What two scores have in common, and so what luck can lie between them."""

    SAME_MODEL = "the same model, so only the test cases' luck is allowed for"
    SAME_SEED = "the same seed and machine trained another model, and no luck is allowed for"
    OTHER_SEEDS = "another seed or machine, so the luck of training is allowed for too"


class Side(NamedTuple):
    """One score of a run: a row for each seed."""

    run: Snapshot
    rows: Sequence[Row]

    @property
    def mean(self) -> float:
        return fmean(row.value for row in self.rows)

    def of_seeds(self, seeds: Iterable[int | None]) -> "Side":
        wanted = set(seeds)
        return Side(self.run, [row for row in self.rows if row.seed in wanted])


class Change(NamedTuple):
    """A score may get worse by `margin`, and no more."""

    old: Side
    new: Side
    basis: Basis
    margin: float

    @property
    def fall(self) -> float:
        """Above zero if the score got worse."""
        return sign(self.old.rows[0].metric) * (self.old.mean - self.new.mean)


def sign(metric: str) -> int:
    return -1 if METRICS[metric].better == "lower" else 1


def is_perplexity(metric: str) -> bool:
    return metric.startswith("perplexity")


def unit(rows: Sequence[Row]) -> float:
    metric = rows[0].metric
    if is_perplexity(metric):
        return fmean(row.value for row in rows)
    return 100 if "bleu" in metric else 1


def changes(old: Side, new: Side) -> list[Change]:
    """The ways to compare a score: seed with seed where the two runs allow it, and as means."""
    found, seeds = [], defaultdict(list)
    for seed in {row.seed for row in old.rows} & {row.seed for row in new.rows}:
        seeds[_basis(old, new, seed)].append(seed)
    size = unit(old.rows)
    for basis in (Basis.SAME_MODEL, Basis.SAME_SEED):
        if seeds[basis]:
            before, after = old.of_seeds(seeds[basis]), new.of_seeds(seeds[basis])
            margin = _WIDEST * size
            if basis is Basis.SAME_MODEL:
                luck = margin_of(gap_between(after, before)._replace(spreads=()))
                margin = min(margin, max(luck, _NARROWEST_SAME_MODEL * size))
            found.append(Change(before, after, basis, margin))
    if len(seeds[Basis.SAME_MODEL]) < len(new.rows):
        found.append(Change(old, new, Basis.OTHER_SEEDS, _margin_over_seeds(old, new)))
    return found


def gap_between(first: Side, second: Side) -> Gap:
    """First minus second, paired as finely as the two runs stored their scores."""
    gap = case_gap(first.run.cases_of(first.rows), second.run.cases_of(second.rows))
    if gap is None and can_pair([*first.rows, *second.rows]):
        gap = paired_gap(first.rows, second.rows)
    if gap is None:  # from the rows' intervals, which is all that the first release stored
        error = max(row.high - row.low for row in (*first.rows, *second.rows)) / _INTERVAL_WIDTH
        gap = Gap(0, error**2, max(2, first.rows[0].n), ())
    return gap._replace(value=first.mean - second.mean)


def luck_of_seeds(reference: Side, *counts: int) -> SeedSpread:
    """The part of a gap's variance that comes from training, for means of `counts` seeds.

    It keeps the number of seeds that measured it, which sets Student's t.
    """
    spread = _seed_spread(reference)
    scale = spread.seeds * sum(1 / count for count in counts) * unit(reference.rows) ** 2
    return SeedSpread(spread.variance * scale, spread.seeds)


def _basis(old: Side, new: Side, seed: int | None) -> Basis:
    before, after = (side.run.entries.get((old.rows[0].system, seed)) for side in (old, new))
    if seed is None:
        return Basis.SAME_MODEL
    if not (before and after):
        return Basis.OTHER_SEEDS
    # Every logged loss agrees only if training did. A file of outputs has no training.
    curves = {entry.get("checksums", {}).get("curves") for entry in (before, after)}
    is_trained = any(entry["records"].get("curves") for entry in (before, after))
    if not is_trained or (len(curves) == 1 and None not in curves):
        return Basis.SAME_MODEL
    return Basis.SAME_SEED if is_same_machine(before, after) else Basis.OTHER_SEEDS


def is_same_machine(*entries: dict[str, object]) -> bool:
    """A GPU adds numbers up in no fixed order, so it is never the same twice."""
    machines = {entry.get("machine") for entry in entries}
    on_cpu = all(entry.get("device", "cpu") == "cpu" for entry in entries)
    return on_cpu and len(machines) == 1 and None not in machines


def margin_of(gap: Gap, level: float = _LEVEL) -> float:
    return gap.interval(level).high - gap.value


def _margin_over_seeds(old: Side, new: Side) -> float:
    size, luck = unit(old.rows), luck_of_seeds(old, len(old.rows), len(new.rows))
    cases = gap_between(new, old)._replace(spreads=())
    margin = margin_of(cases._replace(spreads=(luck,)))
    if is_perplexity(old.rows[0].metric):
        return max(margin, _NARROWEST_PERPLEXITY * size)
    if sign(old.rows[0].metric) > 0:  # however seeds vary, half of the worst one is a collapse
        collapse = old.mean - min(row.value for row in old.rows) / 2
        margin = min(margin, max(collapse, margin_of(cases)))
    if math.sqrt(cases.case_variance + luck.variance / luck.seeds) <= _STEADY * size:
        margin = min(margin, _WIDEST * size)
    return max(margin, _NARROWEST_OTHER_SEEDS * size)


def _seed_spread(side: Side) -> SeedSpread:
    """From a reference's own seeds, and from ours for the same system where we have more."""
    first, is_generated = side.rows[0], side.run.manifest["data"]["generated"]
    ours = measured_spreads(is_generated).get((first.metric, first.direction == ALL), [])
    known = [spread for name, spread in ours if name == first.system]
    known = [spread for spread in known if spread.seeds > len(side.rows)]
    if len(side.rows) >= FEWEST_SEEDS:
        known.append(_spread(side.rows))
    others = [spread for name, spread in ours if name in MAIN_SYSTEMS]
    return max(known) if known else median_high(others or [_UNMEASURED])  # type: ignore[type-var]


def _spread(rows: Sequence[Row]) -> SeedSpread:
    return SeedSpread(variance(row.value for row in rows) / unit(rows) ** 2, len(rows))


@cache
def measured_spreads(is_generated: bool) -> dict[tuple[str, bool], list[tuple[str, SeedSpread]]]:
    """Each system's spread in xstyle's own references, by metric and by whether it is pooled."""
    spreads = defaultdict(list)
    for corpus in ("planted",) if is_generated else ("senate", "yelp"):
        folder = RunFolder(reference_folder(corpus))
        run = Snapshot(folder.manifest, list(map(Row.from_record, folder.rows())), {})
        for (system, metric, direction), rows in run.scores.items():
            if len(rows) >= FEWEST_SEEDS:
                spreads[metric, direction == ALL].append((system, _spread(rows)))
    return dict(spreads)


COMPARED, REVERSED = "How the systems were compared", "Claims that the reference reverses too"


@dataclass
class Findings:
    """What goes into a verdict. `old` holds only rows that were measured as those of `new` were."""

    old: Snapshot
    new: Snapshot
    checks: list[Check] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    margins: dict[str, float] = field(default_factory=dict)

    def judge_scores(self, headline: Collection[str]) -> None:
        """Headline systems' pooled scores are checks. Any other large move is a warning."""
        moved: list[Check] = []
        bases: dict[Basis, dict[str, None]] = defaultdict(dict)
        for (system, metric, direction), rows in self.old.scores.items():
            later = self.new.scores.get((system, metric, direction))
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
        if not all(place in run.scores for run in (self.old, self.new) for place in places):
            return None
        old, new = ([Side(run, run.scores[p]) for p in places] for run in (self.old, self.new))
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
