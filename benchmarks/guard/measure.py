"""How often the guard accepts harmless edits and refuses harmful ones, and what it lets through.

    python benchmarks/guard/measure.py edits [--data FOLDER] [--corpus NAME]
    python benchmarks/guard/measure.py posts MODEL [--posts FILE] [--history FILE]
    python benchmarks/guard/measure.py news

The posts and edits beside this file are model-written. The guard was tuned on
`edits-tuned*.tsv` and `everyday.txt`, and not on `edits-held-out.tsv`, `fresh.txt` or `news.tsv`.

The figures for harmless edits are somewhat too good. The held-out edits have the same author as the
word lists, and the rules that edit the Senate's posts were tuned on its dev posts. The lists draw
on one of the 40 harmful edits, on some cross-posts, and on about 90 of Yelp's test sentences.
"""

import argparse
import gzip
import json
import runpy
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

import xstyle
from xstyle.presets import resolve_settings
from xstyle.runs.plan import load_dataset
from xstyle.systems.guard import Guard
from xstyle.systems.transfer import entailment
from xstyle.text.platforms import find_links, replace_spans

HERE = Path(__file__).parent
Pairs = Sequence[tuple[str, str]]


def lines(path: Path) -> list[str]:
    return path.read_text(encoding="utf-8").splitlines()


def edit_sets(data: Path | None) -> Iterator[tuple[str, Pairs, Guard]]:
    for path in sorted(HERE.glob("edits-*.tsv")):
        rows = [line.split("\t") for line in lines(path)]
        for kind in ("harmless", "harmful"):
            yield f"{path.stem}, {kind}", [(a, b) for k, a, b in rows if k == kind], Guard()
    if data is None:
        return
    rated = pd.read_csv(data / "ratings" / "pauli2025.csv")
    rated = rated[rated["source"].isin(sorted(set(rated["source"]))[1::2])]
    for name, rows in rated.groupby(
        rated["kind"].eq("style").map({True: "style", False: "errors"})
    ):
        yield f"Pauli, {name}", list(zip(rows["source"], rows["output"], strict=True)), Guard()
    with gzip.open(data / "senate" / "crossposts.jsonl.gz", "rt", encoding="utf-8") as file:
        posts = list(map(json.loads, file))
    for name, low, high in (("same words", 2, 2), ("cosine from 0.9", 0.9, 1)):
        close = (p for p in posts if low <= (2 if p["identical"] else p["cosine"]) <= high)
        pairs = [(relinked(p["facebook"]), relinked(p["twitter"])) for p in close]
        yield f"Senate cross-posts, {name}", [(a, b) for a, b in pairs if a != b], Guard()
    yelp = data / "yelp"
    for name in ("ref0", "outputs/LEWIS", "outputs/DIRR", "outputs/RetrieveOnly"):
        pairs = [
            pair
            for style in ("neg", "pos")
            for pair in zip(
                lines(yelp / f"test.{style}"), lines(yelp / f"{name}.{style}"), strict=True
            )
        ]
        yield f"Yelp, {name}", [(a, b) for a, b in pairs if a != b], Guard(reverses_sentiment=True)


def generated_sets(corpus: str) -> Iterator[tuple[str, Pairs, Guard]]:
    """The edits that test the `faithful` metric. Only `--shorten` may drop a sentence."""
    edited = runpy.run_path(str(HERE.parent / "faithfulness.py"))["edited"]
    posts = load_dataset(corpus, resolve_settings("laptop").data).test
    table = edited([post.text for post in posts], 100).query("kind != 'first sentence'")
    for key in ("group", "kind"):
        for name, rows in table.groupby(key):
            yield (
                f"{corpus}, {name}",
                list(zip(rows["source"], rows["output"], strict=True)),
                Guard(),
            )


def relinked(post: str) -> str:
    """Each platform shortens a link in its own way, and Facebook keeps it outside the text."""
    return f"{replace_spans(post, find_links(post), '').strip()} https://example.com/a"


def measure_edits(data: Path | None, corpus: str | None) -> None:
    for name, pairs, guard in (*edit_sets(data), *(generated_sets(corpus) if corpus else ())):
        accepted = sum(not guard.objection(*pair) for pair in pairs)
        print(f"{name}: accepts {accepted} of {len(pairs)} ({accepted / len(pairs):.0%})")


def measure_news() -> None:
    """How often a post may not gain an exclamation mark."""
    rows = [line.split("\t") for line in lines(HERE / "news.tsv")]
    guards = {
        "word lists": Guard(),
        "with the model": Guard(is_bad_news=entailment("").is_bad_news),
    }
    for name, guard in guards.items():
        for kind in ("bad", "other"):
            posts = [post for label, post in rows if label == kind]
            refused = sum(bool(guard.objection(post, f"{post.rstrip('.')}!")) for post in posts)
            print(f"{name}, {kind} news: refuses {refused} of {len(posts)}")


def rewrite_posts(folder: Path, posts: Sequence[str], history: Path | None) -> None:
    """Print each distinct changed rewrite, to be read, and then the counts."""
    model, counts = xstyle.load_model(folder), []
    changed: dict[str, dict[str, None]] = {post: {} for post in posts}
    for style in model.styles:
        for earlier in [[], xstyle.read_history(history, style)] if history else [[]]:
            for shorten in (False, True):
                rewrites = list(model.transfer_lines(posts, style, earlier, shorten=shorten))
                same = [each for each in rewrites if each == each.source]
                refused = sum("no other passed" in " ".join(each.notices) for each in same)
                counts.append((style, len(earlier) > 0, shorten, len(same), refused))
                for each in rewrites:
                    changed[each.source][each] = None
    for post, rewrites in changed.items():
        print(post, *(f"  > {each}" for each in rewrites if each != post), sep="\n")
    print(pd.DataFrame(counts, columns=["to", "history", "shorten", "unchanged", "by the guard"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    editing = commands.add_parser("edits")
    editing.add_argument("--data", type=Path, help="ratings/, senate/, yelp/")
    editing.add_argument("--corpus", help="whose test posts to edit by rule")
    rewriting = commands.add_parser("posts")
    rewriting.add_argument("model", type=Path)
    rewriting.add_argument("--posts", type=Path, default=HERE / "everyday.txt")
    rewriting.add_argument("--history", type=Path)
    commands.add_parser("news")
    asked = parser.parse_args()
    if asked.command == "edits":
        measure_edits(asked.data, asked.corpus)
    elif asked.command == "news":
        measure_news()
    else:
        rewrite_posts(asked.model, lines(asked.posts), asked.history)
