"""A Kneser-Ney model as a judge of fluency: written as ARPA, scored by KenLM."""

import importlib.util
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from xstyle.corpus.examples import Tokens
from xstyle.metrics import kneser_ney
from xstyle.metrics.intervals import Floats, Measure
from xstyle.metrics.kneser_ney import MARKS, START, Integers, NgramModel, Order
from xstyle.metrics.storage import load_judge, save_judge


def has_kenlm() -> bool:
    return importlib.util.find_spec("kenlm") is not None


class LanguageModel:
    """KenLM takes many seconds to read millions of n-grams, so it is given only those that the
    text in hand can reach. The scores are those of the whole model."""

    def __init__(self, model: NgramModel, use_kenlm: bool | None = None) -> None:
        self.model = model
        self.use_kenlm = has_kenlm() if use_kenlm is None else use_kenlm
        self._numbers = kneser_ney.number_words(model.words)
        self._spellings = [*MARKS, *map(_spelling, model.words)]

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
    def recipe(self) -> str:
        scorer = "kenlm" if self.use_kenlm else "numpy-fallback"
        return f"lm:modified-kneser-ney|order:{len(self.model.orders)}|scorer:{scorer}"

    @property
    def notice(self) -> str | None:
        """Say so where the text gave no estimate of an order's discounts."""
        found = enumerate(self.model.discounts, 1)
        orders = [str(order) for order, some in found if some == kneser_ney.FALLBACK_DISCOUNTS]
        if not orders:
            return None
        return (
            f"the {len(self.model.orders)}-gram model uses fallback discounts for order "
            f"{', '.join(orders)}: the training text is small or has few rare words"
        )

    def log_probabilities(self, texts: Sequence[Tokens]) -> Floats:
        """Each text's log10 probability, its end mark included."""
        stream = kneser_ney.word_stream(texts, self._numbers)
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
        needed[0] = np.union1d(needed[0], np.arange(len(MARKS)))
        config = kenlm.Config()
        config.show_progress = False
        config.arpa_complain = kenlm.ARPALoadComplain.NONE
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "needed.arpa")
            self.write_arpa(path, needed)
            scorer = kenlm.Model(str(path), config)
        sentences = np.split(stream, np.flatnonzero(stream == START)[1:])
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
        is_start = stream == START
        return np.add.reduceat(np.where(is_start, 0, logs), np.flatnonzero(is_start))


def perplexity(model: LanguageModel, texts: Sequence[Tokens]) -> tuple[Measure, Measure]:
    """Sentence ends are always scored. The first measure counts them; the second does not."""
    logs = model.log_probabilities(texts)
    lengths = np.array([len(text) for text in texts])
    return (
        Measure(np.stack([logs, lengths + 1], axis=1), f"{model.recipe}|ends:counted", per_token),
        Measure(np.stack([logs, lengths], axis=1), f"{model.recipe}|ends:uncounted", per_token),
    )


def per_token(sums: Floats) -> Floats:
    return 10 ** (-sums[:, 0] / sums[:, 1])


def _spelling(word: str) -> str:
    """Escape what an ARPA reader would take for a mark or the end of a word."""
    if word.isprintable() and word.lower() not in MARKS and not word.startswith("\\"):
        return word
    return "\\" + word.encode("utf-8", "surrogatepass").hex()
