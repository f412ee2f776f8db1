"""The papers' claims, with the figures that they published, and a run's verdict on each.

A claim says that one system beats another on one metric. Our data, judges and budgets are not the
papers', so a verdict says only whether that order carries over to a run.

The *lead* is the difference of the two systems' scores, with the sign that makes the claimed order
positive. Its interval comes from the paired test of `metrics/intervals.py`, which allows for both
the sampling of test cases and variation between training seeds. Each side needs two seeds or more,
and five are advisable: three decide only leads that are far larger than their spread.

The claims form four families (see `Claim.family`). Bonferroni's correction gives each claim an
equal share of its family's 5% error rate, whether or not the run tests it.

UMA and MRR are measured in two ways, which halve the claim's share. The paper's *literal* measure
rewrites a post under ten histories, and asks whether the author's gives the likeliest rewrite. A
model that has learnt every author's habits is equally confident under any history, so it can stay
near chance. The *real* measure asks which history best explains what the author really wrote. Both
are compared with the paper's one lead, and each counts only if the system beats chance on it.

Not tested are the persona paper's perplexities, its BLEU in Tables 5 to 7, its accuracy and MRR in
Tables 6 and 7, and MSSRNet's stylistic tokens and human ratings. The "-History" row of Table 6 is
the Style Transformer, and counts once, in Table 5.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pandas as pd

from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.intervals import Estimate, Gap
from xstyle.report.significance import CHANCE, LEVEL, RunScores
from xstyle.report.tables import format_number, reference_for
from xstyle.runs.run import Run

HOLDS, FAILS, UNCLEAR, NOT_TESTED = "holds", "does not hold", "cannot tell", "not tested"
_REVERSED, _TOO_SMALL, _UNCOUNTED = "reversed", "too small", "does not count"  # on one measure
_MOST_SEEDS = 100  # the most that `seeds needed` considers
_MEASURE_COLUMNS = ("literal", "real")

_TABLE_4, _TABLE_5, _TABLE_6, _TABLE_7 = (f"persona paper, Table {n}" for n in (4, 5, 6, 7))
_YELP, _IMDB = (f"MSSRNet, Table 1 ({name})" for name in ("Yelp", "IMDb"))
_MANY_STYLES = "MSSRNet, Table 3"
TOPICS = {
    _TABLE_4: "persona against the baselines",
    _TABLE_5: "ways of using the history",
    _TABLE_6: "each part of the bi-attention",
    _TABLE_7: "longer and shorter histories",
    _YELP: "mssrnet against its baselines and ablations",
    _IMDB: "mssrnet against its baselines and ablations",
    _MANY_STYLES: "mssrnet with more than two styles",
}
_STYLE_TRANSFORMER = "style-transformer"
# The rivals' scores, by table, metric and the score of `persona`.
_PERSONA_TABLES = {
    (_TABLE_4, "accuracy", 0.715): {
        _STYLE_TRANSFORMER: 0.661,
        "cross-alignment": 0.539,
        "multi-decoder": 0.702,
        "delete-only": 0.514,
        "delete-and-retrieve": 0.515,
    },
    (_TABLE_4, "bleu5", 51.590): {
        _STYLE_TRANSFORMER: 47.227,
        "cross-alignment": 1.127,
        "multi-decoder": 0.432,
        "delete-only": 33.638,
        "delete-and-retrieve": 20.551,
    },
    (_TABLE_5, "accuracy", 0.715): {"persona-s": 0.617, "persona-t": 0.594, "persona-c": 0.678},
    (_TABLE_5, "uma", 0.698): {
        _STYLE_TRANSFORMER: 0.100,
        "persona-s": 0.506,
        "persona-t": 0.444,
        "persona-c": 0.525,
    },
    (_TABLE_5, "mrr", 0.736): {
        _STYLE_TRANSFORMER: 0.293,
        "persona-s": 0.594,
        "persona-t": 0.511,
        "persona-c": 0.599,
    },
    (_TABLE_6, "uma", 0.698): {
        "persona-no-post-aware": 0.672,
        "persona-no-history-aware": 0.600,
        "persona-no-bi-attention": 0.533,
    },
    (_TABLE_7, "uma", 0.698): {
        "persona-history-5": 0.317,
        "persona-history-10": 0.470,
        "persona-history-15": 0.537,
    },
}
_MSSRNET_METRICS = ("accuracy", "self_bleu", "ref_bleu", "perplexity_ends_uncounted")
_MSSRNET_TABLES: dict[str, dict[str, tuple[float, float, float | None, float]]] = {
    _YELP: {
        "mssrnet": (0.956, 58.8, 25.6, 67.2),
        "mssrnet-no-sequential": (0.927, 54.3, 23.1, 78.1),
        "mssrnet-no-teacher": (0.921, 56.7, 24.4, 75.3),
        "delete-and-retrieve": (0.877, 29.4, 10.5, 97.3),
        "multi-decoder": (0.881, 36.3, 10.8, 112.4),
        "style-transformer-conditional": (0.915, 41.6, 18.3, 98.5),
        _STYLE_TRANSFORMER: (0.860, 52.8, 20.2, 85.5),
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
        _STYLE_TRANSFORMER: (0.789, 64.3, None, 107.4),
        "dgst": (0.724, 60.25, None, 89.8),
        "dirr": (0.827, 64.2, None, 83.1),
        "bartm": (0.826, 60.2, None, 81.6),
    },
    _MANY_STYLES: {
        "mssrnet": (0.899, 55.3, 32.5, 50.8),
        "multi-decoder": (0.821, 18.5, 15.6, 139.2),
        _STYLE_TRANSFORMER: (0.813, 51.2, 31.9, 154.2),
    },
}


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
        """The metric, and for UMA and MRR also its version on the author's real post."""
        return (self.metric, f"{self.metric}_real") if self.metric in CHANCE else (self.metric,)

    @property
    def family(self) -> tuple[str, bool]:
        """A paper's claims about its rivals are one family, and those about its parts another."""
        is_ablation = self.rival.startswith(f"{self.system}-") or self.source == _TABLE_5
        return self.system, is_ablation


