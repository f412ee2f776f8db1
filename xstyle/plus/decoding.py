"""How `persona+` chooses each next subword.

Decoding is constrained: a `Lexicon` allows only the post's own words in any case, words that recur
in the history, and common words. For speed, training normalises over a small part of the
vocabulary, so an unconstrained model would write "annaline" for "Anna".

Decoding is also speculative. A rewrite mostly copies, so the source's next subwords serve as a
draft, which one pass of the decoder verifies.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from random import Random
from typing import NamedTuple

import numpy as np
import regex
import torch
from numpy.typing import NDArray
from torch import Tensor

from xstyle.plus.history import History, Ids
from xstyle.training.generator import DEFAULT_STRENGTH

# Log-odds of copying, for each unit of strength below the default and above it.
_COPY_BONUS, _COPY_PENALTY = 16.0, 5.0
_MIN_SHARE = 0.12  # a less likely choice is never sampled
_TWO_WAY_SHARE = 0.7  # two subwords that hold this much together are the only real choices
_MIN_TO_REPLACE_NAME = 0.25  # the probability that another word needs to take a name's place

COMMON_SUBWORDS = 3000  # the first subwords, which every training softmax includes
_WORD_PIECE = regex.compile(r"([Ġ ]?)([A-Za-z0-9])")  # Ġ is BART's sign for a space
_EMOJI_PIECE = regex.compile("Ġ?(?:ðŁ|â[ĺĻļĽľĿŀ])")  # first bytes of U+1Fxxx and U+2600 to U+27BF
_ASCII_PIECE = regex.compile("[ -~ĠĊ]*")  # Ċ is a line break
_PUNCTUATION_BYTES = "âĢ"  # they open curly quotes, dashes and the ellipsis
_LONE_LETTER = regex.compile("Ġ(?![aAIw])[A-Za-z]")  # as in "we r here"; w is for "w/"


class Hypothesis:
    """A rewrite being decoded. `cursor` is the position in the source that it would copy next."""

    def __init__(self, source: Ids, history: History, seed: str) -> None:
        self.source, self.seed = source, seed
        self.history_tokens = list({token for post in history for token in post[1:-1]} - {*source})
        self.tokens: list[int] = []
        self.cursor, self.log_probability = 1, 0.0

    def draft(self, length: int) -> Ids:
        """The subwords that follow if the source is copied from here on."""
        return (self.source[self.cursor :] + self.source[-1:] * length)[:length]

    def append(self, token: int, uncased: Sequence[int]) -> None:
        """Add a subword, and move the cursor to where the source matches the latest ones."""
        self.tokens.append(token)
        latest = [uncased[each] for each in self.tokens[-3:]]
        if latest[-1] == uncased[self.draft(1)[0]]:
            self.cursor += 1
            return
        source = [uncased[each] for each in self.source]
        for size in range(len(latest), 0, -1):
            ends = range(max(size, self.cursor + 1 - 6 * (size - 1)), len(source))
            if found := [end for end in ends if source[end - size : end] == latest[-size:]]:
                if size > 1 or found[0] - self.cursor < 6:
                    self.cursor = min(found, key=lambda end: abs(end - self.cursor))
                return

    @property
    def is_too_long(self) -> bool:
        return len(self.tokens) > 2 * len(self.source) + 24


class SubwordTable:
    """What each of the backbone's subwords is: part of a word, its start, an emoji, and so on."""

    def __init__(self, pieces: Sequence[str], count: int) -> None:
        found = [*map(_WORD_PIECE.match, pieces), *[None] * (count - len(pieces))]
        numbers: dict[str, int] = {}
        # The same number for subwords that differ only in case.
        self.uncased = [numbers.setdefault(piece.lower(), len(numbers)) for piece in pieces]
        self.uncased += range(len(pieces), count)
        self.in_word = [bool(match) for match in found]
        self.opens = [bool(match and match[1]) for match in found]
        self.is_capital = [bool(match and match[1] and match[2].isupper()) for match in found]
        self.hashes = {number for number, piece in enumerate(pieces) if piece.endswith("#")}
        self.emoji = [number for number, piece in enumerate(pieces) if _EMOJI_PIECE.match(piece)]
        self.opens_punctuation = {
            n for n, piece in enumerate(pieces) if piece.endswith(_PUNCTUATION_BYTES)
        }
        self.is_rare_sign, is_letter = np.zeros((2, count), dtype=bool)
        for number, piece in enumerate(pieces):
            is_usual = _PUNCTUATION_BYTES in piece or _ASCII_PIECE.fullmatch(piece)
            self.is_rare_sign[number] = not is_usual
            is_letter[number] = bool(_LONE_LETTER.fullmatch(piece))
        is_common = np.array(self.opens) & (np.arange(count) < COMMON_SUBWORDS) & ~is_letter
        self.follows_hash = np.array(self.in_word) & ~np.array(self.opens)
        self.is_always_allowed = is_common | ~np.array(self.in_word)

    def words(self, text: Ids) -> Iterator[Ids]:
        word: list[int] = []
        for token in text:
            if word and (self.opens[token] or not self.in_word[token]):
                yield tuple(word)
                word = []
            word += [token] * self.in_word[token]


