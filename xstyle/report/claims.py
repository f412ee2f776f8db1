"""The papers' claims, with the figures that they published, and a run's verdict on each.

`docs/claims.md` gives the rules in words.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.intervals import Estimate, Gap
from xstyle.report.significance import CHANCE, RunScores
from xstyle.report.tables import format_number, reference_for
from xstyle.runs.run import Run, open_run

HOLDS, FAILS, UNCLEAR, NOT_TESTED = "holds", "does not hold", "cannot tell", "not tested"
REVERSED, TOO_SMALL, UNCOUNTED = "reversed", "too small", "does not count"  # of one reading
LEVEL = 0.05  # the chance that any interval of a family of claims misses
MOST_SEEDS = 100  # that a forecast tries
_READINGS = ("literal", "real")


class Claim(NamedTuple):
    """`system` beats `rival` on `metric`. The two figures are the paper's, on its own data."""

    source: str
    system: str
    rival: str
    metric: str
    published: tuple[float, float]

    @property
    def name(self) -> str:
        return f"{self.system} beats {self.rival} on {self.metric}"

    @property
    def measures(self) -> tuple[str, ...]:
        """UMA and MRR have two readings: the literal one, and that on the author's real post."""
        return (self.metric, f"{self.metric}_real") if self.metric in CHANCE else (self.metric,)

    @property
    def family(self) -> tuple[str, bool]:
        """A paper's claims about its rivals are one family, and those about its parts another."""
        is_ablation = self.rival.startswith(f"{self.system}-") or self.source == _TABLE_5
        return self.system, is_ablation


def _claims(
    source: str, system: str, metric: str, figure: float, rivals: dict[str, float]
) -> list[Claim]:
    return [Claim(source, system, name, metric, (figure, other)) for name, other in rivals.items()]


_TABLE_4, _TABLE_5, _TABLE_6, _TABLE_7 = (f"persona paper, Table {n}" for n in (4, 5, 6, 7))
_PLAIN = "style-transformer"
_PERSONA_CLAIMS = (
    *_claims(
        _TABLE_4,
        "persona",
        "accuracy",
        0.715,
        {
            _PLAIN: 0.661,
            "cross-alignment": 0.539,
            "multi-decoder": 0.702,
            "delete-only": 0.514,
            "delete-and-retrieve": 0.515,
        },
    ),
    *_claims(
        _TABLE_4,
        "persona",
        "bleu5",
        51.590,
        {
            _PLAIN: 47.227,
            "cross-alignment": 1.127,
            "multi-decoder": 0.432,
            "delete-only": 33.638,
            "delete-and-retrieve": 20.551,
        },
    ),
    *_claims(
        _TABLE_5,
        "persona",
        "accuracy",
        0.715,
        {"persona-s": 0.617, "persona-t": 0.594, "persona-c": 0.678},
    ),
    *_claims(
        _TABLE_5,
        "persona",
        "uma",
        0.698,
        {_PLAIN: 0.100, "persona-s": 0.506, "persona-t": 0.444, "persona-c": 0.525},
    ),
    *_claims(
        _TABLE_5,
        "persona",
        "mrr",
        0.736,
        {_PLAIN: 0.293, "persona-s": 0.594, "persona-t": 0.511, "persona-c": 0.599},
    ),
    *_claims(
        _TABLE_6,
        "persona",
        "uma",
        0.698,
        {
            "persona-no-post-aware": 0.672,
            "persona-no-history-aware": 0.600,
            "persona-no-bi-attention": 0.533,
        },
    ),
    *_claims(
        _TABLE_7,
        "persona",
        "uma",
        0.698,
        {"persona-history-5": 0.317, "persona-history-10": 0.470, "persona-history-15": 0.537},
    ),
)
_MSSRNET_METRICS = ("accuracy", "self_bleu", "ref_bleu", "perplexity_ends_uncounted")
_YELP, _IMDB = (f"MSSRNet, Table 1 ({name})" for name in ("Yelp", "IMDb"))
_MANY_STYLES = "MSSRNet, Table 3"
TOPICS = {
    _TABLE_4: "persona against the baselines",
    _TABLE_5: "ways of bringing in the history",
    _TABLE_6: "each part of the bi-attention",
    _TABLE_7: "longer and shorter histories",
    _YELP: "mssrnet against its baselines and ablations",
    _IMDB: "mssrnet against its baselines and ablations",
    _MANY_STYLES: "mssrnet among more than two styles",
}
_MSSRNET_TABLES: dict[str, dict[str, tuple[float, float, float | None, float]]] = {
    _YELP: {
        "mssrnet": (0.956, 58.8, 25.6, 67.2),
        "mssrnet-no-sequential": (0.927, 54.3, 23.1, 78.1),
        "mssrnet-no-teacher": (0.921, 56.7, 24.4, 75.3),
        "delete-and-retrieve": (0.877, 29.4, 10.5, 97.3),
        "multi-decoder": (0.881, 36.3, 10.8, 112.4),
        "style-transformer-conditional": (0.915, 41.6, 18.3, 98.5),
        _PLAIN: (0.860, 52.8, 20.2, 85.5),
        "dgst": (0.866, 54.1, 20.8, 85.8),
        "dirr": (0.942, 52.6, 20.7, 88.0),
        "bartm": (0.883, 53.2, 22.7, 84.4),
    },
    _IMDB: {
        "mssrnet": (0.913, 64.7, None, 71.0),
        "mssrnet-no-sequential": (0.901, 60.4, None, 81.6),
        "mssrnet-no-teacher": (0.887, 61.3, None, 80.3),
        "delete-and-retrieve": (0.758, 39.0, None, 77.1),
        "multi-decoder": (0.873, 39.4, None, 86.3),
        "style-transformer-conditional": (0.837, 60.4, None, 105.2),
        _PLAIN: (0.789, 64.3, None, 107.4),
        "dgst": (0.724, 60.25, None, 89.8),
        "dirr": (0.827, 64.2, None, 83.1),
        "bartm": (0.826, 60.2, None, 81.6),
    },
    _MANY_STYLES: {
        "mssrnet": (0.899, 55.3, 32.5, 50.8),
        "multi-decoder": (0.821, 18.5, 15.6, 139.2),
        _PLAIN: (0.813, 51.2, 31.9, 154.2),
    },
}