class Verdicts(NamedTuple):
    """The verdicts that a report or a notebook shows for a run."""

    table: pd.DataFrame  # that of `judge_claims`, with a column `the reference` if there is one
    summary: str
    run: Run  # whose verdicts these are
    whose: str = "this run"  # the same, in words


def judge_claims(run: Run) -> pd.DataFrame:
    """Each claim with its verdict, the reason, and the figures of this run and of the paper.

    `literal` and `real` are the outcomes on the two measures of UMA or MRR. For an undecided claim,
    `seeds needed` is a rough forecast, which assumes that the lead and its spread stay as they are.
    """
    scores = RunScores(run)
    claims = claims_for(run.results(), run.manifest["data"]["name"])
    rows = []
    for claim, level in corrected_levels(claims).items():
        if reason := _why_untested(claim, claims, scores, run):
            found: dict[str, Any] = {"verdict": NOT_TESTED, "reason": reason}
        else:
            found = _judge(claim, scores, level)
        papers = "{:g} vs {:g}".format(*claim.published)
        rows.append(
            {"claim": claim.name, **dict.fromkeys(_MEASURE_COLUMNS, ""), **found}
            | {"this run": _scores_text(claim, scores), "the paper's figures": papers}
            | {"source": claim.source, "system": claim.system, "rival": claim.rival}
        )
    columns = ["claim", "verdict", "this run", "the paper's figures", "source", "reason"]
    table = pd.DataFrame(
        rows, columns=[*columns, *_MEASURE_COLUMNS, "seeds needed", "system", "rival"]
    )
    return table.astype({"seeds needed": "Int64"})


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


def untested_claims(claims: pd.DataFrame) -> dict[str, list[str]]:
    """The claims that were not tested, by reason. Those about one pair of systems are joined."""
    found: dict[str, list[str]] = {}
    rows = claims[claims["verdict"] == NOT_TESTED]
    for (reason, system, rival), own in rows.groupby(["reason", "system", "rival"], sort=False):
        metrics = ", ".join(name.split()[-1] for name in own["claim"])
        found.setdefault(str(reason), []).append(f"{system} beats {rival} on {metrics}")
    return found


