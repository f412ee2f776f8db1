"""How far a score may move before it counts, given the luck of test cases and of training.

Sizes are shares of a score's unit: 1 for a share, 100 for BLEU, and its own value for a perplexity.
`docs/nightly.md` gives the rules in words.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import Enum
from functools import cache
from statistics import fmean, median_high, variance
from typing import NamedTuple

from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.paired import Gap, SeedSpread, can_pair, case_gap, paired_gap
from xstyle.metrics.rows import ALL, Row
from xstyle.runs.folder import RunFolder
from xstyle.runs.record import MAIN_SYSTEMS, Record
from xstyle.runs.references import reference_folder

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

    run: Record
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
        run = Record(folder.manifest, list(map(Row.from_record, folder.rows())), {})
        for (system, metric, direction), rows in run.places.items():
            if len(rows) >= FEWEST_SEEDS:
                spreads[metric, direction == ALL].append((system, _spread(rows)))
    return dict(spreads)