class Lexicon:
    """The subwords that may come next in one rewrite.

    `spellings` are the source's subwords, then those of its other forms, such as lower case.
    """

    def __init__(self, subwords: SubwordTable, spellings: Sequence[Ids], history: History) -> None:
        uses = Counter(word for post in history for word in set(subwords.words(post)))
        self._words = {word for text in spellings for word in subwords.words(text)}
        self._first_subwords = {word[0] for word in self._words}
        self._words.update(word for word, count in uses.items() if count > 1)
        self._next: dict[Ids, list[int]] = defaultdict(list)
        for word in self._words:
            for done, token in enumerate(word):
                self._next[word[:done]].append(token)
        self._after_hash = [b for a, b in pairwise(spellings[0]) if a in subwords.hashes]
        # Emoji and accented letters must come from the post or the history.
        self._is_unseen = subwords.is_rare_sign.copy()
        self._is_unseen[[token for text in (*spellings, *history) for token in text]] = False
        self.subwords, self._is_hashtag, self._is_in_punctuation = subwords, False, False
        self._word: Ids = ()

    def shortlist(self) -> NDArray[np.bool_]:
        """Every subword that could ever be allowed, and the common ones that training scores."""
        shortlist = self.subwords.is_always_allowed.copy()
        shortlist[:COMMON_SUBWORDS] = True
        shortlist[[*self._after_hash, *(token for word in self._words for token in word)]] = True
        return shortlist

    def allowed(self) -> NDArray[np.bool_]:
        """Whether each subword may come next. A hash sign needs a word, or several joined."""
        word, subwords = self._word, self.subwords
        is_whole = (
            not word
            or word in self._words
            or (len(word) == 1 and subwords.is_always_allowed[word[0]])
        )
        allowed = subwords.is_always_allowed & is_whole
        if is_whole:
            may_join = self._is_hashtag or not word
            allowed[[token for token in self._next[()] if may_join or subwords.opens[token]]] = True
        allowed[self._next[word]] = True
        if self._is_hashtag and not word:
            allowed &= subwords.follows_hash
            allowed[self._after_hash] = True
        return allowed if self._is_in_punctuation else allowed & ~self._is_unseen

    def replaces(self, drafted: int, token: int) -> bool:
        """Whether `token` opens a word that the post lacks, where a capitalised one is due."""
        subwords = self.subwords
        return (
            subwords.is_capital[drafted]
            and subwords.opens[token]
            and token not in self._first_subwords
        )

    def append(self, token: int) -> None:
        subwords = self.subwords
        self._is_in_punctuation = token in subwords.opens_punctuation
        if subwords.opens[token] or not subwords.in_word[token]:
            self._is_hashtag = token in subwords.hashes
        begun = self._word if token in self._next[self._word] else ()
        self._word = (*begun, token) if subwords.in_word[token] else ()


