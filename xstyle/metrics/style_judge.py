"""The style classifier of both papers: fastText on words and word pairs."""

import importlib.util
import random
import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from xstyle.corpus.examples import Example, Tokens
from xstyle.metrics.storage import load_judge, save_judge

Weights = NDArray[np.float32]  # (features, styles)
_END = "</s>"  # fastText's own name for the end of a line
_WIDTH = 10  # the model is linear, so a few dimensions per style are all that it can use
_RATE = 0.1  # fastText's default
_UPDATES = 150_000  # posts read in all; on dev, many more only overfit


def has_fasttext() -> bool:
    return importlib.util.find_spec("fasttext") is not None


class StyleJudge:
    """A trained fastText model is linear, so it is kept as one weight per feature and style."""

    def __init__(self, folder: Path) -> None:
        header, arrays = load_judge(folder)
        self.recipe: str = header["recipe"]
        self._places = {feature: place for place, feature in enumerate(header["features"])}
        self._weights = arrays["weights"]

    def logits(self, texts: Sequence[Tokens]) -> NDArray[np.float64]:
        """(texts, styles): the mean weight of each text's known features."""
        rows = (
            [self._places[feature] for feature in _features(text) if feature in self._places]
            for text in texts
        )
        return np.array([self._weights[row].mean(axis=0) for row in rows], dtype=np.float64)


def train_style_judge(
    folder: Path, posts: Sequence[Example], styles: Sequence[str], use_fasttext: bool
) -> None:
    posts = _balanced(posts)
    random.Random(0).shuffle(posts)  # fastText reads its file in order
    places = {_END: 0}
    rows = [
        [places.setdefault(feature, len(places)) for feature in _features(post.tokens)]
        for post in posts
    ]
    labels = [styles.index(post.style) for post in posts]
    train = _train_fasttext if use_fasttext else _train_fallback
    weights, recipe = train(rows, labels, len(places))
    save_judge(folder, {"recipe": recipe, "features": list(places)}, {"weights": weights})


def _balanced(posts: Sequence[Example]) -> list[Example]:
    """Repeat the posts of any style that has at most half as many as the largest."""
    sizes = Counter(post.style for post in posts)
    largest = max(sizes.values())
    return [post for post in posts for _ in range(largest // sizes[post.style])]


def _features(tokens: Tokens) -> list[str]:
    words = [*tokens, _END]
    return words + [f"{one} {other}" for one, other in pairwise(words)]


def _epochs(posts: int) -> int:
    """fastText's five, or more for a small corpus: five epochs of 800 posts teach nothing."""
    return min(2000, max(5, _UPDATES // posts))


def _train_fasttext(rows: list[list[int]], labels: list[int], size: int) -> tuple[Weights, str]:
    """Give fastText every feature as a word of its own, with a starting vector.

    On one thread, the only way that it repeats itself, fastText initialises a tenth of its
    input matrix and leaves the rest as memory held it. Hashed word pairs would live there.
    """
    import fasttext

    epochs = _epochs(len(rows))
    names = [_END, *map(str, range(1, size))]
    vectors = np.random.default_rng(0).uniform(-1, 1, (4096, _WIDTH)) / 50
    starts = [" ".join(f"{value:.4f}" for value in vector) for vector in vectors]
    with tempfile.TemporaryDirectory() as scratch:
        text, start = Path(scratch, "train.txt"), Path(scratch, "start.vec")
        with text.open("w", encoding="utf-8", newline="\n") as file:
            for row, label in zip(rows, labels, strict=True):
                file.write(f"__label__{label} {' '.join([names[at] for at in row if at])}\n")
        with start.open("w", encoding="utf-8", newline="\n") as file:
            file.write(f"{size} {_WIDTH}\n")
            file.writelines(f"{name} {starts[at % len(starts)]}\n" for at, name in enumerate(names))
        model = fasttext.train_supervised(
            input=str(text),
            pretrainedVectors=str(start),
            dim=_WIDTH,
            epoch=epochs,
            lr=_RATE,
            bucket=0,
            thread=1,
            verbose=0,
        )
    inputs = model.get_input_matrix()[[model.get_word_id(name) for name in names]]
    order = [model.get_label_id(f"__label__{label}") for label in sorted(set(labels))]
    recipe = f"judge:fasttext|ngrams:2|dim:{_WIDTH}|epochs:{epochs}|lr:{_RATE}"
    return inputs @ model.get_output_matrix()[order].T, recipe


def _train_fallback(rows: list[list[int]], labels: list[int], size: int) -> tuple[Weights, str]:
    """Logistic regression on the same features, where fastText has no wheel."""
    from xstyle.metrics.linear import fit_linear

    return fit_linear(rows, labels, size), "judge:logistic-fallback|ngrams:2"
