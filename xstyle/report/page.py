"""A run's report: one HTML page that works offline, has no scripts and is readable on a phone.

The page also plots earlier runs' scores, which `log_scores` keeps in `past-runs.jsonl`.
"""

import base64
import hashlib
import io
import json
import random
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib as mpl
import pandas as pd
from fontTools import subset, ttLib
from markupsafe import Markup
from matplotlib.figure import Figure

from xstyle.corpus.planted import gloss
from xstyle.files import encode, write_atomically
from xstyle.metrics.catalogue import ALL, METRICS, REAL_TEXT
from xstyle.plots.scores import history_figure, ranking, trade_off
from xstyle.plots.theme import cjk_font, figure_bytes, method_of, use_theme
from xstyle.report.claims import (
    FAILS,
    HOLDS,
    NOT_TESTED,
    TOPICS,
    UNCLEAR,
    untested_claims,
    verdicts_for,
)
from xstyle.report.significance import CHANCE
from xstyle.report.tables import (
    PERSONALISATION,
    TRANSFER,
    by_column,
    column_order,
    edits_html,
    format_number,
    gloss_edits_html,
    leaderboard,
    pooled,
    reference_folder,
    reference_run,
    split_evenly,
    table_html,
    with_interval,
)
from xstyle.runs.folder import HISTORY, REPORT
from xstyle.runs.provenance import NAMING_SETTINGS
from xstyle.runs.run import Run
from xstyle.systems.table import CONTROLS, SYSTEMS

# The metrics that get a bar chart, and their chance levels.
_RANKED = {"joint": None, "uma_real": CHANCE["uma_real"], "steer": 0.5, "habit_recovery": None}
_PAPERS = ("persona", "mssrnet")
_URGENT = ("the results of", "warning")  # notices that stand above the scores
_MOST_COLUMNS = 7  # of scores in one table: more would scroll sideways
_EXAMPLES = 6
_EXTREMES = 2  # of a system's best outputs, and of its worst
_SYSTEMS_PER_EXAMPLE = 4
_SIGNS = {HOLDS: "✓", FAILS: "✗", UNCLEAR: "?", NOT_TESTED: "\u2013"}  # for the colour-blind
# Shown beside scores on generated data: each corpus, what it is, its systems and its metrics.
_REAL_CORPORA = {
    "senate": (
        "US senators' posts, between Facebook and Twitter",
        ("persona", "persona+", "style-transformer", "copy"),
        ("joint", "faithful", "stock", "accuracy", "uma_real"),
    ),
    "yelp": (
        "review sentences, between negative and positive",
        ("mssrnet", "mssrnet+", "style-transformer", "copy"),
        ("accuracy", "self_bleu", "perplexity"),
    ),
}
_LOG_FORMAT = 1
_LOGGED_METRICS = (*TRANSFER, *PERSONALISATION)
_MOST_RUNS = 60  # to plot
_LogLine = dict[str, Any]


def write_report(run: Run) -> None:
    write_atomically(run.path / REPORT, encode(render_report(run)))


def render_report(run: Run, examples: bool = True) -> str:
    """Without `examples`, the page is made from the manifest and the scores alone."""
    results = run.results()
    claims = verdicts_for(run)
    past = past_scores(run)
    with mpl.rc_context():
        use_theme()
        pictures = {name: _base64_png(figure) for name, figure in report_figures(results).items()}
        history = _base64_png(history_figure(past)) if past["started"].nunique() > 1 else None
    directions = sorted(set(results["direction"]) - {ALL})
    ranked = list(leaderboard(results).index) if examples else []
    return render_page(
        "report.html.jinja",
        manifest=run.manifest,
        seeds=run.seeds,
        notices=run.notices,
        urgent=[notice for notice in run.notices if notice.startswith(_URGENT)],
        transfer=_scores_html(results, TRANSFER),
        personalisation=_scores_html(results, PERSONALISATION),
        directions={name: _scores_html(results, TRANSFER, name) for name in directions},
        pictures=pictures,
        verdict=run.verdict,
        history=history,
        claims=claims,
        from_reference=claims.run is not run,
        claim_groups=_claim_groups(claims.table),
        untested=untested_claims(claims.table),
        definitions=_definitions(claims.table, run),
        signs=_SIGNS,
        references=_references() if run.manifest["data"]["generated"] else [],
        examples=_examples(run, ranked),
        extremes=_extremes(run, ranked),
        real_text=_table(_real_text(results)),
        metrics=_table(_glossary(results)),
    )


def render_page(template: str, package: str = "xstyle.report", **values: Any) -> str:
    """Fill one of a package's templates, and embed the Chinese characters that it needs."""
    source = files(package).joinpath(template).read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = environment.from_string(source).render(**values)
    return page.replace("</style>", f"{_font_face(page)}</style>", 1)