class Shortlist(NamedTuple):
    """The C subwords that a batch could use. Scoring all of BART's would be a third of the work."""

    tokens: Tensor  # (C,)
    vectors: Tensor  # (C, D)
    is_allowed: Tensor  # (B, C), so that a rewrite does not depend on its batch

    @classmethod
    def of(cls, lexicons: Iterable[Lexicon], table: Tensor) -> "Shortlist":
        is_allowed = torch.stack([torch.from_numpy(each.shortlist()) for each in lexicons]).to(
            table.device
        )
        tokens = is_allowed.any(dim=0).nonzero()[:, 0]
        return cls(tokens, table[tokens], is_allowed[:, tokens])


def verify_draft(
    hypothesis: Hypothesis,
    lexicon: Lexicon,
    probabilities: Tensor,
    *,
    end: int,
    strength: float = DEFAULT_STRENGTH,
    sample: int = 0,
) -> int:
    """Accept the draft as far as it is right, and add one subword more. Returns how many in all.

    `probabilities` (S, V) are the decoder's at each of the draft's S positions.
    """
    before, subwords = len(hypothesis.tokens), lexicon.subwords
    for drafted, step in zip(hypothesis.draft(len(probabilities)), probabilities, strict=True):
        allowed = step * torch.from_numpy(lexicon.allowed())
        token = choose_token(hypothesis, allowed, subwords.emoji, strength, sample)
        replaces_name = lexicon.replaces(drafted, token) and allowed[drafted]
        if replaces_name and allowed.max() < _MIN_TO_REPLACE_NAME:
            token = drafted  # the model could not find how to spell the name in lower case
        hypothesis.log_probability += float(step[token].log())
        hypothesis.append(token, subwords.uncased)
        lexicon.append(token)
        if token != drafted or token == end:
            break
    return len(hypothesis.tokens) - before


def choose_token(
    hypothesis: Hypothesis,
    probabilities: Tensor,
    emoji: list[int],
    strength: float = DEFAULT_STRENGTH,
    sample: int = 0,
) -> int:
    """The likeliest subword, once `strength` has changed the odds of copying the source's next.

    Greedy decoding would put an emoji that the author uses in six posts of ten into every post. So
    a choice between a subword from the history and one other is sampled instead. With a `sample`
    number above 0, which asks for an alternative rewrite, every close choice is sampled.
    """
    weights, caution = probabilities.numpy().copy(), DEFAULT_STRENGTH - strength
    bonus = caution * (_COPY_BONUS if caution > 0 else _COPY_PENALTY)
    weights[hypothesis.draft(1)[0]] *= torch.e**bonus
    best, total = int(weights.argmax()), weights.sum()
    if weights[best] > (1 - _MIN_SHARE) * total:
        return best
    uniform = Random(f"{hypothesis.seed}/{len(hypothesis.tokens)}").random()
    if sample:
        likely = (weights >= _MIN_SHARE * weights[best]).nonzero()[0].tolist()
        return _sample(likely, weights, uniform)
    from_history = hypothesis.history_tokens
    if not from_history:
        return best
    # Emoji spread their probability over many subwords, so they count as one choice.
    used_emoji = sorted({*emoji} & {*from_history})
    if used_emoji and weights[emoji].sum() > _MIN_SHARE * total:
        if (quantile := uniform * total / weights[emoji].sum()) < 1:
            return _sample(used_emoji, weights, quantile)
        weights[used_emoji] = 0
        best = int(weights.argmax())
    personal = from_history[int(weights[from_history].argmax())]
    weight, weights[from_history] = weights[personal], 0
    other = int(weights.argmax())
    both = weight + weights[other]
    if both < _TWO_WAY_SHARE * total or min(weight, weights[other]) < _MIN_SHARE * both:
        return best
    return personal if uniform * both < weight else other


def _sample(tokens: list[int], weights: np.ndarray, quantile: float) -> int:
    """One of the tokens in proportion to its weight, given a uniform number from 0 to 1."""
    return tokens[weights[tokens].cumsum().searchsorted(quantile * weights[tokens].sum() * 0.999)]
