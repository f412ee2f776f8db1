"""A corpus's words in a pretrained model's subwords, so that its tokeniser is needed only once."""

from collections.abc import Sequence
from itertools import chain, pairwise

from xstyle.corpus.vocabulary import UNKNOWN

Ids = Sequence[int]


class Spellings:
    """Each word of a vocabulary as subwords. The three marks keep their own numbers."""

    def __init__(self, by_word: Sequence[Ids]) -> None:
        self.by_word = [tuple(spelling) for spelling in by_word]
        self._words = {spelling: word for word, spelling in enumerate(self.by_word)}
        # A word's first subword holds the space before it, so it can be no other's second.
        self._openers = {spelling[0] for spelling in self.by_word}

    @classmethod
    def renumbered(cls, marks: Ids, words: Sequence[Ids]) -> tuple["Spellings", list[int]]:
        """Number the subwords in order of first use. Also gives each one's old number."""
        old = [*marks, *dict.fromkeys(chain.from_iterable(words))]
        new = {subword: number for number, subword in enumerate(old)}
        spelt = [[new[subword] for subword in word] for word in words]
        return cls([*([mark] for mark in range(len(marks))), *spelt]), old

    def count(self, words: int | None = None) -> int:
        """How many subwords it takes to spell the first `words`, or all."""
        return 1 + max(chain.from_iterable(self.by_word[:words]))

    def spell(self, words: Ids) -> list[int]:
        return [subword for word in words for subword in self.by_word[word]]

    def read(self, subwords: Ids, source: Ids = ()) -> list[int]:
        """Back to words. A misspelt one is the `source` word that starts alike, or else unknown."""
        starts = [n for n, subword in enumerate(subwords) if not n or subword in self._openers]
        alike = {self.by_word[word][0]: word for word in source}
        return [
            self._words.get(tuple(subwords[start:stop]), alike.get(subwords[start], UNKNOWN))
            for start, stop in pairwise([*starts, len(subwords)])
        ]
