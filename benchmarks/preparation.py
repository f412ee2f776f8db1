"""Time and memory of reading and preparing 50,000 and 500,000 generated posts.

Run `python benchmarks/preparation.py [SMALL LARGE]` on Linux or macOS. It exits 1 where time
grows more than a fifth faster than the corpus, or memory passes 2 GB.
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from xstyle.corpus.preparation import prepare
from xstyle.corpus.sources import load_corpus
from xstyle.settings import DataSettings

VOCABULARY = 300_000
MEDIAN_WORDS = {"facebook": 37, "twitter": 17}  # as in the Senate corpus
MOST_GROWTH, MOST_BYTES = 1.2, 2e9


def write_posts(path: Path, count: int) -> None:
    """Dated posts of made-up words with Zipf's frequencies, 500 to an author."""
    rng = np.random.default_rng(0)
    letters = rng.integers(97, 123, (VOCABULARY, 9), dtype=np.uint8)
    words = [row[: 2 + min(7, rank // 30)].tobytes().decode() for rank, row in enumerate(letters)]
    shares = np.cumsum(1 / np.arange(1, VOCABULARY + 1) ** 1.1)
    with path.open("w", encoding="utf-8") as file:
        for number in range(count):
            platform = ("facebook", "twitter")[number % 2]
            length = 1 + int(MEDIAN_WORDS[platform] * rng.lognormal(0, 0.5))
            ranks = shares.searchsorted(rng.random(length) * shares[-1])
            text = " ".join(words[rank] for rank in ranks).capitalize() + "."
            if number % 3 == 0:
                text += f" https://example.com/{number}"
            when = np.datetime64("2020-01-01T00:00:00") + int(rng.integers(10**8))
            post = {"user": f"u{number // 500}", "platform": platform, "time": str(when)}
            file.write(json.dumps(post | {"text": text}) + "\n")


def measure(path: Path) -> tuple[float, int]:
    """CPU seconds from the file to the stored dataset, and the process's peak bytes."""
    start = time.process_time()
    prepare(load_corpus(path), DataSettings()).to_files()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, peak * (1 if sys.platform == "darwin" else 1024)


def main(small: int = 50_000, large: int = 500_000) -> int:
    seconds, peaks = [], []
    for count in (small, large):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "posts.jsonl")
            write_posts(path, count)
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                taken, peak = fresh.apply(measure, (path,))
        print(f"{count:,} posts: {taken:.1f} CPU seconds, {peak / 1e9:.2f} GB", flush=True)
        seconds.append(taken)
        peaks.append(peak)
    ratio = seconds[1] / seconds[0]
    print(f"{large / small:g} times the posts took {ratio:.1f} times as long")
    return int(ratio > MOST_GROWTH * large / small or max(peaks) > MOST_BYTES)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
