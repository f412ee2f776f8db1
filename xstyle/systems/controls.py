"""Untrained systems that show what each metric gives away for free."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median_low

from sklearn.feature_extraction.text import TfidfVectorizer

from xstyle.corpus.dataset import Case, Dataset
from xstyle.corpus.examples import Example
from xstyle.errors import unknown_name
from xstyle.systems.shelves import by_style, rows_by_author
from xstyle.systems.table import CONTROLS

_QUERIES = 64  # at once: bounds the similarity matrix


def control_outputs(name: str, dataset: Dataset, cases: Sequence[Case]) -> list[str]:
    """One output per case from `copy`, `resize` or `retrieve`."""
    if name == "copy":
        return [case.example.text for case in cases]
    if name == "resize":
        return _resized(dataset, cases)
    if name == "retrieve":
        return _retrieved(dataset, cases)
    raise unknown_name("control", name, CONTROLS)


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
    shelves = rows_by_author(dataset.train)
    queues = defaultdict(list)
    for row, case in enumerate(cases):
        own = (case.example.user, case.target)
        queues[own if own in shelves else (None, case.target)].append(row)
    vectoriser = TfidfVectorizer(analyzer=_tokens, sublinear_tf=True)
    posts = vectoriser.fit_transform(dataset.train)
    queries = vectoriser.transform([case.example for case in cases])
    outputs = [""] * len(cases)
    for shelf, rows in queues.items():
        candidates = posts[shelves[shelf]].T.tocsr()
        for start in range(0, len(rows), _QUERIES):
            chunk = rows[start : start + _QUERIES]
            nearest = (queries[chunk] @ candidates).toarray().argmax(axis=1)
            for row, place in zip(chunk, nearest, strict=True):
                outputs[row] = dataset.train[shelves[shelf][place]].text
    return outputs


def _tokens(post: Example) -> tuple[str, ...]:
    return post.tokens
