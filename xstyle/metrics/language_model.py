"""The n-gram model that judges fluency: interpolated modified Kneser-Ney (Chen and Goodman 1998).

It is estimated as KenLM's `lmplz` does, and scored by KenLM where that is installed. An n-gram is
one integer, its key: the index of its first n-1 words among the sorted keys of the order below,
times the vocabulary size, plus its last word. So counting is sorting.
"""

import importlib.util
import tempfile
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xstyle.corpus.examples import Tokens
from xstyle.metrics.classifiers import load_judge, save_judge

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_UNKNOWN, _START, _END = range(3)
_MARKS = ("<unk>", "<s>", "</s>")
FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)  # those of `lmplz --discount_fallback`
_NEVER = -99.0  # ARPA's log-probability of <s>


class Order(NamedTuple):
    """The n-grams of one length, sorted by key. Logarithms are to base 10."""

    keys: Integers
    log_probabilities: NDArray[np.float32]
    log_backoffs: NDArray[np.float32]


class NgramModel(NamedTuple):
    words: list[str]  # numbered from len(_MARKS), so a post may hold `<s>` as a word
    orders: list[Order]
    discounts: list[tuple[float, ...]]  # per order: D1, D2, D3+


class _Counts(NamedTuple):
    keys: Integers
    counts: Integers
    suffixes: Integers  # the place of the last n-1 words in the order below
    opens_sentence: NDArray[np.bool_]


class LanguageModel:
    """Scores texts under an estimated model.

    KenLM takes many seconds to read millions of n-grams, so it is given only those that occur in
    the texts. The scores are those of the whole model.
    """

    def __init__(self, model: NgramModel, use_kenlm: bool | None = None) -> None:
        self.model = model
        self.use_kenlm = has_kenlm() if use_kenlm is None else use_kenlm
        self._numbers = _word_ids(model.words)
        self._spellings = [*_MARKS, *map(_spelling, model.words)]

    @classmethod
    def load(cls, folder: Path) -> "LanguageModel":
        header, arrays = load_judge(folder)
        discounts = [tuple(found) for found in header["discounts"]]
        orders = [
            Order(*(arrays[f"{field}{below}"] for field in Order._fields))
            for below in range(len(discounts))
        ]
        return cls(NgramModel(header["words"], orders, discounts))

    def save(self, folder: Path) -> None:
        arrays = {
            f"{field}{below}": array
            for below, order in enumerate(self.model.orders)
            for field, array in order._asdict().items()
        }
        save_judge(folder, {"words": self.model.words, "discounts": self.model.discounts}, arrays)

    @property
    def signature(self) -> str:
        scorer = "kenlm" if self.use_kenlm else "numpy-fallback"
        return f"lm:modified-kneser-ney|order:{len(self.model.orders)}|scorer:{scorer}"

    @property
    def notice(self) -> str | None:
        """Say so where the text gave no estimate of an order's discounts."""
        found = enumerate(self.model.discounts, 1)
        orders = [str(order) for order, some in found if some == FALLBACK_DISCOUNTS]
        if not orders:
            return None
        return (
            f"the {len(self.model.orders)}-gram model uses fallback discounts for order "
            f"{', '.join(orders)}: the training text is small or has few rare words"
        )

    def log_probabilities(self, texts: Sequence[Tokens]) -> Floats:
        """Each text's log10 probability, its end mark included."""
        stream = _word_stream(texts, self._numbers)
        places = self._look_up(stream)
        return self._by_kenlm(stream, places) if self.use_kenlm else self._by_numpy(stream, places)

    def write_arpa(self, path: Path, kept: list[Integers]) -> None:
        """Write the n-grams at each order's sorted places, which must include their contexts."""
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.write("\\data\\\n")
            file.writelines(f"ngram {n}={len(places)}\n" for n, places in enumerate(kept, 1))
            names: list[str] = []
            for n, (order, places) in enumerate(zip(self.model.orders, kept, strict=True), 1):
                contexts, words = np.divmod(order.keys[places], len(self._spellings))
                last = [self._spellings[word] for word in words.tolist()]
                if n > 1:
                    before = np.searchsorted(kept[n - 2], contexts).tolist()
                    last = [f"{names[at]} {word}" for at, word in zip(before, last, strict=True)]
                names = last
                line = "{:.8g}\t{}\t{:.8g}\n" if n < len(kept) else "{:.8g}\t{}\n"
                logs, backoffs = order.log_probabilities[places], order.log_backoffs[places]
                file.write(f"\n\\{n}-grams:\n")
                file.writelines(map(line.format, logs.tolist(), names, backoffs.tolist()))
            file.write("\n\\end\\\n")

    def _look_up(self, stream: Integers) -> list[Integers]:
        """Per order, the place of the n-gram that ends at each position, or -1 if unseen."""
        places = [stream]
        for order in self.model.orders[1:]:
            keys = np.append(-1, places[-1][:-1]) * len(self._spellings) + stream
            found = np.searchsorted(order.keys, keys)
            seen = found < len(order.keys)
            seen[seen] = order.keys[found[seen]] == keys[seen]
            places.append(np.where(seen, found, -1))
        return places

    def _by_kenlm(self, stream: Integers, places: list[Integers]) -> Floats:
        import kenlm

        needed = [np.unique(found[found >= 0]) for found in places]
        needed[0] = np.union1d(needed[0], np.arange(len(_MARKS)))
        config = kenlm.Config()
        config.show_progress = False
        config.arpa_complain = kenlm.ARPALoadComplain.NONE
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "needed.arpa")
            self.write_arpa(path, needed)
            scorer = kenlm.Model(str(path), config)
        sentences = np.split(stream, np.flatnonzero(stream == _START)[1:])
        lines = (" ".join(self._spellings[word] for word in s[1:-1].tolist()) for s in sentences)
        return np.array([scorer.score(line) for line in lines])

    def _by_numpy(self, stream: Integers, places: list[Integers]) -> Floats:
        """ARPA's rule: the longest n-gram seen, times the back-offs of any longer contexts."""
        orders = self.model.orders
        logs = orders[0].log_probabilities[stream].astype(np.float64)
        for below, order, contexts, found in zip(
            orders, orders[1:], places, places[1:], strict=False
        ):
            context = np.append(-1, contexts[:-1])
            logs[context >= 0] += below.log_backoffs[context[context >= 0]]
            logs[found >= 0] = order.log_probabilities[found[found >= 0]]
        is_start = stream == _START
        return np.add.reduceat(np.where(is_start, 0, logs), np.flatnonzero(is_start))


