"""A judge on disk: a JSON header and plain arrays, so that loading runs no code.

Logistic regression on bags of numbered features.

The style classifier of both papers: fastText on words and word pairs.

A style judge that neither cutting nor repeating a post can win.

It reads the set of a text's words, so repeating changes nothing. It learns from posts cut to
the same lengths in every style, so length tells it nothing. But a cut post offers less evidence,
and a guess is right half the time. So an output must clear a bar, set for each length such that
posts cut to that length clear it no more often than the classifier mistakes them whole.

An authorship classifier that cannot see who or what is named.
"""

import importlib.util
import json
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from xstyle.corpus.examples import Example, Tokens
from xstyle.text.surface import learn_names, sample_pieces
from xstyle.text.tokens import Tokeniser

FORMAT = 1
Arrays = Mapping[str, NDArray[Any]]


def save_judge(folder: Path, header: Mapping[str, Any], arrays: Arrays) -> None:
    document = {"format": FORMAT, "header": header, "arrays": list(arrays)}
    (folder / "judge.json").write_text(json.dumps(document), encoding="utf-8")
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array, allow_pickle=False)


def load_judge(folder: Path) -> tuple[dict[str, Any], Arrays]:
    """The arrays are mapped, not read: scoring touches little of a language model."""
    document = json.loads((folder / "judge.json").read_text(encoding="utf-8"))
    arrays = {
        name: np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r", allow_pickle=False))
        for name in document["arrays"]
    }
    return document["header"], arrays


def fit_linear(
    rows: Sequence[Sequence[int]], labels: Sequence[int], size: int, *, intercept: bool = False
) -> NDArray[np.float32]:
    """Weights of shape (features, classes), for rows scaled by the root of their length.

    An intercept is a further, last row.
    """
    lengths = np.array([len(row) for row in rows])
    columns = np.fromiter(chain.from_iterable(rows), dtype=np.int32)
    values = np.repeat(np.maximum(lengths, 1) ** -0.5, lengths)
    bags = csr_matrix((values, columns, np.append(0, lengths.cumsum())), shape=(len(rows), size))
    model = LogisticRegression(
        C=4, fit_intercept=intercept, class_weight="balanced", solver="newton-cg", tol=1e-5
    )
    with threadpool_limits(1):  # sums in a fixed order
        weights = model.fit(bags, labels).coef_
    if intercept:
        weights = np.column_stack([weights, model.intercept_])
    if len(weights) == 1:  # two classes share one vector
        weights = np.concatenate([-weights, weights]) / 2
    return weights.T.astype(np.float32)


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

    return fit_linear(rows, labels, size), "judge:logistic-fallback|ngrams:2"


Item = TypeVar("Item")
Bag = list[int]  # a text's distinct known words, in the order that they first appear
LENGTH_BLIND_RECIPE = "judge:logistic|features:word-set|lengths:matched|bar:per-length"
_LENGTHS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 26, 34, 45, 60)
_MOST_TRAINING_POSTS = 50_000  # per style
_MOST_BAR_POSTS = 3000  # per style
_FEWEST_BAR_POSTS = 10  # per length


class LengthBlindJudge:
    def __init__(self, folder: Path) -> None:
        header, arrays = load_judge(folder)
        self._places = {word: place for place, word in enumerate(header["words"])}
        self._weights = arrays["weights"]
        self._bars = arrays["bars"]  # (source style, target style, lengths)

    def leads(
        self, texts: Sequence[Tokens], sources: Sequence[int], targets: Sequence[int]
    ) -> NDArray[np.float64]:
        """In log-odds, how far each rewrite from a source style clears its target style's bar."""
        bags = [_bag(text, self._places) for text in texts]
        bars = [
            np.interp(len(bag), _LENGTHS, self._bars[source, target])
            for bag, source, target in zip(bags, sources, targets, strict=True)
        ]
        margins = _margins(bags, self._weights)[np.arange(len(bags)), targets]
        return np.where([bool(bag) for bag in bags], margins - bars, -np.inf)