def mssrnet_table(results: pd.DataFrame, corpus: str = "") -> tuple[str, pd.DataFrame]:
    """The MSSRNet paper's table that is most like a run: its name, and the paper's figures."""
    has_many_styles = results["direction"].nunique() > 3  # all, there and back
    source = _MANY_STYLES if has_many_styles else _IMDB if corpus == "imdb" else _YELP
    table = pd.DataFrame.from_dict(_MSSRNET_TABLES[source], "index", columns=_MSSRNET_METRICS)
    return source, table.dropna(axis=1).rename_axis("system")


def claims_for(results: pd.DataFrame, corpus: str) -> list[Claim]:
    """Both papers' claims, with the table of MSSRNet that suits this corpus."""
    return [*_PERSONA_CLAIMS, *_mssrnet_claims(results, corpus)]


def _mssrnet_claims(results: pd.DataFrame, corpus: str) -> list[Claim]:
    source, table = mssrnet_table(results, corpus)
    return [
        claim
        for metric, column in table.items()
        for claim in _claims(
            source, "mssrnet", str(metric), column["mssrnet"], dict(column.drop("mssrnet"))
        )
    ]


def reading_of(lead: Estimate, papers_gap: float) -> str:
    """What one interval says of a claim. Above zero, the order is the paper's."""
    if lead.low > 0:
        return HOLDS
    if lead.high < 0:
        return REVERSED
    return TOO_SMALL if lead.high < papers_gap else UNCLEAR


def overall(readings: Collection[str]) -> str:
    """A claim's one verdict. A gap that is shown, either way, outranks one that is only bounded."""
    counted = set(readings) - {UNCOUNTED}
    if shown := counted & {HOLDS, REVERSED}:
        return HOLDS if shown == {HOLDS} else FAILS if shown == {REVERSED} else UNCLEAR
    return FAILS if counted == {TOO_SMALL} else UNCLEAR


class _Reading(NamedTuple):
    """A claim on one measure."""

    claim: Claim
    metric: str
    level: float
    gap: Gap  # with the sign that makes a lead positive
    papers_gap: float
    over_chance: Gap | None  # the system's own lead over chance, where the measure has a chance

    def outcome(self, seeds: int = 0) -> str:
        # A precondition adds no false verdicts, so it needs no correction.
        if self.over_chance and self.over_chance.interval(LEVEL, seeds).low <= 0:
            return UNCOUNTED
        return reading_of(self.gap.interval(self.level, seeds), self.papers_gap)

    def in_words(self) -> str:
        outcome, system = self.outcome(), self.claim.system
        if outcome == UNCOUNTED:
            assert self.over_chance
            score = format_number(self.over_chance.value + CHANCE[self.metric])
            return (
                f"{self.metric} does not count, as {system}'s {score} is not clearly above chance"
            )
        lead, low, high = map(_figure, self.gap.interval(self.level))
        papers = f"the paper's {_figure(self.papers_gap)}"
        if self.metric.startswith("perplexity"):
            papers += " (scaled)"
        endings = {
            HOLDS: f"above zero but smaller than {papers}"
            if self.gap.value < self.papers_gap
            else f"above zero and no smaller than {papers}",
            REVERSED: "so the order is reversed",
            TOO_SMALL: f"which allows zero and excludes {papers}",
            UNCLEAR: f"which allows both zero and {papers}",
        }
        return f"on {self.metric} the lead is {lead} ({low} to {high}), {endings[outcome]}"


