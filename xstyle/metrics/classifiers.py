"""The classifiers that are trained on a corpus to judge style and authorship.

Each has a function that trains it into a folder, and a class that applies it from there with NumPy
alone. None shares code or weights with a system.
"""

import importlib.util
import json
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from xstyle.corpus.examples import Example, Tokens
from xstyle.text.surface import learn_names, sample_pieces
from xstyle.text.tokens import Tokeniser

if TYPE_CHECKING:
    from torch import nn

Arrays = Mapping[str, NDArray[Any]]
Weights = NDArray[np.float32]  # (features, styles)
States = NDArray[np.float32]
Item = TypeVar("Item")
Bag = list[int]  # a text's distinct known words, in the order that they first appear

FORMAT = 1

# fastText
_END = "</s>"  # fastText's own name for the end of a line
_FASTTEXT_WIDTH = 10  # the model is linear, so a few dimensions per style are all that it can use
_FASTTEXT_RATE = 0.1  # fastText's default
_FASTTEXT_UPDATES = 150_000  # posts read in all; on dev, many more only overfit

# The Transformer
_PAD, _UNKNOWN, _CLS, _FIRST_WORD = range(4)
_WIDTH, _LAYERS, _HEADS = 48, 2, 4  # the paper's is 256 wide (Sec. 5.1), and of unstated depth
_MAX_TOKENS = 128
_VOCABULARY = 10_000
_BATCH = 32
_RATE = 3e-3
_WORD_DROPOUT = 0.1

# The length-blind judge
LENGTH_BLIND_SIGNATURE = "judge:logistic|features:word-set|lengths:matched|bar:per-length"
_LENGTHS = (1, 2, 3, 4, 6, 8, 11, 15, 20, 26, 34, 45, 60)
_MOST_TRAINING_POSTS = 50_000  # per style
_MOST_HELD_OUT = 3000  # per style
_FEWEST_HELD_OUT = 10  # per length

# Authorship
AUTHORSHIP_SIGNATURE = (
    "judge:naive-bayes|ngrams:2|masked:names,mentions,hashtags,numbers|min-authors:3"
)
_FEWEST_AUTHORS = 3  # a word that fewer use is as good as a name
_PRIOR = 2000  # features' worth of everyone's wording, added to each author's own


def save_judge(folder: Path, header: Mapping[str, Any], arrays: Arrays) -> None:
    """Write a JSON header and plain arrays, so that loading runs no code."""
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


class StyleJudge:
    """The style classifier of both papers: fastText, here on words and word pairs.

    A trained fastText model is linear, so it is kept as one weight per feature and style.
    """

    def __init__(self, folder: Path) -> None:
        header, arrays = load_judge(folder)
        self.signature: str = header["recipe"]
        self._index = {feature: place for place, feature in enumerate(header["features"])}
        self._weights = arrays["weights"]

    def logits(self, texts: Sequence[Tokens]) -> NDArray[np.float64]:
        """(texts, styles): the mean weight of each text's known features."""
        rows = (
            [self._index[feature] for feature in _features(text) if feature in self._index]
            for text in texts
        )
        return np.array([self._weights[row].mean(axis=0) for row in rows], dtype=np.float64)


def has_fasttext() -> bool:
    return importlib.util.find_spec("fasttext") is not None


def train_style_judge(
    folder: Path, posts: Sequence[Example], styles: Sequence[str], use_fasttext: bool
) -> None:
    posts = _balanced(posts)
    random.Random(0).shuffle(posts)  # fastText reads its file in order
    index = {_END: 0}
    rows = [
        [index.setdefault(feature, len(index)) for feature in _features(post.tokens)]
        for post in posts
    ]
    labels = [styles.index(post.style) for post in posts]
    if use_fasttext:
        weights, signature = _train_fasttext(rows, labels, len(index))
    else:  # fastText has no wheel for this machine
        weights = _fit_linear(rows, labels, len(index))
        signature = "judge:logistic-fallback|ngrams:2"
    save_judge(folder, {"recipe": signature, "features": list(index)}, {"weights": weights})


