"""Write the result tables of the manual and the README from `runs/reference`: `make tables`.

A table stands between the lines `<!-- table: NAME -->` and `<!-- end -->`. Its name is a key of
TABLES. `tests/test_manual.py` fails if a page differs from what this script would write.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from xstyle.metrics.studies import stored_reference
from xstyle.report.claims import NOT_TESTED, TOPICS, judge_claims
from xstyle.report.tables import (
    format_number,
    leaderboard,
    pooled,
    reference_results,
    reference_run,
)

ROOT = Path(__file__).resolve().parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs" / "results.md")
_BLOCK = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


@cache
def results(corpus: str) -> pd.DataFrame:
    """A reference's rows. `published` is the outputs that other people released for Yelp."""
    return stored_reference().scores if corpus == "published" else reference_results(corpus)


def scores(corpus: str, metrics: str, systems: str, *, seeds: bool = True) -> pd.DataFrame:
    """The named systems, best `joint` first. The first metric comes with its interval."""
    rows, (first, *others) = results(corpus), metrics.split()
    table = leaderboard(rows, others).map(format_number, na_action="ignore")
    table.insert(0, first, leaderboard(rows, [first], intervals=True)[first])
    if seeds:
        table.insert(0, "Seeds", pooled(rows).groupby("system")["seeds"].max())
    if missing := set(systems.split()) - set(table.index):
        raise KeyError(f"the reference {corpus} has no row for {', '.join(sorted(missing))}")
    table = table[table.index.isin(systems.split())].fillna("")
    named = table.rename(columns=lambda name: name if name == "Seeds" else f"`{name}`")
    return named.rename(index=lambda name: f"`{name}`" if name.islower() else name)


def claims() -> pd.DataFrame:
    """How many claims got each verdict, by reference and by the paper's table."""
    rows = pd.concat(
        judge_claims(reference_run(corpus)).assign(corpus=corpus)
        for corpus in ("planted", "senate", "yelp")
    )
    rows = rows[rows["verdict"] != NOT_TESTED]
    about = rows["corpus"] + ": " + rows["source"].map(TOPICS)
    counts = pd.crosstab(about.rename("claims"), rows["verdict"])
    return counts.reindex(columns=["holds", "does not hold", "cannot tell"], fill_value=0)


def markdown(table: pd.DataFrame) -> str:
    head = [str(table.index.name).capitalize(), *table.columns]
    rows: list[Sequence[object]] = [head, ["---"] * len(head), *table.itertuples()]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


_YELP = "joint faithful accuracy self_bleu"
TABLES: dict[str, Callable[[], pd.DataFrame]] = {
    "headline": lambda: scores(
        "senate", "joint faithful unchanged", "persona+ persona style-transformer", seeds=False
    ),
    "senate": lambda: scores(
        "senate",
        "joint faithful accuracy ref_bleu unchanged uma uma_real",
        "persona+ persona style-transformer human resize stock-phrase copy",
    ),
    "yelp": lambda: scores(
        "yelp",
        f"{_YELP} unchanged",
        "mssrnet+ mssrnet dirr bartm dgst cross-alignment multi-decoder delete-only "
        "delete-and-retrieve human copy",
    ),
    "published": lambda: scores(
        "published",
        _YELP,
        "BARTM DIRR MaskAndInfill StyleTransformerMulti ChatGPTFewShot DeleteAndRetrieve "
        "DeleteOnly CrossAlignment MultiDecoder",
        seeds=False,
    ),
    "prompted": lambda: scores("prompted", _YELP, "prompted", seeds=False),
    "weibo-douban": lambda: scores(
        "weibo_douban", "joint faithful accuracy unchanged", "persona+ retrieve"
    ),
    "claims": claims,
    "planted": lambda: scores(
        "planted",
        "habit_recovery joint accuracy uma uma_real",
        "persona persona-c persona-s persona-t persona-no-bi-attention style-transformer "
        "mssrnet mssrnet-no-sequential mssrnet-no-teacher human copy",
    ),
}


def filled(page: str) -> str:
    """A page's text, with each of its tables made anew."""
    return _BLOCK.sub(lambda found: found[1] + markdown(TABLES[found[2]]()) + found[3], page)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
