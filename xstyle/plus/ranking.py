"""How `mssrnet+` chooses among its rewrites of a post. Every price is in nats, and set on dev."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from xstyle.text.tokens import is_word
from xstyle.training.generator import USUAL_STRENGTH, Draft, Item, Script

Place = tuple[Item, int]
_SCOPE = 2  # words after an edit that it may have negated
_SURE = 2.0  # log-odds of the target style that are enough, at the usual strength
_STYLE, _GIVING_UP = 4.0, 14.0  # for each log-odds short of that, and at most
_ROUGHEST = 12.0  # beyond this, the counts have merely never seen the words


class Traits(NamedTuple):
    """What is known of a rewrite before its misfit is measured."""

    odds: float  # the teacher's log-odds of the target style
    log_probability: float  # of the fills
    leftover: float  # how far the words that it keeps lean to another style
    lost: float  # words gone that carried content, and no style
    added: int
    repeats: int  # more words said twice than in the post
    unlikeness: float  # of its new words to those that they replace
    roughness: float

    def merit(self, strength: float) -> float:
        force = strength / USUAL_STRENGTH
        short = _STYLE * float(np.logaddexp(0, _SURE * force - self.odds)) + 5 * self.leftover
        return (
            self.log_probability
            - force * min(short, _GIVING_UP * force)
            - 3 * self.lost
            - 0.3 * self.added
            - 2 * self.repeats
            - 1.5 * self.unlikeness
            - 0.25 * min(self.roughness, _ROUGHEST)
        )


class Pool(NamedTuple):
    """A post's rewrites. The first is the post itself, which wins if every other is poor."""

    item: Item
    drafts: list[Draft]
    traits: list[Traits]
    misfits: dict[int, float]  # of those that have been on a shortlist

    def shortlist(self, strength: float, count: int) -> list[int]:
        others = range(1, len(self.drafts) if strength else 1)
        return [0, *sorted(others, key=lambda n: -self.traits[n].merit(strength))[:count]]

    def ranked(self, strength: float, shortlist: Sequence[int]) -> list[Draft]:
        """Best first, down to the post itself."""
        order = sorted(shortlist, key=lambda n: self.misfits[n] - self.traits[n].merit(strength))
        return [self.drafts[number] for number in order[: order.index(0) + 1]]


def untouched(script: Script) -> Iterator[int]:
    """The places in the source of the kept words that no edit stands just before."""
    for at, move in enumerate(script.moves):
        before = script.moves[max(0, at - _SCOPE) : at]
        if move >= 0 and before == (*range(max(0, move - _SCOPE), move),):
            yield move


def neighbours(item: Item, script: Script) -> Iterator[tuple[Place, Place]]:
    """Each kept word that has a new neighbour: its place in the post, and in the rewrite."""
    moves, rewritten = (-1, *script.moves, len(item.source)), item._replace(source=script.words)
    for at, (left, move, right) in enumerate(zip(moves, moves[1:], moves[2:], strict=False)):
        is_intact = (left == move - 1 if move else at == 0) and right == move + 1
        if move >= 0 and not is_intact and is_word(item.source[move]):
            yield (item, move), (rewritten, at)
