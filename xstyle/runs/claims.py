"""The papers' claims as comparisons that a run can check, with the figures that they published."""

from typing import NamedTuple

import pandas as pd

from xstyle.metrics.catalogue import METRICS
from xstyle.runs.tables import pooled, with_interval

HOLDS, FAILS, UNCLEAR, NOT_RUN = "holds", "does not hold", "cannot tell", "not run"


class Claim(NamedTuple):
    """`system` beats `rival` on `metric`. The two figures are the paper's, on its own data."""

    source: str
    system: str
    rival: str
    metric: str
    published: tuple[float, float]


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


def _mssrnet_claims(results: pd.DataFrame, corpus: str) -> list[Claim]:
    source, table = mssrnet_table(results, corpus)
    return [
        claim
        for metric, column in table.items()
        for claim in _claims(
            source, "mssrnet", str(metric), column["mssrnet"], dict(column.drop("mssrnet"))
        )
    ]


def judge_claims(results: pd.DataFrame, corpus: str = "") -> pd.DataFrame:
    """Each claim beside this run's figures. Overlapping 95% intervals mean "cannot tell"."""
    scores = {
        (row["system"], row["metric"]): (row["value"], row["low"], row["high"])
        for row in pooled(results).to_dict("records")
    }
    rows = []
    for claim in (*_PERSONA_CLAIMS, *_mssrnet_claims(results, corpus)):
        ours, theirs = (scores.get((name, claim.metric)) for name in (claim.system, claim.rival))
        rows.append(
            {
                "claim": f"{claim.system} beats {claim.rival} on {claim.metric}",
                "verdict": _verdict(claim, ours, theirs) if ours and theirs else NOT_RUN,
                "this run": " vs ".join(with_interval(*side) for side in (ours, theirs) if side),
                "the paper's figures": "{:g} vs {:g}".format(*claim.published),
                "source": claim.source,
            }
        )
    return pd.DataFrame(rows)


def summarise_claims(claims: pd.DataFrame, subject: str = "This run") -> str:
    """The verdict in one sentence."""
    counts = claims["verdict"].value_counts()
    held, failed, unclear, absent = (counts.get(v, 0) for v in (HOLDS, FAILS, UNCLEAR, NOT_RUN))
    if absent == len(claims):
        return f"{subject} has no two systems that the papers compare."
    rest = f"; systems or metrics are missing for another {absent}" if absent else ""
    return (
        f"{subject} tests {len(claims) - absent} of the papers' claims: it confirms {held}, "
        f"contradicts {failed} and cannot tell for {unclear}{rest}."
    )


def _verdict(claim: Claim, ours: tuple[float, ...], theirs: tuple[float, ...]) -> str:
    (_, our_low, our_high), (_, their_low, their_high) = ours, theirs
    is_above, is_below = our_low > their_high, our_high < their_low
    if not (is_above or is_below):
        return UNCLEAR
    return HOLDS if is_above == (METRICS[claim.metric].better == "higher") else FAILS
