"""The sentence benchmarks: Yelp, IMDb and captions, as folders of split files."""

import random
import re
import unicodedata
from collections import defaultdict
from pathlib import PurePosixPath

from xstyle.corpus.public.downloads import Files
from xstyle.corpus.public.records import read_lines, write_lines

_SENTIMENTS = {".0": "neg", ".1": "pos", ".neg": "neg", ".pos": "pos"}
_CAPTIONS = "data/imagecaption"
_TREEBANK_TOKEN = re.compile(
    r"\w+(?=n't\b)|n't\b|'(?:s|m|d|re|ve|ll)\b|``|''|\w+(?:(?:-|[.,](?=\d))\w+)*|\S"
)


def build_sentiment(files: Files) -> Files:
    """Yelp or IMDb: the published files, renamed and all in UTF-8."""
    built = {}
    for name, data in files.items():
        path = PurePosixPath(name)
        part = path.stem.replace("reference", "ref")
        built[f"{part}.{_SENTIMENTS[path.suffix]}"] = write_lines(read_lines(data))
    return built


def build_captions(styled: Files, flickr: Files) -> Files:
    """Li et al.'s humorous and romantic captions, and as many factual ones from Flickr30k."""

    def read(name: str, column: int = 0) -> list[str]:
        lines = read_lines(styled[f"{_CAPTIONS}/{name}"])
        return [_tokenised(line.split("\t")[column]) for line in lines]

    # Each reference file is named for the style that it does not hold.
    splits = {
        "test.factual": read("reference.0"),
        "test.humorous": read("reference.1", column=1),
        "test.romantic": read("reference.0", column=1),
    }
    tests = {line for lines in splits.values() for line in lines}
    for style, label in (("humorous", 0), ("romantic", 1)):
        splits[f"train.{style}"] = read(f"sentiment.train.{label}")
        # The published dev files hold the test captions too.
        splits[f"dev.{style}"] = [x for x in read(f"sentiment.dev.{label}") if x not in tests]
    [table] = flickr.values()
    factual = _one_caption_each(table, tests)
    dev_size, train_size = len(splits["dev.humorous"]), len(splits["train.humorous"])
    splits["dev.factual"] = factual[:dev_size]
    splits["train.factual"] = factual[dev_size : dev_size + train_size]
    return {name: write_lines(lines) for name, lines in splits.items()}


def _one_caption_each(table: bytes, tests: set[str]) -> list[str]:
    """A random caption of each picture that no test caption describes, in random order."""
    pictures = defaultdict(list)
    for line in read_lines(table):
        label, caption = line.split("\t")
        pictures[label.partition("#")[0]].append(_tokenised(caption))
    chance = random.Random(0)
    chosen = (chance.choice(five) for five in pictures.values() if tests.isdisjoint(five))
    captions = list(dict.fromkeys(chosen))
    chance.shuffle(captions)
    return captions


def _tokenised(caption: str) -> str:
    """The sources differ in case, spacing and final stops, which would give the style away."""
    plain = unicodedata.normalize("NFKC", caption).lower().replace("’", "'")
    tokens = _TREEBANK_TOKEN.findall(plain.replace('"', " `` "))
    return " ".join(tokens if tokens[-1] in ".!?" else [*tokens, "."])
