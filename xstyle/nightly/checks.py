"""The statistical checks of a verdict: headline scores, the papers' claims, identical outputs.

A score fails if it gets worse by more than its *margin*. The two runs' scores are subtracted case
by case, and the margin depends on what the runs have in common:

- The same model (every logged loss agrees, or nothing is trained): half of the paired 99% interval
  over test cases, but from 0.02 to 0.09.
- The same seed and machine, but another model: 0.09. The next rule applies as well.
- Another seed or machine: half of the 99% interval over test cases and seeds, and at least 0.05.
  It is at most 0.09 if the standard error is under 0.03. However much seeds vary, a score below
  half of the reference's worst seed fails.

These sizes are in the score's unit: 1 for a share, 100 for BLEU, and its own value for a
perplexity. With another seed, a perplexity may always rise by 15%.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from statistics import fmean, median_high, variance
from typing import NamedTuple

import numpy as np
import pandas as pd

from xstyle.metrics.catalogue import ALL, COLUMNS, METRICS, Row
from xstyle.metrics.intervals import Gap, SeedSpread
from xstyle.nightly.snapshot import MAIN_SYSTEMS, Snapshot, headline_metrics
from xstyle.report.claims import Claim, claims_for, corrected_levels
from xstyle.report.significance import CHANCE, Sample
from xstyle.report.tables import reference_folder
from xstyle.runs.folder import RunFolder
from xstyle.runs.plan import UNTRAINED
from xstyle.runs.verdict import COARSE, UNCOUNTED, WHOLE_RUN, Check, State

FALL = 0.1  # the fall that a check should detect
_FEWEST_SEEDS = 3  # from which to estimate the spread between seeds
_LEVEL = 0.01  # of the two-sided interval
_WIDEST = 0.09  # the widest margin that still detects FALL
_SMALL_ERROR = _WIDEST / 3  # with a standard error below this, the margin is at most _WIDEST
_NARROWEST_SAME_MODEL, _NARROWEST_OTHER_SEEDS = 0.02, 0.05  # smaller changes never fail a check
_NARROWEST_PERPLEXITY = 0.15  # a rare seed lies much further out than five seeds suggest
_DEFAULT_SPREAD = SeedSpread(0.02**2, _FEWEST_SEEDS)
_INTERVAL_WIDTH = 3.92  # of a 95% interval, in standard errors
_COMPARED, _REVERSED = "How the systems were compared", "Claims that the reference reverses too"


class _Basis(Enum):
    """What two scores have in common, which decides the random variation to allow for."""

    SAME_MODEL = "the model is the same, so the margin covers only the sampling of test cases"
    SAME_SEED = "the same seed and machine trained a different model, so the margin is fixed"
    OTHER_SEEDS = "the seed or machine differs, so the margin also covers variation in training"


class _Score(NamedTuple):
    """One score of a run: a row for each seed."""

    run: Snapshot
    rows: Sequence[Row]

    @property
    def mean(self) -> float:
        return fmean(row.value for row in self.rows)

    @property
    def sample(self) -> Sample:
        return Sample(list(self.rows), self.run.cases_of(self.rows))

    def of_seeds(self, seeds: Iterable[int | None]) -> "_Score":
        wanted = set(seeds)
        return _Score(self.run, [row for row in self.rows if row.seed in wanted])


class _Change(NamedTuple):
    """A score may get worse by `margin`, and no more."""

    old: _Score
    new: _Score
    basis: _Basis
    margin: float

    @property
    def fall(self) -> float:
        """Above zero if the score got worse."""
        return sign(self.old.rows[0].metric) * (self.old.mean - self.new.mean)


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
        bases: dict[_Basis, dict[str, None]] = defaultdict(dict)
        for (system, metric, direction), rows in self.old.scores.items():
            later = self.new.scores.get((system, metric, direction))
            if not later or metric not in headline_metrics(system):
                continue
            changes = _changes(_Score(self.old, rows), _Score(self.new, later))
            possible = list(filter(_can_fail, changes))
            if system not in headline or direction != ALL:
                moved += [check for check in map(_check, possible) if check.used > 1]
            elif possible:
                bases[changes[0].basis][system] = None
                self._add_check(possible)
            else:
                self.notes[UNCOUNTED].append(
                    f"{system} {metric} was {changes[0].old.mean:.3g}, so even the worst possible "
                    "score would be within the margin"
                )
        self.notes[_COMPARED] += [f"{', '.join(bases[b])}: {b.value}" for b in _Basis if b in bases]
        red = {check.system for check in self.checks if check.state != "passed"}
        for check in _one_per_system(sorted(moved, key=lambda check: -check.used)):
            if check.system not in red:
                self.warnings.append(f"not a headline score, but {check}")
        better = sorted((c for c in self.checks if c.used < -1), key=lambda check: check.used)
        self.warnings += [
            f"better than random variation explains: {check}. Check for leaked test posts"
            for check in _one_per_system(better)
        ]

    def judge_claims(self) -> None:
        """One check for each of the papers' tables, which fails if a claim is newly reversed.

        The whole interval of the claim's lead must be below zero. Where the reference's lead is
        below zero already, it must be significantly lower still.
        """
        results = pd.DataFrame([row[: len(COLUMNS)] for row in self.old.rows], columns=COLUMNS)
        made = claims_for(results, self.new.manifest["data"]["name"])
        tables: dict[str, dict[str, str]] = defaultdict(dict)
        for claim, level in corrected_levels(made).items():
            outcomes = [self._reversal(claim, metric, level) for metric in claim.measures]
            if judged := [outcome for outcome in outcomes if outcome is not None]:
                tables[claim.source][claim.name] = max(judged)
        for source, found in tables.items():
            broken = "; ".join(f"{name} ({how})" for name, how in found.items() if how)
            state: State = "regressed" if broken else "passed"
            detail = (
                f"are reversed: {broken}" if broken else f"are not reversed ({len(found)} tested)"
            )
            self.checks.append(Check("claims", f"in {source}", state, detail, float(bool(broken))))

    def judge_outputs(self) -> None:
        """The same experiment on the same machine must give the same outputs.

        An experiment's key covers its data, settings, seed, packages and code.

        Outputs from the cache are not checked, so use `--fresh`. Nor are those of a GPU, of
        `prompted` or of a user's own system.
        """
        scored = {(row.system, row.seed) for row in self.new.rows}
        same, different = 0, []
        for system, seed in sorted(scored & self.old.entries.keys(), key=str):
            before, after = self.old.entries[system, seed], self.new.entries.get((system, seed), {})
            # A user's own method may import files that its key does not cover.
            is_ours = "installation" not in before
            digests = {entry.get("outputs_digest") for entry in (before, after)}
            is_alike = before["key"] == after.get("key") and _is_same_machine(before, after)
            if is_ours and is_alike and None not in digests:
                if len(digests) > 1:
                    different.append(system if seed is None else f"{system} (seed {seed})")
                elif "outputs" in after["seconds"]:  # those from the cache could not have differed
                    same += 1
        cause = "the same seed, machine and code gave"
        if different:
            detail = f"{cause} other outputs for {', '.join(different)}"
            self.checks.append(Check(WHOLE_RUN, "identical outputs", "broken", detail))
        elif same:
            detail = f"{cause} the same outputs in {same} experiment{'s' * (same > 1)}"
            self.checks.append(Check(WHOLE_RUN, "identical outputs", "passed", detail))

    def _add_check(self, changes: list[_Change]) -> None:
        checks = list(map(_check, changes))
        check = max(checks, key=lambda check: check.used)
        if changes[0].basis is _Basis.SAME_SEED and check.used > 1 >= checks[-1].used:
            check = check._replace(
                detail=f"{check.detail}. Seeds differ this much too, so try new seeds"
            )
        narrowest = min(changes, key=lambda change: change.margin)
        self.checks.append(check)
        self.margins[f"{check.system} {check.name}"] = float(f"{narrowest.margin:.4g}")
        if narrowest.margin >= FALL * _unit(narrowest.old.rows) and not _is_perplexity(check.name):
            self.notes[COARSE].append(f"{check.system} {check.name} {_allowance(narrowest)}")

    def _reversal(self, claim: Claim, metric: str, level: float) -> str | None:
        """How a claim was reversed. Empty if it was not, and None if the check could not fail."""
        keys = [(system, metric, ALL) for system in (claim.system, claim.rival)]
        if not all(key in run.scores for run in (self.old, self.new) for key in keys):
            return None
        old, new = ([_Score(run, run.scores[k]) for k in keys] for run in (self.old, self.new))
        if metric in CHANCE and fmean(row.low for row in old[0].rows) <= CHANCE[metric]:
            return None
        before, gap = _gap(*old), _gap(*new)
        then, now = sign(metric) * before.value, sign(metric) * gap.value
        if then <= 0 or not gap.spreads or gap.seeds < _FEWEST_SEEDS:
            # A lead that was below zero already is compared with that, which was noisy too.
            spreads = (
                _training_variance(a, len(b.rows), *[len(a.rows)] * (then <= 0))
                for a, b in zip(old, new, strict=True)
            )
            gap = gap._replace(spreads=tuple(spreads))
        if before.spreads and before.seeds > 1 and then + _margin(before, level) < 0:
            self.notes[_REVERSED].append(claim.name)
        limit = min(then, 0) - _margin(gap, level)
        if now < limit:
            return f"the lead on {metric} was {then:.3g}, now {now:.3g}"
        return "" if sign(metric) < 0 or -new[1].mean < limit else None


def sign(metric: str) -> int:
    """-1 where lower is better, and else 1."""
    return -1 if METRICS[metric].better == "lower" else 1


def _is_perplexity(metric: str) -> bool:
    return metric.startswith("perplexity")


def _unit(rows: Sequence[Row]) -> float:
    metric = rows[0].metric
    if _is_perplexity(metric):
        return fmean(row.value for row in rows)
    return 100 if "bleu" in metric else 1


def _changes(old: _Score, new: _Score) -> list[_Change]:
    """A score's change, seed by seed where the two runs allow it, and between their means."""
    found, seeds = [], defaultdict(list)
    for seed in {row.seed for row in old.rows} & {row.seed for row in new.rows}:
        seeds[_basis(old, new, seed)].append(seed)
    size = _unit(old.rows)
    for basis in (_Basis.SAME_MODEL, _Basis.SAME_SEED):
        if seeds[basis]:
            before, after = old.of_seeds(seeds[basis]), new.of_seeds(seeds[basis])
            margin = _WIDEST * size
            if basis is _Basis.SAME_MODEL:
                noise = _margin(_gap(after, before)._replace(spreads=()))
                margin = min(margin, max(noise, _NARROWEST_SAME_MODEL * size))
            found.append(_Change(before, after, basis, margin))
    if len(seeds[_Basis.SAME_MODEL]) < len(new.rows):
        found.append(_Change(old, new, _Basis.OTHER_SEEDS, _margin_over_seeds(old, new)))
    return found


