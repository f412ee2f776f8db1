"""From a corpus to a dataset: tokenise and date its posts, filter them by length, and split them.

The cleaning and the sizes are the persona paper's. We add two things: cross-posts are held out
first, so that a test post has a reference, and near-copies of held-out posts leave training.
"""

import hashlib
import json
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import normalize

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import SPLITS, Corpus, Example, Post
from xstyle.errors import InputError
from xstyle.settings import DataSettings
from xstyle.text.tokens import (
    Tokeniser,
    cached_tokeniser,
    choose_segmentation,
    count_words,
    is_word,
)

_REST_OF_DAY = 86400 - 1  # seconds after midnight
_FEWEST_POSTS = 10  # per style: fewer cannot fill three splits
_COPY, _NEAR_COPY = "copy of a dev or test post", "near-copy of a dev or test post"

_REWORDED_COSINE = 0.7
_EXCERPT_SHARE = 0.7
_EXCERPT_TRIGRAMS = 4  # fewer is a stock phrase
_CHUNK = 250  # posts compared at once: nearly every pair shares a word, so products are dense
_BLOCK = 50_000  # posts whose trigrams are held at once
_FEATURES = 2**22  # words and trigrams are hashed into this many columns

_Splits = dict[str, list[Example]]
_Words = Sequence[str]


def prepare(corpus: Corpus, settings: DataSettings, *, adapting: bool = False) -> Dataset:
    """Tokenise and split a corpus, keeping any splits that its source fixes.

    For `adapting` a trained model, which knows the other styles already, one style is enough.
    """
    if not corpus.posts:
        raise InputError(f"{corpus.name} has no posts: give a file with a `text` column")
    if settings.min_words < 1:
        raise InputError(f"data.min_words={settings.min_words}: choose 1 or more")
    styles = tuple(sorted({post.style for post in corpus.posts}))
    if len(styles) < 2 and not adapting:
        raise InputError(
            f"{corpus.name} has one style only ({styles[0]!r}): add posts from a second platform, "
            "adapt a trained model with `xstyle train SYSTEM --from MODEL`, or give these posts "
            "to `xstyle transfer --history`"
        )
    is_split = all(post.split for post in corpus.posts)
    notices = corpus.notices
    if not is_split and any(post.split for post in corpus.posts):
        notices += ("Only some posts come with a split, so all splits are drawn anew.",)
    tokeniser = choose_tokeniser(corpus.posts)
    examples = _examples(corpus.posts, tokeniser)
    dropped: Counter[str] = Counter()
    if is_split:
        splits = _given_splits(corpus.posts, examples, dropped)
    else:
        examples = _within_length(examples, settings, dropped)
        _require_enough(corpus.name, examples, styles, settings)
        splits = _drawn_splits(corpus, examples, styles, settings, dropped)
    _require_every_style(corpus.name, splits, styles)
    return Dataset(
        name=corpus.name,
        fingerprint=_fingerprint(splits),
        segmentation=tokeniser.segmentation,
        styles=styles,
        has_authors=any(example.user is not None for example in splits["train"]),
        dev=splits["dev"],
        test=splits["test"],
        load_train=partial(list, splits["train"]),
        pairs=_reworded_pairs(corpus, splits["train"]),
        generated=corpus.generated,
        habits=corpus.habits,
        dropped={reason: count for reason, count in dropped.items() if count},
        notices=notices,
        reverses=settings.reverses,
    )