def report_figures(results: pd.DataFrame) -> dict[str, Figure]:
    """The headline figures that these results allow, by name."""
    scores = pooled(results)
    scores = scores[scores["system"] != REAL_TEXT]
    figures = {"trade-off": trade_off(scores)} if len(scores) else {}
    for metric, chance in _RANKED.items():
        if (scores["metric"] == metric).any():
            figures[metric] = ranking(scores, metric, chance)
    return figures


def log_scores(run: Run, systems: Collection[str], seeds: Collection[int]) -> None:
    """Add a line to `past-runs.jsonl`, unless nothing was trained and no score changed."""
    results, manifest = run.results(), run.manifest
    rows = results[(results["direction"] == ALL) & results["metric"].isin(_LOGGED_METRICS)]
    rows = rows[rows["system"].isin(systems) & rows["seed"].isin(seeds)]
    scores: dict[str, dict[str, float]] = {}
    for key, some in rows.groupby(["signature", "system"]):
        scores.setdefault(key[0], {})[key[1]] = round(float(some["value"].mean()), 5)
    lines = _read_log(run.path / HISTORY)
    is_repeat = lines and lines[-1]["scores"] == scores and not manifest["models"]["trained"]
    if scores and not is_repeat:
        line = {
            "format": _LOG_FORMAT,
            "started": manifest["timings"]["started"],
            "identity": _settings_digest(run),
            "source": manifest["code"]["source"],
            "seeds": list(seeds),
            "scores": scores,
        }
        text = "".join(json.dumps(each) + "\n" for each in (*lines, line))
        write_atomically(run.path / HISTORY, encode(text))


def past_scores(run: Run) -> pd.DataFrame:
    """The logged scores of this folder, and of its sibling folders with the same settings.

    The columns are started, system, metric and value.
    """
    own = _read_log(run.path / HISTORY)
    lines: dict[str, _LogLine] = {}
    if own:
        beside = run.path.resolve().parent.glob(f"*/{HISTORY}")
        for line in (*(line for path in sorted(beside) for line in _read_log(path)), *own):
            if line["identity"] == own[-1]["identity"] and line["started"] <= own[-1]["started"]:
                lines[line["started"]] = line
    results = run.results()
    metrics = dict(zip(results["signature"], results["metric"], strict=True))
    rows = [
        (started, system, metrics[signature], value)
        for started in sorted(lines)[-_MOST_RUNS:]
        for signature, values in lines[started]["scores"].items()
        if signature in metrics and metrics[signature] in _LOGGED_METRICS
        for system, value in values.items()
    ]
    rows.sort(key=lambda row: _LOGGED_METRICS.index(row[2]))
    return pd.DataFrame(rows, columns=["started", "system", "metric", "value"])


def _base64_png(figure: Figure) -> str:
    return base64.b64encode(figure_bytes(figure)).decode()


def _table(frame: pd.DataFrame) -> Markup | None:
    return None if frame.empty else table_html(frame)


def _scores_html(
    results: pd.DataFrame, metrics: tuple[str, ...], direction: str = ALL
) -> Markup | None:
    cell = Markup("{}<small>{}\u2013{}</small>")
    scores = by_column(results, metrics, direction)
    if scores.empty:
        return None
    cells = {
        (row["system"], row["column"]): cell.format(
            *(format_number(row[name]) for name in ("value", "low", "high"))
        )
        for row in scores.to_dict("records")
    }
    systems = list(scores["system"].unique())
    parts = split_evenly(column_order(scores, metrics), _MOST_COLUMNS)
    return Markup("").join(_scores_table(systems, part, cells) for part in parts)


def _scores_table(
    systems: Sequence[str], columns: Sequence[str], cells: Mapping[tuple[str, str], Markup]
) -> Markup:
    rows = [
        [
            Markup("{}<small>control</small>").format(system) if system in CONTROLS else system,
            *(cells.get((system, metric)) for metric in columns),
        ]
        for system in systems
    ]
    header = [Markup("<wbr>").join(re.split("(?<=[_>])", name)) for name in ("system", *columns)]
    return table_html(pd.DataFrame(rows, columns=pd.Index(header, dtype=object), dtype=object))


def _claim_groups(claims: pd.DataFrame) -> list[dict[str, Any]]:
    """The claims that have a verdict or figures, by the table of the paper that makes them."""
    shown = claims[(claims["verdict"] != NOT_TESTED) | (claims["this run"] != "")]
    return [
        {
            "source": source,
            "topic": TOPICS[str(source)],
            "counts": rows["verdict"].value_counts().to_dict(),
            "rows": rows.to_dict("records"),
        }
        for source, rows in shown.groupby("source", sort=False)
    ]