def judge_claims(run: Run) -> pd.DataFrame:
    """Each claim with its verdict, the reason, and the figures of this run and of the paper.

    `literal` and `real` are the two readings of a claim on UMA or MRR. `seeds needed` is a
    forecast, for a claim that more seeds would decide.
    """
    evidence = RunScores(run)
    claims = claims_for(run.results(), run.manifest["data"]["name"])
    sizes = Counter(claim.family for claim in claims)
    rows = []
    for claim in claims:
        if reason := _why_untested(claim, claims, evidence, run):
            found: dict[str, Any] = {"verdict": NOT_TESTED, "reason": reason}
        else:
            level = LEVEL / sizes[claim.family] / len(claim.measures)
            found = _judged(claim, evidence, level)
        papers = "{:g} vs {:g}".format(*claim.published)
        rows.append(
            {"claim": claim.name, **dict.fromkeys(_READINGS, ""), **found}
            | {"this run": _figures(claim, evidence), "the paper's figures": papers}
            | {"source": claim.source, "system": claim.system, "rival": claim.rival}
        )
    columns = ["claim", "verdict", "this run", "the paper's figures", "source", "reason"]
    table = pd.DataFrame(rows, columns=[*columns, *_READINGS, "seeds needed", "system", "rival"])
    return table.astype({"seeds needed": "Int64"})


class Verdicts(NamedTuple):
    """What a report or a notebook shows of the claims."""

    table: pd.DataFrame  # that of `judge_claims`, with a column `the reference` if there is one
    summary: str
    run: Run  # whose verdicts these are
    whose: str = "this run"  # the same, in words


def verdicts_for(run: Run) -> Verdicts:
    """A run's own verdicts. With one seed, its figures beside those of the corpus's reference."""
    own = judge_claims(run)
    stored = reference_for(run) if len(run.seeds) < 2 else None
    if stored is None or len(stored.seeds) < 2 or own["verdict"].eq(NOT_TESTED).all():
        return Verdicts(own, summarise_claims(own), run)
    data = stored.manifest["data"]
    name = f"stored reference on {data['name']} (preset {stored.preset}, {len(stored.seeds)} seeds"
    is_alike = data["checksum"] == run.manifest["data"]["checksum"]
    name += ")" if is_alike else ", other posts than this run's)"
    theirs = judge_claims(stored).rename(columns={"this run": "the reference"})
    table = theirs.merge(own[["claim", "source", "this run"]], how="left").fillna({"this run": ""})
    summary = "This run has one seed, so it gives no verdict of its own. "
    return Verdicts(table, summary + summarise_claims(theirs, f"The {name}"), stored, f"the {name}")


def summarise_claims(claims: pd.DataFrame, subject: str = "This run") -> str:
    """The verdicts in one sentence."""
    counts = claims["verdict"].value_counts()
    held, failed, unclear, absent = (counts.get(v, 0) for v in (HOLDS, FAILS, UNCLEAR, NOT_TESTED))
    if absent == len(claims):
        return f"{subject} tests none of the papers' claims."
    return (
        f"{subject} tests {len(claims) - absent} of the papers' {len(claims)} claims: it confirms "
        f"{held}, contradicts {failed} and cannot tell for {unclear}."
    )


def claims_markdown(folder: Path | str) -> str:
    """A run's or a reference's verdicts, as a table for each of the papers' tables."""
    claims = judge_claims(open_run(folder))
    is_tested = claims["verdict"] != NOT_TESTED
    lines = [summarise_claims(claims)]
    columns = ["claim", "verdict", "this run", "the paper's figures", "reason"]
    for source, rows in claims[is_tested].groupby("source", sort=False):
        lines += ["", f"**{source}: {TOPICS[str(source)]}**", ""]
        lines += ["| Claim | Verdict | Ours | The paper's | Reason |", "|---" * len(columns) + "|"]
        lines += [f"| {' | '.join(row)} |" for row in rows[columns].to_numpy()]
    if reasons := untested(claims):
        lines += ["", "**Not tested**", ""]
        lines += [f"- {reason[:-1]}: {'; '.join(names)}." for reason, names in reasons.items()]
    return "\n".join(lines)


