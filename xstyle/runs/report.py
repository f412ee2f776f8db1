"""A run's one-page report: offline, without scripts, and readable on a phone."""

import base64
import io
import random
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib as mpl
import pandas as pd
from fontTools import subset, ttLib
from markupsafe import Markup
from matplotlib.figure import Figure

from xstyle.display.markup import edits_html, format_number, table_html
from xstyle.files import encode, write_atomically
from xstyle.metrics.catalogue import METRICS
from xstyle.metrics.rows import ALL, REAL_TEXT
from xstyle.plots.history import history_figure
from xstyle.plots.results import figure_bytes, ranking, trade_off
from xstyle.plots.theme import cjk_font, use_theme
from xstyle.runs.claims import NOT_RUN, judge_claims, summarise_claims
from xstyle.runs.folder import REPORT
from xstyle.runs.history import past_scores
from xstyle.runs.run import Run
from xstyle.runs.tables import PERSONALISATION, TRANSFER, leaderboard, pooled
from xstyle.systems.table import CONTROLS

_CHANCE = {"joint": None, "uma_real": 0.1, "steer": 0.5, "habit_recovery": None}
_EXAMPLES = 6
_SYSTEMS_PER_EXAMPLE = 5


def write_report(run: Run) -> None:
    write_atomically(run.path / REPORT, encode(render_report(run)))


def render_report(run: Run, examples: bool = True) -> str:
    """Without `examples`, the page is made from the manifest and the scores alone."""
    results = run.results()
    claims = judge_claims(results, run.manifest["data"]["name"])
    past = past_scores(run)
    with mpl.rc_context():
        use_theme()
        pictures = {name: _encoded(figure) for name, figure in report_figures(results).items()}
        history = _encoded(history_figure(past)) if past["started"].nunique() > 1 else None
    directions = sorted(set(results["direction"]) - {ALL})
    template = files("xstyle.runs").joinpath("report.html.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(template).render(
        manifest=run.manifest,
        seeds=run.seeds,
        notices=run.notices,
        transfer=_scores_html(results, TRANSFER),
        personalisation=_scores_html(results, PERSONALISATION),
        directions={name: _scores_html(results, TRANSFER, name) for name in directions},
        pictures=pictures,
        verdict=run.verdict,
        history=history,
        claims_summary=summarise_claims(claims),
        claims=_table(claims[claims["verdict"] != NOT_RUN]),
        examples=_examples(run) if examples else [],
        real_text=_table(_real_text(results)),
        metrics=_table(_glossary(results)),
    )
    return page.replace("</style>", f"{_font_face(page)}</style>", 1)


def report_figures(results: pd.DataFrame) -> dict[str, Figure]:
    """The headline figures that these results allow, by name."""
    scores = pooled(results)
    scores = scores[scores["system"] != REAL_TEXT]
    figures = {"trade-off": trade_off(scores)} if len(scores) else {}
    for metric, chance in _CHANCE.items():
        if (scores["metric"] == metric).any():
            figures[metric] = ranking(scores, metric, chance)
    return figures


def _encoded(figure: Figure) -> str:
    return base64.b64encode(figure_bytes(figure)).decode()


def _font_face(page: str) -> str:
    """Embed the page's Chinese characters, for readers whose machine has no font for them."""
    wanted = {ord(character) for character in page if "\u2e80" <= character <= "\uffef"}
    path = cjk_font()
    if not wanted or path is None:
        return ""
    font = ttLib.TTFont(path, fontNumber=0, recalcTimestamp=False)
    subsetter = subset.Subsetter(
        subset.Options(drop_tables=["GSUB", "GPOS", "GDEF", "BASE", "DSIG"])
    )
    subsetter.populate(unicodes=wanted)
    subsetter.subset(font)
    font.flavor, buffer = "woff", io.BytesIO()
    font.save(buffer)
    data = base64.b64encode(buffer.getvalue()).decode()
    return f"@font-face {{ font-family: Embedded; src: url(data:font/woff;base64,{data}); }}\n"


def _table(frame: pd.DataFrame) -> Markup | None:
    return None if frame.empty else table_html(frame)


def _scores_html(
    results: pd.DataFrame, metrics: tuple[str, ...], direction: str = ALL
) -> Markup | None:
    cell = Markup("{}<small>{}\u2013{}</small>")
    cells = {
        (row["system"], row["metric"]): cell.format(
            *(format_number(row[name]) for name in ("value", "low", "high"))
        )
        for row in pooled(results, direction).to_dict("records")
    }
    order = leaderboard(results, metrics, direction)
    rows = [
        [
            Markup("{}<small>control</small>").format(system) if system in CONTROLS else system,
            *(cells.get((system, metric)) for metric in order.columns),
        ]
        for system in order.index
    ]
    header = [Markup("_<wbr>").join(name.split("_")) for name in ("system", *order.columns)]
    return _table(pd.DataFrame(rows, columns=pd.Index(header, dtype=object), dtype=object))


def _examples(run: Run) -> list[dict[str, Any]]:
    """Test posts drawn at random, so that nobody picks the flattering ones."""
    ranked = [name for name in leaderboard(run.results()).index if name in run.systems]
    outputs = {name: run.outputs(name) for name in ranked[:_SYSTEMS_PER_EXAMPLE]}
    outputs = {name: frame for name, frame in outputs.items() if len(frame)}
    if not outputs:
        return []
    posts = next(iter(outputs.values()))
    examples = []
    for place in sorted(random.Random(0).sample(range(len(posts)), min(_EXAMPLES, len(posts)))):
        post = posts.iloc[place].to_dict()
        rewrites = {
            name: edits_html(post["source"], frame["output"].iloc[place])
            for name, frame in outputs.items()
        }
        examples.append({**post, "rewrites": rewrites})
    return examples


def _real_text(results: pd.DataFrame) -> pd.DataFrame:
    rows = results[(results["system"] == REAL_TEXT) & (results["direction"] == ALL)]
    return rows[["metric", "split", "value", "low", "high", "n"]]


def _glossary(results: pd.DataFrame) -> pd.DataFrame:
    signatures = dict(zip(results["metric"], results["signature"], strict=True))
    return pd.DataFrame(
        {"metric": name, "meaning": metric.summary, "better": metric.better}
        | {"signature": signatures[name]}
        for name, metric in METRICS.items()
        if name in signatures
    )
