"""Personalisation trials: a test case, its author's history, and decoys from other authors."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.examples import Example, Request
from xstyle.corpus.histories import Histories
from xstyle.corpus.posts import Split

CANDIDATES = 10  # the persona paper's: the author and nine decoys (Sec. 5.3)
_MOST_CONSIDERED = 300  # authors looked at per case
History = tuple[Example, ...]


class Trial(NamedTuple):
    """Equally long histories in the case's target style. The first is in the case's own voice."""

    case: Case
    authors: tuple[str, ...]
    histories: tuple[History, ...]
    real_post: str | None  # something the author really wrote in the target style

    @property
    def has_gold(self) -> bool:
        """Whether the source's own author stands among nine decoys, as UMA needs."""
        return self.case.voice == self.case.example.user and len(self.authors) == CANDIDATES

    @property
    def requests(self) -> list[Request]:
        return [self.case._replace(history=history).request for history in self.histories]


def draw_trials(dataset: Dataset, split: Split, limit: int) -> list[Trial]:
    """The same trials for every system: at most `limit`, those with a linked author first."""
    cases = [case for case in dataset.cases(split) if case.history]
    order = random.Random(0).sample(range(len(cases)), len(cases))
    order.sort(key=lambda place: cases[place].voice != cases[place].example.user)
    held_out: dict[tuple[str | None, str], list[Example]] = defaultdict(list)
    for post in getattr(dataset, split):
        held_out[post.user, post.style].append(post)
    trials = (_trial(cases[place], dataset.histories, held_out) for place in sorted(order[:limit]))
    return [trial for trial in trials if len(trial.authors) > 1]


def explain_gaps(dataset: Dataset, trials: Sequence[Trial]) -> str | None:
    """Why some personalisation metrics are left out, if any are."""
    if not dataset.has_authors:
        return "the corpus names no authors, so personalisation is not scored"
    if not trials:
        return (
            f"personalisation is not scored: UMA and MRR rank {CANDIDATES} authors with earlier "
            "posts in a style, `steer` needs two, and this corpus has fewer"
        )
    if all(trial.case.voice != trial.case.example.user for trial in trials):
        return (
            "no author has posts in two styles, so rewrites borrow a voice and no history is the "
            "true one: UMA and MRR are left out, and `steer` still applies"
        )
    if not any(trial.has_gold for trial in trials):
        return (
            f"UMA and MRR rank {CANDIDATES} authors and this corpus has fewer in a style, "
            "so they are left out: `steer` still applies"
        )
    return None


def _trial(
    case: Case, histories: Histories, held_out: dict[tuple[str | None, str], list[Example]]
) -> Trial:
    post, length = case.example, len(case.history)
    moment = post.start if case.voice == post.user else math.inf
    authors = histories.authors(case.target)
    considered = random.Random(f"decoys {post.id}>{case.target}").sample(
        authors, min(len(authors), _MOST_CONSIDERED)
    )
    timely: dict[str, History] = {}
    late: dict[str, History] = {}
    for author in considered:
        if author != case.voice and len(timely) < CANDIDATES - 1:
            history = histories.of(author, case.target, length, before=moment)
            if len(history) == length:
                timely[author] = history
            else:  # their first posts are then the nearest to that moment
                late[author] = histories.of(author, case.target, 10**9)[:length]
    spare = sorted(late.items(), key=lambda entry: -len(entry[1]))
    chosen = [(str(case.voice), case.history), *timely.items(), *spare][:CANDIDATES]
    shortest = min(len(history) for _, history in chosen)
    return Trial(
        case,
        tuple(author for author, _ in chosen),
        tuple(history[-shortest:] for _, history in chosen),
        _real_post(case, held_out[post.user, case.target]),
    )


def _real_post(case: Case, held_out: Sequence[Example]) -> str | None:
    if case.references:
        return case.references[0]
    if not held_out:
        return None
    return min(held_out, key=lambda post: abs(post.start - case.example.start)).text