def mssrnet_table(results: pd.DataFrame, corpus: str = "") -> tuple[str, pd.DataFrame]:
    """The MSSRNet paper's table that is most like a run: its name, and the paper's figures.

    That is Table 1, on Yelp or IMDb, or with three styles or more Table 3. The four-style corpus of
    Table 3 is not built in, so the three styles of `captions` take its place.
    """
    has_many_styles = results["direction"].nunique() > 3  # two styles give three: both, and `all`
    source = _MANY_STYLES if has_many_styles else _IMDB if corpus == "imdb" else _YELP
    table = pd.DataFrame.from_dict(_MSSRNET_TABLES[source], "index", columns=_MSSRNET_METRICS)
    return source, table.dropna(axis=1).rename_axis("system")


def claims_for(results: pd.DataFrame, corpus: str) -> list[Claim]:
    """Both papers' claims, with the table of MSSRNet that suits this corpus.

    They come from the persona paper's Tables 4 to 7, and from MSSRNet's Table 1 or 3.
    """
    claims = [
        Claim(source, "persona", rival, metric, (score, rivals_score))
        for (source, metric, score), rivals in _PERSONA_TABLES.items()
        for rival, rivals_score in rivals.items()
    ]
    source, table = mssrnet_table(results, corpus)
    return claims + [
        Claim(source, "mssrnet", str(rival), str(metric), (column["mssrnet"], rivals_score))
        for metric, column in table.items()
        for rival, rivals_score in column.drop("mssrnet").items()
    ]


def corrected_levels(claims: Sequence[Claim]) -> dict[Claim, float]:
    """The level at which each measure of each claim is tested, after Bonferroni's correction."""
    sizes = Counter(claim.family for claim in claims)
    return {claim: LEVEL / sizes[claim.family] / len(claim.measures) for claim in claims}


def overall_verdict(outcomes: Collection[str]) -> str:
    """A claim's verdict, from the outcomes on its measures.

    A significant lead or reversal decides, unless the other measure shows the opposite. Without
    one, the claim fails only if the lead is too small on every measure that counts.
    """
    counted = set(outcomes) - {_UNCOUNTED}
    if shown := counted & {HOLDS, _REVERSED}:
        return HOLDS if shown == {HOLDS} else FAILS if shown == {_REVERSED} else UNCLEAR
    return FAILS if counted == {_TOO_SMALL} else UNCLEAR


class _Test(NamedTuple):
    """The test of a claim on one measure."""

    claim: Claim
    metric: str
    level: float
    gap: Gap  # with the sign that makes a lead positive
    papers_gap: float
    over_chance: Gap | None  # the system's own lead over chance, for UMA and MRR

    def outcome(self, seeds: int = 0) -> str:
        # A precondition adds no false verdicts, so it needs no correction.
        if self.over_chance and self.over_chance.interval(LEVEL, seeds).low <= 0:
            return _UNCOUNTED
        return _outcome(self.gap.interval(self.level, seeds), self.papers_gap)

    def describe(self) -> str:
        outcome, system = self.outcome(), self.claim.system
        if outcome == _UNCOUNTED:
            assert self.over_chance
            score = format_number(self.over_chance.value + CHANCE[self.metric])
            return (
                f"{self.metric} does not count, as {system}'s {score} is not clearly above chance"
            )
        lead, low, high = map(_number, self.gap.interval(self.level))
        papers = f"the paper's {_number(self.papers_gap)}"
        if self.metric.startswith("perplexity"):
            papers += " (scaled to this corpus)"
        size = "but smaller" if self.gap.value < self.papers_gap else "and no smaller"
        ending = {
            HOLDS: f"which is above zero {size} than {papers}",
            _REVERSED: "which is below zero, so the paper's order is reversed",
            _TOO_SMALL: f"so it could be zero, and is clearly smaller than {papers}",
            UNCLEAR: f"so it could be zero, or as large as {papers}",
        }[outcome]
        return f"on {self.metric} the lead is {lead} (interval {low} to {high}), {ending}"


