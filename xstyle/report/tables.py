"""Tables of scores, from a run or from the reference runs that come with xstyle.

A function that takes `results` expects the DataFrame of `Run.results()`. The last part of the
module prints a table as text, CSV or HTML, and never lets a post act as a formula or as markup.
"""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from markupsafe import Markup

import xstyle
from xstyle.corpus.planted import gloss
from xstyle.corpus.rewrite import highlight_difference
from xstyle.errors import InputError, unknown_name
from xstyle.files import encode
from xstyle.metrics.catalogue import ALL, BY_DIRECTION, METRICS, REAL_TEXT, column_name, revision
from xstyle.runs.folder import MANIFEST
from xstyle.runs.provenance import origin
from xstyle.runs.run import Run, open_run
from xstyle.text.tokens import Tokeniser

PERSONALISATION = ("uma", "mrr", "uma_real", "mrr_real", "steer", "steer_paired", "habit_recovery")
# Variants and parts of other metrics, which a table shows only if they are asked for.
_MINOR = re.compile(
    r"accuracy_transformer|\w+_bleu_\w+|bleu5_short|perplexity_\w+|(uma|mrr)_single\w*"
    r"|empty|repeating|unknown|degenerate"
)
TRANSFER = tuple(
    name for name in METRICS if name not in PERSONALISATION and not _MINOR.fullmatch(name)
)
STUDIES, STUDIES_FORMAT = "studies.json", 1
_IN_TERMINAL = (
    "joint",
    "meaning",
    "faithful",
    "stock",
    "accuracy",
    "unchanged",
    "uma_real",
    "steer",
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
# A gloss takes the page's own colour, as no fixed grey can be read on both light and dark pages.
_GLOSSED = Markup('{}<br><small lang="en">{}</small>')
_Item = TypeVar("_Item")


def leaderboard(
    results: pd.DataFrame,
    metrics: Sequence[str] = (*TRANSFER, *PERSONALISATION),
    direction: str = ALL,
    intervals: bool = False,
) -> pd.DataFrame:
    """A row for each system, and a column for each of these metrics that the run has.

    It is our version of the persona paper's Table 4, and of MSSRNet's Tables 1 and 3.
    """
    scores = by_column(results, metrics, direction)
    if intervals:
        triples = zip(scores["value"], scores["low"], scores["high"], strict=True)
        scores = scores.assign(value=[with_interval(*triple) for triple in triples])
    table = scores.pivot(index="system", columns="column", values="value")
    columns = column_order(scores, metrics)
    return table.loc[scores["system"].unique(), columns].rename_axis(columns=None)


def pooled(results: pd.DataFrame, direction: str = ALL) -> pd.DataFrame:
    """One test row per system and metric, best `joint` first.

    With several seeds the value is their mean, and the interval covers every seed's interval.
    """
    rows = _test_rows(results, direction)
    scores = rows.groupby(["system", "metric"], as_index=False, sort=False).agg(
        value=("value", "mean"), low=("low", "min"), high=("high", "max"), seeds=("value", "size")
    )
    joint = scores[scores["metric"] == "joint"].set_index("system")["value"]
    scores["rank"] = -scores["system"].map(joint).astype(float)
    return scores.sort_values(["rank", "system"], kind="stable").drop(columns="rank")


def by_column(results: pd.DataFrame, metrics: Sequence[str], direction: str = ALL) -> pd.DataFrame:
    """`pooled`, with a `column` to show each score in. `ref_bleu` gets one for each direction."""
    scores = pooled(results, direction).assign(column=lambda frame: frame["metric"])
    if direction == ALL and set(BY_DIRECTION) & set(metrics):
        scores = scores[~scores["metric"].isin(BY_DIRECTION)]
        for one in sorted(set(results["direction"]) - {ALL}):
            own = pooled(results, one)
            own = own[own["metric"].isin(BY_DIRECTION)]
            own = own.assign(column=[column_name(metric, one) for metric in own["metric"]])
            scores = pd.concat([scores, own])
    return scores[scores["metric"].isin(metrics) & (scores["system"] != REAL_TEXT)]


def column_order(scores: pd.DataFrame, metrics: Sequence[str]) -> list[str]:
    """The columns that `by_column` gave some scores, in the order of `metrics`."""
    names = sorted(set(scores["column"]))
    return [name for metric in metrics for name in names if name.split()[0] == metric]


def ranked_systems(results: pd.DataFrame) -> list[str]:
    """The systems and controls, in the order of the tables."""
    return [name for name in pooled(results)["system"].unique() if name != REAL_TEXT]


def chosen_systems(only: str | Iterable[str] | None, present: Sequence[str]) -> list[str]:
    """The systems that `only` names, in its order, or else all that are present."""
    names = list(present) if only is None else name_list(only, "--only")
    for name in names:
        if name not in present:
            raise unknown_name("system in this run", name, present)
    return names


def name_list(names: str | Iterable[str], flag: str) -> list[str]:
    """A list, or the comma-separated text of a command line."""
    parts = names.split(",") if isinstance(names, str) else map(str, names)
    if not (found := list(dict.fromkeys(filter(None, map(str.strip, parts))))):
        raise InputError(f"{flag} names nothing: give one or more names, with commas between")
    return found


def caption(data: Mapping[str, Any]) -> str:
    """The title of a table of scores, from a manifest's `data`."""
    return f"Test scores on {data['name']}{' (generated data)' if data['generated'] else ''}"


def reference_folder(corpus: str) -> Path:
    """Where our stored run on a corpus is: in the installed package, or else in the checkout."""
    package = Path(xstyle.__file__).parent
    installed = package / "reference" / corpus
    return installed if installed.is_dir() else package.parent / "runs" / "reference" / corpus


def reference_run(corpus: str) -> Run:
    return open_run(reference_folder(corpus))


def reference_results(corpus: str) -> pd.DataFrame:
    return reference_run(corpus).results()


def reference_for(run: Run) -> Run | None:
    """Our stored run on a run's corpus. A private corpus that only shares its name has none."""
    data = run.manifest["data"]
    if not (reference_folder(data["name"]) / MANIFEST).is_file():
        return None
    stored = reference_run(data["name"])
    is_same_data = stored.manifest["data"]["checksum"] == data["checksum"]
    return stored if is_same_data or origin(run.manifest) != "private" else None


def beside_references(
    results: pd.DataFrame,
    corpora: Sequence[str],
    metrics: Sequence[str],
    systems: Sequence[str] | None = None,
    intervals: bool = False,
) -> pd.DataFrame:
    """A leaderboard that shows each metric of a run beside our stored scores on some corpora."""
    sides = {"this run": results, **{name: reference_results(name) for name in corpora}}
    tables = {side: leaderboard(rows, metrics, intervals=intervals) for side, rows in sides.items()}
    columns = {
        f"{name}: {side}": table[name]
        for metric in metrics
        for side, table in tables.items()
        for name in table
        if name.split()[0] == metric
    }
    joined = pd.DataFrame(columns).rename_axis("system")
    return joined.reindex(systems or tables["this run"].index).dropna(how="all")


def reference_analysis(corpus: str) -> dict[str, Any]:
    """Notebook 02's tables, as computed on a real corpus."""
    return dict(json.loads((reference_folder(corpus) / "analysis.json").read_bytes()))


def reference_table(corpus: str, name: str) -> pd.DataFrame:
    """A table that `benchmarks/studies.py` wrote, indexed by its first column."""
    document = json.loads((reference_folder(corpus) / STUDIES).read_bytes())
    table = pd.DataFrame(document["tables"][name])
    return table.set_index(table.columns[0])


def format_number(value: float) -> str:
    """Three decimals for shares, fewer as numbers grow."""
    size = abs(value)
    if 0 < size < 0.0005:
        return f"{value:.1e}"
    return f"{value:,.{3 if size < 10 else 1 if size < 1000 else 0}f}"


def with_interval(value: float, low: float, high: float) -> str:
    return f"{format_number(value)}\u00a0[{format_number(low)},\u00a0{format_number(high)}]"


def results_text(results: pd.DataFrame) -> str:
    """The main metrics, narrow enough for a terminal."""
    table = leaderboard(results, _IN_TERMINAL).rename_axis(index=None)
    return str(table.to_string(float_format=format_number, na_rep="-"))


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """CSV that Excel reads as UTF-8, and in which no text can become a formula."""

    def as_text(value: Any) -> Any:
        is_risky = isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS)
        return f"'{value}" if is_risky else value

    texts = frame.select_dtypes(exclude="number")
    safe = frame.assign(**{name: texts[name].map(as_text) for name in texts})
    return encode("\ufeff" + safe.to_csv(index=False, lineterminator="\r\n"))


