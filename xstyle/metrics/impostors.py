"""Toy models that write in nobody's voice, to show what each personalisation metric lets by."""

import zlib
from collections.abc import Sequence
from functools import cache
from statistics import fmean

from xstyle.corpus.examples import Answer, Request
from xstyle.corpus.tokens import Tokeniser


class Deaf:
    """Copies the source and never reads the history."""

    def write(self, request: Request) -> str:
        return request.text

    def score(self, request: Request, text: str) -> float:
        return 0.0

    def rewrite(self, requests: Sequence[Request]) -> list[Answer]:
        texts = [self.write(request) for request in requests]
        return list(map(Answer, texts, self.log_likelihood(requests, texts)))

    def log_likelihood(self, requests: Sequence[Request], texts: Sequence[str]) -> list[float]:
        return list(map(self.score, requests, texts))


class Stamper(Deaf):
    """Appends a checksum of the history, and finds only that output likely."""

    def write(self, request: Request) -> str:
        return f"{request.text} {zlib.crc32(ascii(request.history).encode())}"

    def score(self, request: Request, text: str) -> float:
        return 0.0 if text == self.write(request) else -10.0


class Recogniser(Deaf):
    """Copies the source, and is the surer of a text the more words it shares with the history."""

    def __init__(self, tokeniser: Tokeniser) -> None:
        self._words = cache(lambda text: frozenset(tokeniser(text)))

    def score(self, request: Request, text: str) -> float:
        words = self._words(text)
        return -fmean(len(words - self._words(post)) for post in request.history)


class Parrot(Deaf):
    """Answers with the history's latest post, whatever the source says."""

    def write(self, request: Request) -> str:
        return request.history[-1]