def _basis(old: _Score, new: _Score, seed: int | None) -> _Basis:
    before, after = (score.run.entries.get((old.rows[0].system, seed)) for score in (old, new))
    if seed is None:
        return _Basis.SAME_MODEL
    if not (before and after):
        return _Basis.OTHER_SEEDS
    # Every logged loss agrees only if training did. A file of outputs has no training.
    curves = {entry.get("checksums", {}).get("curves") for entry in (before, after)}
    is_trained = any(entry["records"].get("curves") for entry in (before, after))
    if not is_trained or (len(curves) == 1 and None not in curves):
        return _Basis.SAME_MODEL
    return _Basis.SAME_SEED if _is_same_machine(before, after) else _Basis.OTHER_SEEDS


def _is_same_machine(*entries: dict[str, object]) -> bool:
    """A GPU adds numbers up in no fixed order, so it is never the same twice."""
    machines = {entry.get("machine") for entry in entries}
    on_cpu = all(entry.get("device", "cpu") == "cpu" for entry in entries)
    return on_cpu and len(machines) == 1 and None not in machines


def _gap(first: _Score, second: _Score) -> Gap:
    """First minus second, paired as finely as the two runs stored their scores."""
    gap = first.sample.minus(second.sample)
    if gap is None:  # from the rows' intervals, which is all that the first release stored
        error = max(row.high - row.low for row in (*first.rows, *second.rows)) / _INTERVAL_WIDTH
        gap = Gap(0, error**2, max(2, first.rows[0].n), ())
    return gap._replace(value=first.mean - second.mean)


