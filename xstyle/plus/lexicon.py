"""The words that `persona+` may write: the post's, those that recur in its history, common ones.

Training compares each subword with few rivals, for speed. Among all of them the model would write
"annaline" for "Anna".
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import regex
from numpy.typing import NDArray

from xstyle.plus.history import History, Ids

COMMON = 3000  # the first subwords, which every training softmax includes
_WORD_PIECE = regex.compile(r"([Ġ ]?)([A-Za-z0-9])")  # Ġ is BART's sign for a space
_EMOJI_PIECE = regex.compile("Ġ?(?:ðŁ|â[ĺĻļĽľĿŀ])")  # first bytes of U+1Fxxx and U+2600 to U+27BF
_ASCII_PIECE = regex.compile("[ -~ĠĊ]*")  # Ċ is a line break
_PUNCTUATION_BYTES = "âĢ"  # they open curly quotes, dashes and the ellipsis
_LONE_LETTER = regex.compile("Ġ(?![aAIw])[A-Za-z]")  # as in "we r here"; w is for "w/"


class Pieces:
    """Which of a backbone's subwords belong to words, and which of those open one."""

    def __init__(self, pieces: Sequence[str], count: int) -> None:
        found = [*map(_WORD_PIECE.match, pieces), *[None] * (count - len(pieces))]
        self.in_word = [bool(match) for match in found]
        self.opens = [bool(match and match[1]) for match in found]
        self.is_capital = [bool(match and match[1] and match[2].isupper()) for match in found]
        self.hashes = {number for number, piece in enumerate(pieces) if piece.endswith("#")}
        self.emoji = [number for number, piece in enumerate(pieces) if _EMOJI_PIECE.match(piece)]
        self.opens_mark = {
            n for n, piece in enumerate(pieces) if piece.endswith(_PUNCTUATION_BYTES)
        }
        self.is_rare_sign, is_letter = np.zeros((2, count), dtype=bool)
        for number, piece in enumerate(pieces):
            is_usual = _PUNCTUATION_BYTES in piece or _ASCII_PIECE.fullmatch(piece)
            self.is_rare_sign[number] = not is_usual
            is_letter[number] = bool(_LONE_LETTER.fullmatch(piece))
        is_common = np.array(self.opens) & (np.arange(count) < COMMON) & ~is_letter
        self.follows_hash = np.array(self.in_word) & ~np.array(self.opens)
        self.is_free = is_common | ~np.array(self.in_word)

    def words(self, text: Ids) -> Iterator[Ids]:
        word: list[int] = []
        for token in text:
            if word and (self.opens[token] or not self.in_word[token]):
                yield tuple(word)
                word = []
            word += [token] * self.in_word[token]


class Lexicon:
    """Follows one rewrite as it is written. `spellings` are its source, then other forms of it."""

    def __init__(self, pieces: Pieces, spellings: Sequence[Ids], history: History) -> None:
        uses = Counter(word for post in history for word in set(pieces.words(post)))
        self._words = {word for text in spellings for word in pieces.words(text)}
        self._own = {word[0] for word in self._words}
        self._words.update(word for word, count in uses.items() if count > 1)
        self._next: dict[Ids, list[int]] = defaultdict(list)
        for word in self._words:
            for done, token in enumerate(word):
                self._next[word[:done]].append(token)
        self._after_hash = [b for a, b in pairwise(spellings[0]) if a in pieces.hashes]
        # Emoji and accented letters must come from the post or the history.
        self._is_foreign = pieces.is_rare_sign.copy()
        self._is_foreign[[token for text in (*spellings, *history) for token in text]] = False
        self._pieces, self._is_hashtag, self._is_in_mark = pieces, False, False
        self._word: Ids = ()

    def menu(self) -> NDArray[np.bool_]:
        """Every subword that could be allowed at some point, and those that training compares."""
        menu = self._pieces.is_free.copy()
        menu[:COMMON] = True
        menu[[*self._after_hash, *(token for word in self._words for token in word)]] = True
        return menu

    def allowed(self) -> NDArray[np.bool_]:
        """Whether each subword may come next. A hash sign needs a word, or several joined."""
        word, pieces = self._word, self._pieces
        is_whole = not word or word in self._words or (len(word) == 1 and pieces.is_free[word[0]])
        allowed = pieces.is_free & is_whole
        if is_whole:
            may_join = self._is_hashtag or not word
            allowed[[token for token in self._next[()] if may_join or pieces.opens[token]]] = True
        allowed[self._next[word]] = True
        if self._is_hashtag and not word:
            allowed &= pieces.follows_hash
            allowed[self._after_hash] = True
        return allowed if self._is_in_mark else allowed & ~self._is_foreign

    def replaces(self, drafted: int, token: int) -> bool:
        """Whether `token` opens a word that the post lacks, where a capitalised one is due."""
        pieces = self._pieces
        return pieces.is_capital[drafted] and pieces.opens[token] and token not in self._own

    def write(self, token: int) -> None:
        pieces = self._pieces
        self._is_in_mark = token in pieces.opens_mark
        if pieces.opens[token] or not pieces.in_word[token]:
            self._is_hashtag = token in pieces.hashes
        begun = self._word if token in self._next[self._word] else ()
        self._word = (*begun, token) if pieces.in_word[token] else ()
