"""Controls: untrained systems that show what score each metric gives for no real rewriting.

`copy` returns the source, `resize` changes only its length, `retrieve` gives a similar training
post in the target style, and `human` gives the reference. The rest try to cheat: `stock-phrase`,
`stock-variants` and `telling-word` append words typical of the target style, and `shuffled` puts
the source's words in random order.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from heapq import nlargest
from itertools import cycle, groupby
from math import log
from random import Random
from statistics import median_low

from sklearn.feature_extraction.text import TfidfVectorizer

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.examples import Example
from xstyle.errors import unknown_name
from xstyle.text.tokens import MENTION, is_number, is_word
from xstyle.training.profile import by_style, evenly_spaced, rows_by_author

_QUERIES = 64  # at once: bounds the similarity matrix
_VARIANTS = 20
_PHRASE_WORDS = range(3, 9)
_SAMPLE = 40_000  # posts: enough to find a style's words
_SMOOTHING = 3e-4  # share of words: a rare word tells little, however one-sided


def control_outputs(name: str, dataset: Dataset, cases: Sequence[Case]) -> list[str]:
    """One output per case. `human` gives the first reference, or nothing where there is none."""
    controls: dict[str, Callable[[], list[str]]] = {
        "copy": lambda: [case.example.text for case in cases],
        "resize": lambda: _resized(dataset, cases),
        "retrieve": lambda: _retrieved(dataset, cases),
        "human": lambda: [next(iter(case.references), "") for case in cases],
        "stock-phrase": lambda: _extended(cases, _closing_phrases(dataset, 1)),
        "stock-variants": lambda: _extended(cases, _closing_phrases(dataset, _VARIANTS)),
        "telling-word": lambda: _extended(cases, _most_indicative_word(dataset)),
        "shuffled": lambda: [_shuffled(case.example, dataset) for case in cases],
    }
    if name not in controls:
        raise unknown_name("control", name, controls)
    return controls[name]()


def _extended(cases: Sequence[Case], endings: Mapping[str, Sequence[str]]) -> list[str]:
    """Each source, then the next of its target style's endings."""
    cycles = {style: cycle(found or [""]) for style, found in endings.items()}
    return [f"{case.example.text} {next(cycles[case.target])}".strip() for case in cases]


def _word_odds(dataset: Dataset) -> dict[str, dict[str, float]]:
    """By style, each word's log-odds of being in a post of that style rather than another."""
    groups = by_style(evenly_spaced(dataset.train, _SAMPLE), dataset.styles)
    counts = {
        style: Counter(word for post in posts for word in dict.fromkeys(post.tokens))
        for style, posts in groups.items()
    }
    everywhere, odds = sum(counts.values(), Counter()), {}
    for style, own in counts.items():
        # As shares of all words, so that the style of longer posts does not claim every word.
        size, others = own.total(), max(1, everywhere.total() - own.total())
        odds[style] = {
            word: log(count / size + _SMOOTHING)
            - log((everywhere[word] - count) / others + _SMOOTHING)
            for word, count in own.items()
            if is_word(word) and word != MENTION and not is_number(word)
        }
    return odds


def _most_indicative_word(dataset: Dataset) -> dict[str, list[str]]:
    return {
        style: nlargest(1, odds, key=odds.__getitem__)
        for style, odds in _word_odds(dataset).items()
    }


def _closing_phrases(dataset: Dataset, count: int) -> dict[str, list[str]]:
    """The short last clauses of training posts whose words point most to each style."""
    odds = _word_odds(dataset)
    ranked: dict[str, dict[tuple[str, ...], float]] = {style: {} for style in dataset.styles}
    for post in evenly_spaced(dataset.train, _SAMPLE):
        clauses = [tuple(run) for is_words, run in groupby(post.tokens, key=is_word) if is_words]
        known = odds[post.style]
        if clauses and len(last := clauses[-1]) in _PHRASE_WORDS and known.keys() >= set(last):
            ranked[post.style][last] = sum(known[word] for word in dict.fromkeys(last))
    blank, stop = {"jieba": ("", "。"), "spaces": (" ", " .")}.get(dataset.segmentation, (" ", "."))
    return {
        style: [blank.join(words) + stop for words in nlargest(count, found, key=found.__getitem__)]
        for style, found in ranked.items()
    }


def _shuffled(post: Example, dataset: Dataset) -> str:
    words = [post.text[start:end] for _, start, end in dataset.tokeniser.scan(post.text)]
    Random(post.id).shuffle(words)
    return " ".join(words)


def _resized(dataset: Dataset, cases: Sequence[Case]) -> list[str]:
    """Cut or repeat each post to the target style's median length in tokens."""
    usual = {
        style: median_low(len(post.tokens) for post in posts)
        for style, posts in by_style(dataset.train, dataset.styles).items()
    }
    outputs = []
    for case in cases:
        text = case.example.text.strip()
        ends = [token.end for token in dataset.tokeniser.spans(text)]
        repeats, last = divmod(usual[case.target] - 1, len(ends) or 1)
        parts = [*[text] * repeats, text[: ends[last]]] if ends else [text]
        outputs.append(" ".join(parts))
    return outputs


def _retrieved(dataset: Dataset, cases: Sequence[Case]) -> list[str]:
    """The nearest target-style training post by TF-IDF, the author's own where there is one."""
    groups = rows_by_author(dataset.train)
    queues = defaultdict(list)
    for row, case in enumerate(cases):
        own = (case.example.user, case.target)
        queues[own if own in groups else (None, case.target)].append(row)
    vectoriser = TfidfVectorizer(analyzer=_tokens, sublinear_tf=True)
    posts = vectoriser.fit_transform(dataset.train)
    queries = vectoriser.transform([case.example for case in cases])
    outputs = [""] * len(cases)
    for group, rows in queues.items():
        candidates = posts[groups[group]].T.tocsr()
        for start in range(0, len(rows), _QUERIES):
            chunk = rows[start : start + _QUERIES]
            nearest = (queries[chunk] @ candidates).toarray().argmax(axis=1)
            for row, place in zip(chunk, nearest, strict=True):
                outputs[row] = dataset.train[groups[group][place]].text
    return outputs


def _tokens(post: Example) -> tuple[str, ...]:
    return post.tokens