def _margin(gap: Gap, level: float = _LEVEL) -> float:
    return gap.interval(level).high - gap.value


def _margin_over_seeds(old: _Score, new: _Score) -> float:
    size, noise = _unit(old.rows), _training_variance(old, len(old.rows), len(new.rows))
    cases = _gap(new, old)._replace(spreads=())
    margin = _margin(cases._replace(spreads=(noise,)))
    if _is_perplexity(old.rows[0].metric):
        return max(margin, _NARROWEST_PERPLEXITY * size)
    if sign(old.rows[0].metric) > 0:  # however seeds vary, half of the worst one is a collapse
        collapse = old.mean - min(row.value for row in old.rows) / 2
        margin = min(margin, max(collapse, _margin(cases)))
    if math.sqrt(cases.case_variance + noise.variance / noise.seeds) <= _SMALL_ERROR * size:
        margin = min(margin, _WIDEST * size)
    return max(margin, _NARROWEST_OTHER_SEEDS * size)


def _training_variance(reference: _Score, *counts: int) -> SeedSpread:
    """The part of a gap's variance that comes from training, for means of `counts` seeds.

    It keeps the number of seeds that measured it, which sets Student's t.
    """
    spread = _seed_spread(reference)
    scale = spread.seeds * sum(1 / count for count in counts) * _unit(reference.rows) ** 2
    return SeedSpread(spread.variance * scale, spread.seeds)