def split_evenly(items: Sequence[_Item], most: int) -> list[Sequence[_Item]]:
    """Split items into the fewest parts of at most `most`, all about equally long."""
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def table_html(frame: pd.DataFrame) -> Markup:
    """A table with numbers to the right and text, in full, to the left."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    numeric = [pd.api.types.is_numeric_dtype(kind) for kind in frame.dtypes]

    def row(tag: str, values: Any, of_numbers: str) -> str:
        sides = (of_numbers if is_number else "left" for is_number in numeric)
        cells = (
            f'<{tag} style="text-align:{side}">{_cell(value)}</{tag}>'
            for side, value in zip(sides, values, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    rows = frame.itertuples(index=False, name=None)
    body = "".join(row("td", values, "right;white-space:nowrap") for values in rows)
    head = row("th", frame.columns, "right").replace("_", "_<wbr>")  # a metric's name may wrap
    return Markup(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")


def glossed_html(text: str) -> Markup:
    """Text, and beneath it word-for-word English if it is generated Chinese."""
    english = gloss(text)
    return _GLOSSED.format(text, english) if english else Markup("{}").format(text)


def edits_html(source: str, output: str) -> Markup:
    """A rewrite as tracked changes."""
    return Markup(highlight_difference(source, output))


def gloss_edits_html(before: str, after: str) -> Markup:
    """The changes between two glosses. One such as `I(formal)` is marked as a whole."""
    return Markup(highlight_difference(before, after, Tokeniser("spaces")))


def glossed_edits_html(source: str, output: str) -> Markup:
    """A rewrite as tracked changes, with the same changes in English beneath it."""
    edits, before, after = edits_html(source, output), gloss(source), gloss(output)
    return _GLOSSED.format(edits, gloss_edits_html(before, after)) if before and after else edits


def _cell(value: Any) -> str:
    if isinstance(value, Markup):
        return value
    if isinstance(value, tuple | list):
        return " ".join(map(_cell, value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "\u2013"
    if isinstance(value, Integral) and not isinstance(value, bool):
        return f"{int(value):,}"
    if isinstance(value, Real) and not isinstance(value, bool):
        return format_number(float(value))
    return glossed_html(str(value))


def _test_rows(results: pd.DataFrame, direction: str) -> pd.DataFrame:
    """One direction's rows on the test split, in the latest revision of each metric."""
    rows = results[(results["split"] == "test") & (results["direction"] == direction)]
    if "signature" not in rows or rows.empty:
        return rows
    revisions = rows["signature"].fillna("").map(revision)
    return rows[revisions == revisions.groupby(rows["metric"].to_numpy()).transform("max")]