def estimate(sentences: Sequence[Sequence[str]], order: int) -> NgramModel:
    """Estimate a model of n-grams up to `order` from tokenised sentences."""
    words = list(dict.fromkeys(chain.from_iterable(sentences)))
    size = len(_MARKS) + len(words)
    tables = _count(_word_stream(sentences, _word_ids(words)), size, order)
    orders: list[Order] = []
    discounts = []
    lower = np.array([1 / (size - 1)])  # below the unigrams, all words but <s> are equally likely
    for length, table in enumerate(tables, 1):
        counts = table.counts
        if length < order:
            # Kneser-Ney's idea: a shorter n-gram counts the different words seen before it.
            before = np.bincount(tables[length].suffixes, minlength=len(counts))
            counts = np.where(table.opens_sentence, counts, before)
        discounts.append(_discounts(counts))
        taken = np.array([0, *discounts[-1]])[np.minimum(counts, 3)]
        contexts = table.keys // size
        totals = np.bincount(contexts, counts, minlength=len(lower))
        freed = np.bincount(contexts, taken, minlength=len(lower))
        backoffs = np.divide(freed, totals, out=np.ones(len(lower)), where=totals > 0)
        lower = (counts - taken) / totals[contexts] + backoffs[contexts] * lower[table.suffixes]
        if orders:
            orders[-1].log_backoffs[:] = np.log10(backoffs)
        logs = np.log10(lower).astype(np.float32)
        orders.append(Order(table.keys, logs, np.zeros_like(logs)))
    orders[0].log_probabilities[_START] = _NEVER
    return NgramModel(words, orders, discounts)


def has_kenlm() -> bool:
    return importlib.util.find_spec("kenlm") is not None


def _count(stream: Integers, size: int, order: int) -> list[_Counts]:
    unigrams = np.bincount(stream[stream != _START], minlength=size)
    every = np.arange(size)
    tables = [_Counts(every, unigrams, np.zeros_like(every), every == _START)]
    places = stream  # of the n-gram that ends at each position, or -1 where there is none
    for _ in range(1, order):
        ends = np.flatnonzero((stream[1:] != _START) & (places[:-1] >= 0)) + 1
        keys, found, counts = np.unique(
            places[ends - 1] * size + stream[ends], return_inverse=True, return_counts=True
        )
        suffixes = np.empty_like(keys)
        suffixes[found] = places[ends]
        tables.append(_Counts(keys, counts, suffixes, tables[-1].opens_sentence[keys // size]))
        places = np.full_like(stream, -1)
        places[ends] = found
    return tables


def _discounts(counts: Integers) -> tuple[float, ...]:
    """Chen and Goodman's estimates, from how many n-grams have a count of 1, 2, 3 and 4."""
    having = np.bincount(np.minimum(counts, 5), minlength=6)
    if not having[1:4].all():
        return FALLBACK_DISCOUNTS
    scale = having[1] / (having[1] + 2 * having[2])
    found = tuple(float(k - (k + 1) * scale * having[k + 1] / having[k]) for k in (1, 2, 3))
    return found if min(found) > 0 else FALLBACK_DISCOUNTS


def _word_ids(words: Iterable[str]) -> dict[str, int]:
    return {word: place for place, word in enumerate(words, len(_MARKS))}


def _word_stream(sentences: Iterable[Sequence[str]], numbers: dict[str, int]) -> Integers:
    """All sentences in one array, each between its start and end marks."""
    marked = ([_START, *[numbers.get(word, _UNKNOWN) for word in text], _END] for text in sentences)
    return np.fromiter(chain.from_iterable(marked), dtype=np.int64)


def _spelling(word: str) -> str:
    """Escape what an ARPA reader would take for a mark or the end of a word."""
    if word.isprintable() and word.lower() not in _MARKS and not word.startswith("\\"):
        return word
    return "\\" + word.encode("utf-8", "surrogatepass").hex()