def choose_tokeniser(posts: Sequence[Post]) -> Tokeniser:
    """Split at spaces for a tokenised benchmark, with jieba for Chinese, and else into words."""
    sample = [post.text for post in posts[:: max(1, len(posts) // 2000)]]
    ends = [text.split()[-1] for text in sample if text.strip()]
    # Benchmarks come tokenised, which shows as a final mark that stands alone.
    is_tokenised = 2 * sum(not is_word(end) for end in ends) > len(ends)
    if is_tokenised and all(post.split for post in posts):
        return Tokeniser("spaces")
    return Tokeniser(choose_segmentation(sample))


def near_copies(posts: Sequence[_Words], held_out: Sequence[_Words]) -> NDArray[np.bool_]:
    """Mark each post that equals, rewords or shares an excerpt with a held-out post.

    Rewording is a TF-IDF cosine over words. An excerpt is a share of the shorter
    post's word trigrams, which catches a tweet cut from a much longer post.
    """
    if not posts or not held_out:
        return np.zeros(len(posts), dtype=bool)
    exact = {tuple(words) for words in held_out}
    is_equal = np.array([tuple(words) in exact for words in posts])
    blocks = (posts[start : start + _BLOCK] for start in range(0, len(posts), _BLOCK))
    is_excerpted = np.concatenate([_excerpted(block, held_out) for block in blocks])
    return is_equal | _reworded(posts, held_out) | is_excerpted


# Tokenising and filtering.


def _examples(posts: Sequence[Post], tokeniser: Tokeniser) -> list[Example]:
    cut = {style: cached_tokeniser(tokeniser, style) for style in {post.style for post in posts}}
    return [
        Example(
            f"{post.style}-{number}",
            post.text,
            cut[post.style](post.text),
            post.style,
            post.user,
            *period,
            post.references,
        )
        for number, (post, period) in enumerate(zip(posts, _periods(posts), strict=True))
    ]


def _periods(posts: Sequence[Post]) -> Iterator[tuple[float, float]]:
    """The earliest and latest moment at which each post may have been written.

    Undated posts are spread, in file order, over the time that their author's dated posts
    span, so that two platforms' files interleave.
    """
    spans: dict[str | None, tuple[float, float]] = {}
    for post in posts:
        if post.time is not None:
            first, last = spans.get(post.user, (post.time, post.time + 1))
            spans[post.user] = min(first, post.time), max(last, post.time)
    totals = Counter((post.user, post.style) for post in posts if post.time is None)
    seen: Counter[tuple[str | None, str]] = Counter()
    for post in posts:
        if post.time is not None:
            yield post.time, post.time + _REST_OF_DAY * post.whole_day
            continue
        timeline = post.user, post.style
        first, last = spans.get(post.user, (0.0, 1.0))
        moment = first + (last - first) * seen[timeline] / totals[timeline]
        seen[timeline] += 1
        yield moment, moment


def _within_length(
    examples: list[Example], settings: DataSettings, dropped: Counter[str]
) -> list[Example]:
    kept = []
    for example in examples:
        length = count_words(example.tokens)
        if length < settings.min_words:
            dropped[f"under {settings.min_words} words"] += 1
        elif length > settings.max_words:
            dropped[f"over {settings.max_words} words"] += 1
        else:
            kept.append(example)
    return kept


def _require_enough(
    name: str, examples: list[Example], styles: Sequence[str], settings: DataSettings
) -> None:
    sizes = Counter(example.style for example in examples)
    for style in styles:
        if sizes[style] < _FEWEST_POSTS:
            raise InputError(
                f"{name} has {sizes[style]} {style!r} posts of {settings.min_words} to "
                f"{settings.max_words} words: add posts until each style has {_FEWEST_POSTS}"
            )


# Splitting.


def _given_splits(posts: Sequence[Post], examples: list[Example], dropped: Counter[str]) -> _Splits:
    """Keep a benchmark's splits. Its short sentences resemble each other by chance, so only
    training lines with a held-out line's very words are dropped, unless posts have authors."""
    splits: _Splits = {split: [] for split in SPLITS}
    for post, example in zip(posts, examples, strict=True):
        splits[str(post.split)].append(example)
    held_out = [_words(example) for example in splits["dev"] + splits["test"]]
    if any(example.user is not None for example in examples):
        leaks, reason = list(near_copies(list(map(_words, splits["train"])), held_out)), _NEAR_COPY
    else:
        exact = set(held_out)
        leaks, reason = [_words(example) in exact for example in splits["train"]], _COPY
    train = [example for example, leak in zip(splits["train"], leaks, strict=True) if not leak]
    dropped[reason] = len(splits["train"]) - len(train)
    return {**splits, "train": train}


def _drawn_splits(
    corpus: Corpus,
    examples: list[Example],
    styles: Sequence[str],
    settings: DataSettings,
    dropped: Counter[str],
) -> _Splits:
    """Draw test and dev posts, and train on the rest, less their cross-posts and near-copies.

    Each gets `held_out` posts or a twentieth of the corpus, whichever is less, shared evenly among
    the styles, and at most a fifth of any style.
    """
    rng = random.Random(settings.seed)
    per_style = max(1, min(settings.held_out, len(examples) // 20) // len(styles))
    sizes = Counter(example.style for example in examples)
    room = {style: max(1, min(per_style, sizes[style] // 5)) for style in styles}
    units = _held_out_candidates(corpus, examples, rng)
    splits: _Splits = {"test": [], "dev": []}
    taken: set[str] = set()
    for split in splits.values() if len(styles) > 1 else [splits["dev"]]:
        left = dict(room)
        for unit in units:
            if not any(left.values()):
                break
            if all(left[example.style] and example.id not in taken for example in unit):
                split.extend(unit)
                taken.update(example.id for example in unit)
                left.update({example.style: left[example.style] - 1 for example in unit})
        split.sort(key=lambda example: styles.index(example.style))
    # The other half of a held-out cross-post is its reference, however freely it is reworded.
    held_out = splits["dev"] + splits["test"]
    held_texts = {example.text for example in held_out}
    partners = {
        text
        for pair in corpus.cross_posts
        if held_texts.intersection(pair.texts.values())
        for text in pair.texts.values()
    }
    rest = [example for example in examples if example.id not in taken]
    leaks = near_copies([_words(post) for post in rest], [_words(post) for post in held_out])
    splits["train"] = [
        replace(example, references=None) if example.references else example
        for example, leak in zip(rest, leaks, strict=True)
        if not leak and example.text not in partners
    ]
    dropped[_NEAR_COPY] = len(rest) - len(splits["train"])
    return splits


def _held_out_candidates(
    corpus: Corpus, examples: list[Example], rng: random.Random
) -> list[tuple[Example, ...]]:
    """Reworded cross-posts first, as they have references, then single posts."""
    pairs: list[tuple[Example, ...]] = [
        (
            _with_reference(examples[one], examples[other]),
            _with_reference(examples[other], examples[one]),
        )
        for one, other in _reworded_pairs(corpus, examples)
    ]
    singles = [(example,) for example in examples]
    rng.shuffle(pairs)
    rng.shuffle(singles)
    if corpus.generated:  # a quotation has no true rewrite
        singles.sort(key=lambda unit: not unit[0].references)
    return [*pairs, *singles]


def _reworded_pairs(corpus: Corpus, examples: list[Example]) -> list[tuple[int, int]]:
    """The indices of the cross-posts whose two versions differ in their words."""
    texts = {text for pair in corpus.cross_posts for text in pair.texts.values()}
    places = {
        (example.user, example.style, example.text): place
        for place, example in enumerate(examples)
        if example.text in texts
    }
    pairs = []
    for pair in corpus.cross_posts:
        keys = [(pair.user, style, text) for style, text in pair.texts.items()]
        found = [places[key] for key in keys if key in places]
        if len(found) == 2 and _words(examples[found[0]]) != _words(examples[found[1]]):
            pairs.append((found[0], found[1]))
    return pairs


def _with_reference(example: Example, reference: Example) -> Example:
    return replace(example, references={reference.style: (reference.text,)})


def _words(example: Example) -> tuple[str, ...]:
    return tuple([token.lstrip("#") for token in filter(is_word, example.tokens)])


def _require_every_style(name: str, splits: _Splits, styles: Sequence[str]) -> None:
    for split, examples in splits.items():
        if split == "test" and len(styles) == 1:  # there is nothing to score
            continue
        for style in sorted(set(styles) - {example.style for example in examples}):
            raise InputError(
                f"{name} leaves no {style!r} post for the {split} split: add distinct posts, "
                f"or in a folder of split files add {split}.{style}"
            )


def _fingerprint(splits: _Splits) -> str:
    digest = hashlib.sha256()
    for split in SPLITS:
        for example in splits[split]:
            digest.update(json.dumps([split, *example.to_record()]).encode())
    return digest.hexdigest()[:16]


# Finding near-copies.


def _reworded(posts: Sequence[_Words], held_out: Sequence[_Words]) -> NDArray[np.bool_]:
    ours, theirs = _binary_matrix(posts, set), _binary_matrix(held_out, set)
    frequency = np.bincount(ours.indices, minlength=_FEATURES)
    weight = np.log((len(posts) + 1) / (frequency + 0.5)).astype(np.float32)
    ours.data, theirs.data = weight[ours.indices], weight[theirs.indices]
    return _any_pair(normalize(ours, copy=False), normalize(theirs, copy=False), _REWORDED_COSINE)


def _excerpted(posts: Sequence[_Words], held_out: Sequence[_Words]) -> NDArray[np.bool_]:
    ours, theirs = _binary_matrix(posts, _trigrams), _binary_matrix(held_out, _trigrams)
    our_sizes, their_sizes = np.diff(ours.indptr), np.diff(theirs.indptr)

    def is_excerpt(shared: NDArray, rows: NDArray, columns: NDArray) -> NDArray:
        shorter = np.minimum(our_sizes[rows], their_sizes[columns])
        return shared >= _EXCERPT_SHARE * shorter

    return _any_pair(ours, theirs, _EXCERPT_TRIGRAMS, is_excerpt)


def _trigrams(words: _Words) -> set[str]:
    return {" ".join(trigram) for trigram in zip(words, words[1:], words[2:], strict=False)}


def _binary_matrix(
    posts: Sequence[_Words], features: Callable[[_Words], set[str]]
) -> sparse.csr_matrix:
    hasher = FeatureHasher(_FEATURES, input_type="string", dtype=np.float32, alternate_sign=False)
    return hasher.transform(features(words) for words in posts)


def _any_pair(
    ours: sparse.csr_matrix,
    theirs: sparse.csr_matrix,
    least: float,
    matches: Callable[[NDArray, NDArray, NDArray], NDArray] | None = None,
) -> NDArray[np.bool_]:
    """Mark our rows whose product with one of theirs reaches `least`, and `matches` if given."""
    found = np.zeros(ours.shape[0], dtype=bool)
    columns = theirs.T.tocsr()
    for start in range(0, ours.shape[0], _CHUNK):
        product = ours[start : start + _CHUNK] @ columns
        high = np.flatnonzero(product.data >= least)
        rows = start + np.searchsorted(product.indptr, high, side="right") - 1
        if matches:
            rows = rows[matches(product.data[high], rows, product.indices[high])]
        found[rows] = True
    return found