def _seed_spread(score: _Score) -> SeedSpread:
    """How much a score varies between seeds, in its unit.

    It comes from the reference's own seeds. Where xstyle's stored runs have more seeds of that
    system, the wider spread counts. With neither, it is the median of our main systems.
    """
    first, is_generated = score.rows[0], score.run.manifest["data"]["generated"]
    ours = _stored_spreads(is_generated).get((first.metric, first.direction == ALL), [])
    known = [spread for name, spread in ours if name == first.system]
    known = [spread for spread in known if spread.seeds > len(score.rows)]
    if len(score.rows) >= _FEWEST_SEEDS:
        known.append(_spread(score.rows))
    others = [spread for name, spread in ours if name in MAIN_SYSTEMS]
    return max(known) if known else median_high(others or [_DEFAULT_SPREAD])  # type: ignore[type-var]


def _spread(rows: Sequence[Row]) -> SeedSpread:
    return SeedSpread(variance(row.value for row in rows) / _unit(rows) ** 2, len(rows))


@cache
def _stored_spreads(is_generated: bool) -> dict[tuple[str, bool], list[tuple[str, SeedSpread]]]:
    """Each system's spread in xstyle's own references, by metric and by whether it is pooled."""
    spreads = defaultdict(list)
    for corpus in ("planted",) if is_generated else ("senate", "yelp"):
        folder = RunFolder(reference_folder(corpus))
        run = Snapshot(folder.manifest, list(map(Row.from_record, folder.rows())), {})
        for (system, metric, direction), rows in run.scores.items():
            if len(rows) >= _FEWEST_SEEDS:
                spreads[metric, direction == ALL].append((system, _spread(rows)))
    return dict(spreads)


def _is_two_sided(change: _Change) -> bool:
    """A control has nothing to learn, so any large move is a fault."""
    return change.old.rows[0].system in UNTRAINED


def _can_fail(change: _Change) -> bool:
    metric, then = change.old.rows[0].metric, change.old.mean
    if _is_two_sided(change) or _is_perplexity(metric):
        return True
    return change.margin < (then if sign(metric) > 0 else _unit(change.old.rows) - then)


def _allowance(change: _Change) -> str:
    way = "fall" if sign(change.old.rows[0].metric) > 0 else "rise"
    return f"allows a {'change' if _is_two_sided(change) else way} of {change.margin:.2g}"


def _check(change: _Change) -> Check:
    first = change.old.rows[0]
    name = first.metric if first.direction == ALL else f"{first.metric} ({first.direction})"
    used = round((abs(change.fall) if _is_two_sided(change) else change.fall) / change.margin, 3)
    remarks = [f"the check {_allowance(change)}", *(_cases_moved(change) if used > 1 else ())]
    detail = f"was {change.old.mean:.4g}, now {change.new.mean:.4g} ({'; '.join(remarks)})"
    return Check(first.system, name, "regressed" if used > 1 else "passed", detail, used)


def _cases_moved(change: _Change) -> Iterator[str]:
    """How many cases got worse and better, where the same seeds scored the same cases."""
    old, new = (score.run.cases_of(score.rows) for score in (change.old, change.new))
    is_paired = old and new and all(np.array_equal(c.ids, old[0].ids) for c in (*old, *new))
    if is_paired and change.basis is not _Basis.OTHER_SEEDS:
        before, after = (np.mean([each.per_case() for each in score], 0) for score in (old, new))
        gains = sign(old[0].metric) * (after - before)
        worse, better = (gains < 0).sum(), (gains > 0).sum()
        if worse or better:
            yield f"{worse:,} of {len(gains):,} cases are worse and {better:,} better"


def _one_per_system(checks: list[Check]) -> list[Check]:
    first: dict[str, Check] = {}
    for check in checks:
        first.setdefault(check.system, check)
    return list(first.values())