def untested(claims: pd.DataFrame) -> dict[str, list[str]]:
    """The claims that were not tested, by reason. Those about one pair of systems are joined."""
    found: dict[str, list[str]] = {}
    rows = claims[claims["verdict"] == NOT_TESTED]
    for (reason, system, rival), own in rows.groupby(["reason", "system", "rival"], sort=False):
        metrics = ", ".join(name.split()[-1] for name in own["claim"])
        found.setdefault(str(reason), []).append(f"{system} beats {rival} on {metrics}")
    return found


def _why_untested(claim: Claim, claims: Sequence[Claim], evidence: RunScores, run: Run) -> str:
    pair = (claim.system, claim.rival)
    if absent := {*pair} - evidence.systems:
        if absent <= {
            entry["system"] for entry in run.manifest["experiments"] if entry.get("stale")
        }:
            return "The results are from earlier code, or damaged."
        return "One of the two systems was not trained."
    if not _measured(claim, evidence):
        return "The metric was not measured on this corpus."
    if evidence.are_same(*pair):
        return "The two systems are identical, in their weights or in every score."
    for other in claims:
        is_alike = (other.system, other.metric) == (claim.system, claim.metric)
        # The first by name stands for its twins, so a method comes before its variants.
        if is_alike and other.rival < claim.rival and evidence.are_same(other.rival, claim.rival):
            return f"The rival is identical to {other.rival}, and one model counts once."
    return ""


def _measured(claim: Claim, evidence: RunScores) -> list[str]:
    return [
        metric
        for metric in claim.measures
        if evidence.rows(claim.system, metric) and evidence.rows(claim.rival, metric)
    ]


def _figures(claim: Claim, evidence: RunScores) -> str:
    return "; ".join(
        f"{metric} " * (len(claim.measures) > 1)
        + " vs ".join(_figure(evidence.mean(name, metric)) for name in (claim.system, claim.rival))
        for metric in _measured(claim, evidence)
    )


def _figure(value: float) -> str:
    return format_number(round(value, 3) + 0.0).replace("-", "\u2212")  # + 0.0 turns -0.0 into 0.0


def _judged(claim: Claim, evidence: RunScores, level: float) -> dict[str, Any]:
    readings = []
    for metric in _measured(claim, evidence):
        gap = evidence.gap(claim.system, claim.rival, metric)
        if gap is None:
            reason = "The scores cannot be paired case by case: run both systems again."
            return {"verdict": UNCLEAR, "reason": reason}
        if gap.seeds == 1:
            reason = "A system has one seed, which says nothing of how seeds vary: run 3 or more."
            return {"verdict": UNCLEAR, "reason": reason}
        ours, theirs = claim.published
        papers_gap = ours - theirs
        if METRICS[metric].better == "lower":
            # Perplexity's scale is the corpus's own, so the paper's gap is a share of the rival's.
            gap = gap._replace(value=-gap.value)
            papers_gap = (1 - ours / theirs) * evidence.mean(claim.rival, metric)
        over_chance = evidence.gap(claim.system, None, metric) if metric in CHANCE else None
        readings.append(_Reading(claim, metric, level, gap, papers_gap, over_chance))

    def verdict(seeds: int = 0) -> str:
        return overall([reading.outcome(seeds) for reading in readings])

    found: dict[str, Any] = {"verdict": verdict()}
    clauses = [reading.in_words() for reading in readings]
    if found["verdict"] == UNCLEAR:
        more = range(readings[0].gap.seeds + 1, MOST_SEEDS + 1)
        needed = found["seeds needed"] = next((n for n in more if verdict(n) != UNCLEAR), None)
        if {reading.outcome() for reading in readings} == {HOLDS, REVERSED}:
            clauses.append("the two readings conflict")
        clauses.append(
            f"about {needed} seeds would decide it"
            if needed
            else f"even {MOST_SEEDS} seeds would not decide it"
        )
    sentence = "; ".join(clauses)
    found["reason"] = f"O{sentence[1:]}." if sentence.startswith("on ") else f"{sentence}."
    if len(claim.measures) > 1:
        columns = dict(zip(claim.measures, _READINGS, strict=True))
        found |= {columns[reading.metric]: reading.outcome() for reading in readings}
    return found