def _balanced(posts: Sequence[Example]) -> list[Example]:
    """Repeat the posts of any style that has at most half as many as the largest."""
    sizes = Counter(post.style for post in posts)
    largest = max(sizes.values())
    return [post for post in posts for _ in range(largest // sizes[post.style])]


def _features(tokens: Tokens) -> list[str]:
    words = [*tokens, _END]
    return words + [f"{one} {other}" for one, other in pairwise(words)]


def _train_fasttext(rows: list[list[int]], labels: list[int], size: int) -> tuple[Weights, str]:
    """Give fastText every feature as a word of its own, with a starting vector.

    On one thread, the only way that it is reproducible, fastText initialises a tenth of its
    input matrix and leaves the rest as memory held it. Hashed word pairs would live there.
    """
    import fasttext

    # Its default of five, or more for a small corpus: five epochs of 800 posts teach nothing.
    epochs = min(2000, max(5, _FASTTEXT_UPDATES // len(rows)))
    names = [_END, *map(str, range(1, size))]
    vectors = np.random.default_rng(0).uniform(-1, 1, (4096, _FASTTEXT_WIDTH)) / 50
    starts = [" ".join(f"{value:.4f}" for value in vector) for vector in vectors]
    with tempfile.TemporaryDirectory() as scratch:
        text, start = Path(scratch, "train.txt"), Path(scratch, "start.vec")
        with text.open("w", encoding="utf-8", newline="\n") as file:
            for row, label in zip(rows, labels, strict=True):
                file.write(f"__label__{label} {' '.join([names[at] for at in row if at])}\n")
        with start.open("w", encoding="utf-8", newline="\n") as file:
            file.write(f"{size} {_FASTTEXT_WIDTH}\n")
            file.writelines(f"{name} {starts[at % len(starts)]}\n" for at, name in enumerate(names))
        model = fasttext.train_supervised(
            input=str(text),
            pretrainedVectors=str(start),
            dim=_FASTTEXT_WIDTH,
            epoch=epochs,
            lr=_FASTTEXT_RATE,
            bucket=0,
            thread=1,
            verbose=0,
        )
    inputs = model.get_input_matrix()[[model.get_word_id(name) for name in names]]
    order = [model.get_label_id(f"__label__{label}") for label in sorted(set(labels))]
    signature = f"judge:fasttext|ngrams:2|dim:{_FASTTEXT_WIDTH}|epochs:{epochs}|lr:{_FASTTEXT_RATE}"
    return inputs @ model.get_output_matrix()[order].T, signature


def _fit_linear(
    rows: Sequence[Sequence[int]], labels: Sequence[int], size: int, *, intercept: bool = False
) -> NDArray[np.float32]:
    """Logistic regression on bags of feature ids, each scaled by the root of its length.

    The weights have shape (features, classes). An intercept is a further, last row.
    """
    from scipy.sparse import csr_matrix
    from sklearn.linear_model import LogisticRegression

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


class TransformerJudge:
    """The persona paper's style classifier (Sec. 5.1): an encoder with a leading <cls> token.

    It is applied with NumPy, because importing torch would double the time of `xstyle score`.
    """

    def __init__(self, folder: Path) -> None:
        header, self._weights = load_judge(folder)
        self.signature: str = header["recipe"]
        self._index = _word_ids(header["words"])

    def logits(self, texts: Sequence[Tokens]) -> NDArray[np.float64]:
        """(texts, styles)."""
        order = np.argsort([len(text) for text in texts], kind="stable")
        found = [
            self._classify(_padded_ids([texts[at] for at in batch], self._index))
            for batch in np.split(order, range(_BATCH, len(order), _BATCH))
        ]
        return np.concatenate(found, dtype=np.float64)[np.argsort(order)]

    def _classify(self, ids: NDArray[np.int64]) -> States:
        states = self._weights["words.weight"][ids] + self._weights["positions"][: ids.shape[1]]
        for layer in (f"layers.{number}." for number in range(_LAYERS)):
            states += self._attend(self._norm(states, f"{layer}norm1."), ids == _PAD, layer)
            hidden = self._linear(self._norm(states, f"{layer}norm2."), f"{layer}linear1.")
            states += self._linear(np.maximum(hidden, 0), f"{layer}linear2.")
        return self._linear(self._norm(states[:, 0], "head.0."), "head.1.")

    def _attend(self, states: States, is_padding: NDArray[np.bool_], layer: str) -> States:
        projected = self._linear(states, f"{layer}self_attn.in_proj_")  # (B, T, 3 D)
        heads = projected.reshape(*states.shape[:2], 3, _HEADS, -1).transpose(2, 0, 3, 1, 4)
        queries, keys, values = np.ascontiguousarray(heads)  # each (B, H, T, D / H)
        scores = queries @ keys.swapaxes(-1, -2) / (_WIDTH / _HEADS) ** 0.5  # (B, H, T, T)
        scores = np.where(is_padding[:, None, None], -np.inf, scores)
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed = weights @ values / weights.sum(axis=-1, keepdims=True)
        joined = mixed.swapaxes(1, 2).reshape(states.shape)
        return self._linear(joined, f"{layer}self_attn.out_proj.")

    def _linear(self, states: States, name: str) -> States:
        return states @ self._weights[f"{name}weight"].T + self._weights[f"{name}bias"]

    def _norm(self, states: States, name: str) -> States:
        centred = states - states.mean(axis=-1, keepdims=True)
        scaled = centred / np.sqrt(np.square(centred).mean(axis=-1, keepdims=True) + 1e-5)
        return scaled * self._weights[f"{name}weight"] + self._weights[f"{name}bias"]


def train_transformer_judge(
    folder: Path, posts: Sequence[Example], styles: Sequence[str], steps: int
) -> None:
    import torch

    counts = Counter(token for post in posts for token in post.tokens)
    words = [word for word, count in counts.most_common(_VOCABULARY) if count > 1]
    index = _word_ids(words)
    by_style = [[post.tokens for post in posts if post.style == style] for style in styles]
    rng = random.Random(0)
    each = max(1, _BATCH // len(styles))
    with _repeatable(), torch.enable_grad():
        model = _network(len(words), len(styles))
        optimiser = torch.optim.Adam(model.parameters(), lr=_RATE, fused=True)
        for step in range(steps):
            warm_up, decay = 10 * (step + 1) / steps, (1 - step / steps) / 0.9
            optimiser.param_groups[0]["lr"] = _RATE * min(warm_up, decay, 1)
            optimiser.zero_grad()
            for label, texts in enumerate(by_style):  # apart, as styles differ in length
                ids = torch.from_numpy(_padded_ids(rng.choices(texts, k=each), index))
                dropped = (torch.rand(ids.shape) < _WORD_DROPOUT) & (ids >= _FIRST_WORD)
                logits = model(ids.masked_fill(dropped, _UNKNOWN))
                (-logits.log_softmax(dim=1)[:, label].mean()).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
    signature = f"judge:transformer|layers:{_LAYERS}|width:{_WIDTH}|steps:{steps}"
    weights = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    save_judge(folder, {"recipe": signature, "words": words}, weights)


def _network(words: int, styles: int) -> "nn.Module":
    """The Transformer's parameters, under the names that `TransformerJudge` reads."""
    import torch
    from torch import nn

    class Classifier(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.words = nn.Embedding(_FIRST_WORD + words, _WIDTH)
            self.positions = nn.Parameter(0.02 * torch.randn(_MAX_TOKENS, _WIDTH))
            nn.init.normal_(self.words.weight, std=0.02)
            self.layers = nn.ModuleList(
                nn.TransformerEncoderLayer(
                    _WIDTH, _HEADS, 2 * _WIDTH, dropout=0.0, batch_first=True, norm_first=True
                )
                for _ in range(_LAYERS)
            )
            self.head = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, styles))

        def forward(self, ids: torch.Tensor) -> torch.Tensor:
            states = self.words(ids) + self.positions[: ids.shape[1]]  # (B, T, D)
            for layer in self.layers:
                states = layer(states, src_key_padding_mask=ids == _PAD)
            return self.head(states[:, 0])  # (B, styles)

    return Classifier()


@contextmanager
def _repeatable() -> Iterator[None]:
    """One thread and one seed, leaving the caller's threads and random state as they were."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield
    finally:
        torch.set_num_threads(threads)


def _word_ids(words: Sequence[str]) -> dict[str, int]:
    return {word: place for place, word in enumerate(words, _FIRST_WORD)}


def _padded_ids(texts: Sequence[Tokens], index: Mapping[str, int]) -> NDArray[np.int64]:
    rows = [[_CLS, *(index.get(word, _UNKNOWN) for word in text)][:_MAX_TOKENS] for text in texts]
    width = max(map(len, rows))
    return np.array([row + [_PAD] * (width - len(row)) for row in rows], dtype=np.int64)


class LengthBlindJudge:
    """A style classifier that neither cutting nor repeating a post can fool.

    It reads the set of a text's words, so repeating changes nothing. It learns from posts cut to
    the same lengths in every style, so length tells it nothing. But a cut post offers less
    evidence, and a guess is right half the time. So an output must exceed a threshold, set for
    each length such that cut posts exceed it no more often than whole posts are misclassified.

    A short output therefore needs clear evidence, and real short posts often fail too.
    """

    def __init__(self, folder: Path) -> None:
        header, arrays = load_judge(folder)
        self._index = {word: place for place, word in enumerate(header["words"])}
        self._weights = arrays["weights"]
        self._thresholds = arrays["bars"]  # (source style, target style, lengths)

    def margins(
        self, texts: Sequence[Tokens], sources: Sequence[int], targets: Sequence[int]
    ) -> NDArray[np.float64]:
        """In log-odds, how far each rewrite from a source style exceeds its threshold."""
        bags = [_bag(text, self._index) for text in texts]
        thresholds = [
            np.interp(len(bag), _LENGTHS, self._thresholds[source, target])
            for bag, source, target in zip(bags, sources, targets, strict=True)
        ]
        raw = _margins(bags, self._weights)[np.arange(len(bags)), targets]
        return np.where([bool(bag) for bag in bags], raw - thresholds, -np.inf)


def train_length_blind_judge(folder: Path, posts: Sequence[Example], styles: Sequence[str]) -> None:
    rng = random.Random(0)
    training, held_out = [], []
    for style in styles:
        texts = [post.tokens for post in posts if post.style == style]
        rng.shuffle(texts)
        count = min(_MOST_HELD_OUT, len(texts) // 4)
        held_out.append(texts[:count])
        training.append(texts[count : count + _MOST_TRAINING_POSTS])
    words = sorted({word for texts in training for text in texts for word in text})
    index = {word: place for place, word in enumerate(words)}
    rows, labels = [], []
    for label, texts in enumerate(training):
        others = training[:label] + training[label + 1 :]
        for text in texts:
            # The shortest of one post from each style: the same distribution for every label.
            length = min(len(text), *(len(rng.choice(other)) for other in others))
            # The middle goes. Were an end cut, closing words would mark the shorter style.
            head = rng.randint(1, length - 1) if length > 1 else length
            rows.append(_bag(_cut(text, length, head), index))
            labels.append(label)
    weights = _fit_linear(rows, labels, len(words), intercept=True)
    thresholds = np.array([_thresholds(texts, index, weights) for texts in held_out])
    save_judge(folder, {"words": words}, {"weights": weights, "bars": thresholds})


def _bag(text: Tokens, index: Mapping[str, int]) -> Bag:
    return [index[word] for word in dict.fromkeys(text) if word in index]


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


def _thresholds(
    texts: Sequence[Tokens], index: Mapping[str, int], weights: NDArray[np.float32]
) -> NDArray[np.float64]:
    """(target styles, lengths): the margins to beat, for rewrites from these texts' style."""
    thresholds = np.zeros((weights.shape[1], len(_LENGTHS)))
    bags = [_bag(text, index) for text in texts]
    for column, length in enumerate(_LENGTHS):
        longer = [bag for bag in bags if len(bag) > length]
        if len(longer) < _FEWEST_HELD_OUT:
            break
        mistaken = (_margins(longer, weights) > 0).mean(axis=0)
        for head in (length, length // 2, 0):  # cut the end, the middle, the start
            margins = _margins([_cut(bag, length, head) for bag in longer], weights)
            for target, share in enumerate(mistaken):
                threshold = np.quantile(margins[:, target], 1 - share)
                thresholds[target, column] = max(thresholds[target, column], threshold)
    return thresholds


class AuthorshipJudge:
    """Naive Bayes over each author's training posts in each style, smoothed towards everyone's.

    It sees masked text, so that naming an author's town or friends cannot pass for their style.
    """

    def __init__(self, folder: Path) -> None:
        header, arrays = load_judge(folder)
        self.names = frozenset(header["names"])
        self._index = {feature: place for place, feature in enumerate(header["features"])}
        self._voices = {tuple(voice): place for place, voice in enumerate(header["voices"])}
        self._keys, self._gains, self._costs = arrays["keys"], arrays["gains"], arrays["costs"]

    def scores(self, text: Tokens, style: str, authors: Sequence[str]) -> NDArray[np.float64]:
        """For each author, the log of how much likelier they are than anyone to write this."""
        features = _authorship_features(mask(text, self.names))
        known = [self._index[feature] for feature in features if feature in self._index]
        voices = np.array([self._voices[style, author] for author in authors])
        keys = voices[:, None] * len(self._index) + np.array(sorted(known), dtype=np.int64)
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
    index = {feature: place for place, feature in enumerate(shared)}
    entries = [
        (voice, index[feature], count)
        for voice, counts in enumerate(voices.values())
        for feature, count in counts.items()
        if feature in index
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


def mask(tokens: Tokens, names: frozenset[str]) -> list[str]:
    """Replace names, places, mentions, hashtags and numbers with a mark for their kind.

    Names are found by their capitals, or by jieba's tags in Chinese, so a lower-cased corpus has
    none. Topic words stay, and can still reveal an author.
    """
    return [_mask_token(token, names) for token in tokens]


def _mask_token(token: str, names: frozenset[str]) -> str:
    if token[0] in "@#" and len(token) > 1:
        return "<mention>" if token[0] == "@" else "<hashtag>"
    if token in names or token.removesuffix("'s") in names:
        return "<name>"
    # `<3` is an emoticon, and 666 or 233 in Chinese posts is lost with the dates and districts.
    return "<number>" if token.lstrip("$£€¥")[:1].isdigit() else token


def _authorship_features(tokens: Tokens) -> set[str]:
    pairs = pairwise(["<start>", *tokens, "<end>"])
    return {*tokens, *(f"{one} {other}" for one, other in pairs)}