def _definitions(claims: pd.DataFrame, run: Run) -> dict[str, str]:
    """What each system is that the run has, or that a verdict names."""
    tested = claims[claims["verdict"] != NOT_TESTED]
    names = {*run.systems, *tested["system"], *tested["rival"]}
    added = {e["system"]: e["summary"] for e in run.manifest["experiments"] if "summary" in e}
    return {name: system.summary for name, system in SYSTEMS.items() if name in names} | added


def _references() -> list[dict[str, Any]]:
    """The main systems' stored scores on real text."""
    references = []
    for corpus, (about, systems, metrics) in _REAL_CORPORA.items():
        if reference_folder(corpus).is_dir():
            stored = reference_run(corpus)
            results = stored.results()
            table = _scores_html(results[results["system"].isin(systems)], metrics)
            references.append(
                {"corpus": corpus, "about": about, "preset": stored.preset, "table": table}
            )
    return [reference for reference in references if reference["table"]]


def _examples(run: Run, systems: Sequence[str]) -> list[dict[str, Any]]:
    """Test posts drawn at random, with the rewrites of the first few systems."""
    trained = run.systems
    ranked = [name for name in systems if name in trained]
    # The papers' own methods come first, and variants last: they mostly repeat their method.
    ranked.sort(key=lambda name: (name not in _PAPERS, method_of(name) != name))
    outputs = {name: run.outputs(name) for name in ranked[:_SYSTEMS_PER_EXAMPLE]}
    outputs = {name: frame for name, frame in outputs.items() if len(frame)}
    if not outputs:
        return []
    posts = next(iter(outputs.values()))
    # Results from earlier code can be of other test posts.
    outputs = {
        name: each for name, each in outputs.items() if each["source"].equals(posts["source"])
    }
    examples = []
    for place in sorted(random.Random(0).sample(range(len(posts)), min(_EXAMPLES, len(posts)))):
        post = posts.iloc[place].to_dict()
        # A real post may use the glossary's words in other senses.
        english = gloss(post["source"]) if run.manifest["data"]["generated"] else None
        rewrites = {
            name: _rewrite(post["source"], english, frame["output"].iloc[place])
            for name, frame in outputs.items()
        }
        examples.append({**post, "gloss": english, "rewrites": rewrites})
    return examples


def _extremes(run: Run, systems: Sequence[str]) -> dict[str, list[dict[str, Any]]]:
    """Each system's best and worst outputs by `joint`. In a tie, an unfaithful one is worse."""
    extremes, stored = {}, run.stored
    for system in (name for name in systems if name in stored):
        outputs = run.outputs(system)
        if "reason" not in outputs:
            continue
        ranked = outputs.dropna(subset="reason").assign(
            quality=lambda frame: frame["meaning"] * frame["grammar"] - frame["stock"]
        )
        records = ranked.sort_values(["joint", "faithful", "quality"], kind="stable").to_dict(
            "records"
        )
        count = min(_EXTREMES, len(records) // 2)
        ends = (("best", records[::-1][:count]), ("worst", records[:count]))
        extremes[system] = [
            {**record, "end": end, "edits": edits_html(record["source"], record["output"])}
            for end, some in ends
            for record in some
        ]
    return extremes


def _rewrite(source: str, english: str | None, output: str) -> tuple[Markup, Markup | None]:
    """An output as changes to its source, and its gloss as changes to the source's."""
    after = gloss(output)
    in_english = gloss_edits_html(english, after) if english and after else None
    return edits_html(source, output), in_english


def _real_text(results: pd.DataFrame) -> pd.DataFrame:
    rows = results[(results["system"] == REAL_TEXT) & (results["direction"] == ALL)]
    return pd.DataFrame(
        {
            "metric": row["metric"],
            "score": with_interval(row["value"], row["low"], row["high"]),
            "over": f"{row['n']:,} {row['split']} posts",
        }
        for row in rows.to_dict("records")
    )


def _glossary(results: pd.DataFrame) -> pd.DataFrame:
    signatures = dict(zip(results["metric"], results["signature"], strict=True))
    return pd.DataFrame(
        {"metric": name, "meaning": metric.summary, "better": metric.better}
        | {"signature": signatures[name]}
        for name, metric in METRICS.items()
        if name in signatures
    )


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


def _settings_digest(run: Run) -> str:
    """A hash of preset and overrides, less those that name people. Signatures cover the data."""
    identity = run.manifest["identity"]
    overrides = {k: v for k, v in identity["overrides"].items() if k not in NAMING_SETTINGS}
    text = json.dumps([identity["preset"], overrides, identity["start_from"]], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _read_log(path: Path) -> list[_LogLine]:
    """Skip a damaged line: it costs one point of a plot, which is no reason to fail a run."""
    lines = []
    with suppress(OSError):
        for text in path.read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):
                line = json.loads(text)
                if line["format"] == _LOG_FORMAT and {"started", "identity", "scores"} <= set(line):
                    lines.append(line)
    return lines
