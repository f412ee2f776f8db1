"""A dictionary of word categories, and how its terms match tokens."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Weights = Mapping[str, float]  # category -> weight, which is 1 for plain membership


@dataclass(frozen=True)
class Dictionary:
    """Lower-case terms and their categories. A term may be a phrase, and may end in `*`.

    The longest phrase wins and uses up its words. Among terms of as many words, an exact one
    wins over a wildcard, and a longer wildcard over a shorter.
    """

    name: str
    categories: tuple[str, ...]
    terms: Mapping[str, Weights]
    notices: tuple[str, ...] = ()

    def matches(self, tokens: Sequence[str]) -> Iterator[tuple[str, Weights]]:
        """Yield each word or phrase of a post that the dictionary knows, with its categories."""
        words = [token.lower() for token in tokens]
        start = 0
        while start < len(words):
            longest = min(self._longest_phrases.get(words[start], 1), len(words) - start)
            for length in range(longest, 0, -1):
                text = " ".join(words[start : start + length])
                weights = self._look_up(text)
                if weights is not None:
                    yield text, weights
                    break
            start += length

    def count(self, posts: Iterable[Sequence[str]]) -> NDArray[np.float64]:
        """Each category's total over some tokenised posts, in the order of `categories`."""
        totals: dict[str, float] = dict.fromkeys(self.categories, 0.0)
        for tokens in posts:
            for _, weights in self.matches(tokens):
                for category, weight in weights.items():
                    totals[category] += weight
        return np.array(list(totals.values()))

    def _look_up(self, text: str) -> Weights | None:
        if text not in self._seen:
            # A wildcard covers the ending of the last word, never a further word.
            stems = (text[:end] + "*" for end in range(len(text), text.rfind(" ") + 1, -1))
            found = (self.terms[term] for term in (text, *stems) if term in self.terms)
            self._seen[text] = next(found, None)
        return self._seen[text]

    @cached_property
    def _seen(self) -> dict[str, Weights | None]:
        return {}

    @cached_property
    def _longest_phrases(self) -> dict[str, int]:
        """By first word, the most words that a term has."""
        phrases = sorted((term.split() for term in self.terms if " " in term), key=len)
        return {words[0]: len(words) for words in phrases}