def _outcome(lead: Estimate, papers_gap: float) -> str:
    """What the interval of one lead says. It is undecided if it holds zero and the paper's lead."""
    if lead.low > 0:
        return HOLDS
    if lead.high < 0:
        return _REVERSED
    return _TOO_SMALL if lead.high < papers_gap else UNCLEAR


def _judge(claim: Claim, scores: RunScores, level: float) -> dict[str, Any]:
    tests = []
    for metric in _shared_measures(claim, scores):
        gap = scores.gap(claim.system, claim.rival, metric)
        if gap is None:
            reason = "The scores cannot be paired case by case: run both systems again."
            return {"verdict": UNCLEAR, "reason": reason}
        if gap.seeds == 1:
            reason = "A system has one seed, so its variation is unknown: run 3 or more seeds."
            return {"verdict": UNCLEAR, "reason": reason}
        ours, theirs = claim.published
        papers_gap = ours - theirs
        if METRICS[metric].better == "lower":
            # Perplexity's scale is the corpus's own, so the paper's gap is a share of the rival's.
            gap = gap._replace(value=-gap.value)
            papers_gap = (1 - ours / theirs) * scores.mean(claim.rival, metric)
        over_chance = scores.gap(claim.system, None, metric) if metric in CHANCE else None
        tests.append(_Test(claim, metric, level, gap, papers_gap, over_chance))

    def verdict(seeds: int = 0) -> str:
        return overall_verdict([test.outcome(seeds) for test in tests])

    found: dict[str, Any] = {"verdict": verdict()}
    clauses = [test.describe() for test in tests]
    if found["verdict"] == UNCLEAR:
        more = range(tests[0].gap.seeds + 1, _MOST_SEEDS + 1)
        needed = found["seeds needed"] = next((n for n in more if verdict(n) != UNCLEAR), None)
        if {test.outcome() for test in tests} == {HOLDS, _REVERSED}:
            clauses.append("the two measures disagree")
        clauses.append(
            f"about {needed} seeds would decide it"
            if needed
            else f"even {_MOST_SEEDS} seeds would not decide it"
        )
    sentence = "; ".join(clauses)
    found["reason"] = f"O{sentence[1:]}." if sentence.startswith("on ") else f"{sentence}."
    if len(claim.measures) > 1:
        columns = dict(zip(claim.measures, _MEASURE_COLUMNS, strict=True))
        found |= {columns[test.metric]: test.outcome() for test in tests}
    return found


def _why_untested(claim: Claim, claims: Sequence[Claim], scores: RunScores, run: Run) -> str:
    pair = (claim.system, claim.rival)
    if absent := {*pair} - scores.systems:
        if absent <= {
            entry["system"] for entry in run.manifest["experiments"] if entry.get("stale")
        }:
            return "The results come from earlier code, or are damaged."
        return "One of the two systems was not trained."
    if not _shared_measures(claim, scores):
        return "The metric was not measured on this corpus."
    if scores.are_same(*pair):
        return "The two systems are identical, in their weights or in every score."
    for other in claims:
        is_alike = (other.system, other.metric) == (claim.system, claim.metric)
        # Of identical rivals the first by name is tested, so a method comes before its variants.
        if is_alike and other.rival < claim.rival and scores.are_same(other.rival, claim.rival):
            return f"The rival is identical to {other.rival}, and one model counts once."
    return ""


def _shared_measures(claim: Claim, scores: RunScores) -> list[str]:
    return [
        metric
        for metric in claim.measures
        if scores.rows(claim.system, metric) and scores.rows(claim.rival, metric)
    ]


def _scores_text(claim: Claim, scores: RunScores) -> str:
    return "; ".join(
        f"{metric} " * (len(claim.measures) > 1)
        + " vs ".join(_number(scores.mean(name, metric)) for name in (claim.system, claim.rival))
        for metric in _shared_measures(claim, scores)
    )


def _number(value: float) -> str:
    return format_number(round(value, 3) + 0.0).replace("-", "\u2212")  # + 0.0 turns -0.0 into 0.0