def train_length_blind_judge(folder: Path, posts: Sequence[Example], styles: Sequence[str]) -> None:

    chance = random.Random(0)
    taught, kept_back = [], []
    for style in styles:
        texts = [post.tokens for post in posts if post.style == style]
        chance.shuffle(texts)
        back = min(_MOST_BAR_POSTS, len(texts) // 4)
        kept_back.append(texts[:back])
        taught.append(texts[back : back + _MOST_TRAINING_POSTS])
    words = sorted({word for texts in taught for text in texts for word in text})
    places = {word: place for place, word in enumerate(words)}
    rows, labels = [], []
    for label, texts in enumerate(taught):
        others = taught[:label] + taught[label + 1 :]
        for text in texts:
            # The shortest of one post from each style: the same distribution for every label.
            length = min(len(text), *(len(chance.choice(other)) for other in others))
            # The middle goes. Were an end cut, closing words would mark the shorter style.
            head = chance.randint(1, length - 1) if length > 1 else length
            rows.append(_bag(_cut(text, length, head), places))
            labels.append(label)
    weights = fit_linear(rows, labels, len(words), intercept=True)
    bars = np.array([_bars(texts, places, weights) for texts in kept_back])
    save_judge(folder, {"words": words}, {"weights": weights, "bars": bars})


def _bag(text: Tokens, places: Mapping[str, int]) -> Bag:
    return [places[word] for word in dict.fromkeys(text) if word in places]


def _cut(items: Sequence[Item], length: int, head: int) -> list[Item]:
    """Keep `length` items: the first `head`, and the rest from the end."""
    return [*items[:head], *items[len(items) - length + head :]]


def _margins(bags: Sequence[Bag], weights: NDArray[np.float32]) -> NDArray[np.float64]:
    """(texts, styles): each style's lead over the best of the others."""
    lengths = np.array([len(bag) for bag in bags])
    logits = np.zeros((len(bags), weights.shape[1]))
    words = [word for bag in bags for word in bag]
    np.add.at(logits, np.repeat(np.arange(len(bags)), lengths), weights[words])
    logits /= np.sqrt(np.maximum(lengths, 1))[:, None]
    logits += weights[-1]  # the intercept
    ranked = np.sort(logits, axis=1)
    return logits - np.where(logits == ranked[:, -1:], ranked[:, -2:-1], ranked[:, -1:])


def _bars(
    texts: Sequence[Tokens], places: Mapping[str, int], weights: NDArray[np.float32]
) -> NDArray[np.float64]:
    """(target styles, lengths): the margins to beat, for rewrites from these texts' style."""
    bars = np.zeros((weights.shape[1], len(_LENGTHS)))
    bags = [_bag(text, places) for text in texts]
    for column, length in enumerate(_LENGTHS):
        longer = [bag for bag in bags if len(bag) > length]
        if len(longer) < _FEWEST_BAR_POSTS:
            break
        mistaken = (_margins(longer, weights) > 0).mean(axis=0)
        for head in (length, length // 2, 0):  # cut the end, the middle, the start
            margins = _margins([_cut(bag, length, head) for bag in longer], weights)
            for target, share in enumerate(mistaken):
                bar = np.quantile(margins[:, target], 1 - share)
                bars[target, column] = max(bars[target, column], bar)
    return bars


AUTHORSHIP_RECIPE = (
    "judge:naive-bayes|ngrams:2|masked:names,mentions,hashtags,numbers|min-authors:3"
)
_FEWEST_AUTHORS = 3  # a word that fewer use is as good as a name
_PRIOR = 2000  # features' worth of everyone's wording, added to each author's own


def mask(tokens: Tokens, names: frozenset[str]) -> list[str]:
    """Replace names, places, mentions, hashtags and numbers with a mark for their kind."""
    return [_mark(token, names) for token in tokens]


def _mark(token: str, names: frozenset[str]) -> str:
    if token[0] in "@#" and len(token) > 1:
        return "<mention>" if token[0] == "@" else "<hashtag>"
    if token in names or token.removesuffix("'s") in names:
        return "<name>"
    # `<3` is an emoticon, and 666 or 233 in Chinese posts is lost with the dates and districts.
    return "<number>" if token.lstrip("$£€¥")[:1].isdigit() else token


class AuthorshipJudge:
    """Naive Bayes over each author's training posts in each style, smoothed towards everyone's."""

    def __init__(self, folder: Path) -> None:
        header, arrays = load_judge(folder)
        self.names = frozenset(header["names"])
        self._places = {feature: place for place, feature in enumerate(header["features"])}
        self._voices = {tuple(voice): place for place, voice in enumerate(header["voices"])}
        self._keys, self._gains, self._costs = arrays["keys"], arrays["gains"], arrays["costs"]

    def scores(self, text: Tokens, style: str, authors: Sequence[str]) -> NDArray[np.float64]:
        """For each author, the log of how much likelier they are than anyone to write this."""
        features = _authorship_features(mask(text, self.names))
        known = [self._places[feature] for feature in features if feature in self._places]
        voices = np.array([self._voices[style, author] for author in authors])
        keys = voices[:, None] * len(self._places) + np.array(sorted(known), dtype=np.int64)
        found = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        gains = np.where(self._keys[found] == keys, self._gains[found], 0)
        return gains.sum(axis=1) - len(known) * self._costs[voices]


def train_authorship_judge(folder: Path, posts: Sequence[Example], tokeniser: Tokeniser) -> None:
    pieces = sample_pieces([post.text for post in posts], tokeniser)
    names = learn_names((post.tokens for post in posts), pieces, tokeniser)
    voices: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    wording: dict[str, set[str]] = defaultdict(set)
    for post in posts:
        if post.user is not None:
            features = _authorship_features(mask(post.tokens, names))
            voices[post.style, post.user].update(features)
            wording[post.user].update(features)
    users = Counter(feature for features in wording.values() for feature in features)
    fewest = min(_FEWEST_AUTHORS, len(wording))
    shared = sorted(feature for feature, count in users.items() if count >= fewest)
    places = {feature: place for place, feature in enumerate(shared)}
    entries = [
        (voice, places[feature], count)
        for voice, counts in enumerate(voices.values())
        for feature, count in counts.items()
        if feature in places
    ]
    voice, feature, count = np.array(entries, dtype=np.int64).reshape(-1, 3).T
    style = np.unique([style for style, _ in voices], return_inverse=True)[1][voice]
    in_style = style * len(shared) + feature
    usual = np.bincount(in_style, count)[in_style] / np.bincount(style, count)[style]
    keys = voice * len(shared) + feature
    order = np.argsort(keys)
    arrays = {
        "keys": keys[order],
        "gains": np.log1p(count / (_PRIOR * usual))[order],
        "costs": np.log1p(np.bincount(voice, count, minlength=len(voices)) / _PRIOR),
    }
    save_judge(folder, {"names": sorted(names), "features": shared, "voices": list(voices)}, arrays)


def _authorship_features(tokens: Tokens) -> set[str]:
    pairs = pairwise(["<start>", *tokens, "<end>"])
    return {*tokens, *(f"{one} {other}" for one, other in pairs)}
