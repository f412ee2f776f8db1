"""From a corpus to a dataset: tokenise, filter, date and split."""

import hashlib
import json
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Example
from xstyle.corpus.near_copies import near_copies
from xstyle.corpus.posts import Corpus, Post
from xstyle.corpus.settings import DataSettings
from xstyle.corpus.tokens import Segmentation, Tokeniser, choose_segmentation, is_word
from xstyle.errors import InputError

_DAY = 86400 - 1
_FEWEST_POSTS = 10  # per style: fewer cannot fill three splits
_SPLITS = ("train", "dev", "test")
_is_word = cache(is_word)

Splits = dict[str, list[Example]]


def prepare(corpus: Corpus, settings: DataSettings) -> Dataset:
    """Prepare a corpus as the persona paper does, keeping any splits that its source fixes."""
    if not corpus.posts:
        raise InputError(f"{corpus.name} has no posts: give a file with a `text` column")
    styles = tuple(sorted({post.style for post in corpus.posts}))
    if len(styles) < 2:
        raise InputError(
            f"{corpus.name} has one style only ({styles[0]!r}): add posts from a second platform"
        )
    is_split = all(post.split for post in corpus.posts)
    tokeniser = Tokeniser(_segmentation(corpus.posts, is_split))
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
        notices=corpus.notices,
    )


def _words(example: Example) -> tuple[str, ...]:
    return tuple(token.lstrip("#") for token in example.tokens if _is_word(token))


def _segmentation(posts: Sequence[Post], is_split: bool) -> Segmentation:
    sample = [post.text for post in posts[:: max(1, len(posts) // 2000)]]
    ends = [text.split()[-1] for text in sample if text.strip()]
    # Benchmarks come tokenised, which shows as a final mark that stands alone.
    if is_split and 2 * sum(not is_word(end) for end in ends) > len(ends):
        return "spaces"
    return choose_segmentation(sample)


def _examples(posts: Sequence[Post], tokeniser: Tokeniser) -> list[Example]:
    undated = {post.user for post in posts if post.time is None}
    totals = Counter((post.user, post.style) for post in posts)
    seen: Counter[tuple[str | None, str]] = Counter()
    examples = []
    for number, post in enumerate(posts):
        if post.time is None or post.user in undated:
            # File order, as a share of each timeline, so that two platforms' files interleave.
            start = end = seen[post.user, post.style] / totals[post.user, post.style]
            seen[post.user, post.style] += 1
        else:
            start, end = post.time, post.time + _DAY * post.whole_day
        tokens = tokeniser(post.text)
        identifier = f"{post.style}-{number}"
        examples.append(
            Example(
                identifier, post.text, tokens, post.style, post.user, start, end, post.references
            )
        )
    return examples


def _within_length(
    examples: list[Example], settings: DataSettings, dropped: Counter[str]
) -> list[Example]:
    kept = []
    for example in examples:
        length = sum(map(_is_word, example.tokens))
        if length < settings.min_words:
            dropped[f"under {settings.min_words} words"] += 1
        elif length > settings.max_words:
            dropped[f"over {settings.max_words} words"] += 1
        else:
            kept.append(example)
    return kept


def _given_splits(posts: Sequence[Post], examples: list[Example], dropped: Counter[str]) -> Splits:
    """Keep a benchmark's splits. Its short sentences resemble each other by chance, so only
    training lines with a held-out line's very words are dropped."""
    splits: Splits = {split: [] for split in _SPLITS}
    for post, example in zip(posts, examples, strict=True):
        splits[str(post.split)].append(example)
    held_out = {_words(example) for example in splits["dev"] + splits["test"]}
    train = [example for example in splits["train"] if _words(example) not in held_out]
    dropped["copy of a dev or test post"] = len(splits["train"]) - len(train)
    return {**splits, "train": train}


def _drawn_splits(
    corpus: Corpus,
    examples: list[Example],
    styles: Sequence[str],
    settings: DataSettings,
    dropped: Counter[str],
) -> Splits:
    chance = random.Random(settings.seed)
    per_style = max(1, min(settings.held_out, len(examples) // 20) // len(styles))
    sizes = Counter(example.style for example in examples)
    room = {style: max(1, min(per_style, sizes[style] // 5)) for style in styles}
    units = _held_out_candidates(corpus, examples, chance)
    splits: Splits = {"test": [], "dev": []}
    taken: set[str] = set()
    for split in splits.values():
        left = dict(room)
        for unit in units:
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
    dropped["near-copy of a dev or test post"] = len(rest) - len(splits["train"])
    return splits


def _held_out_candidates(
    corpus: Corpus, examples: list[Example], chance: random.Random
) -> list[tuple[Example, ...]]:
    """Reworded cross-posts first, as they have references, then single posts."""
    pairs: list[tuple[Example, ...]] = [
        (_referring(examples[one], examples[other]), _referring(examples[other], examples[one]))
        for one, other in _reworded_pairs(corpus, examples)
    ]
    singles = [(example,) for example in examples]
    chance.shuffle(pairs)
    chance.shuffle(singles)
    return [*pairs, *singles]


def _referring(example: Example, reference: Example) -> Example:
    return replace(example, references={reference.style: (reference.text,)})


def _reworded_pairs(corpus: Corpus, examples: list[Example]) -> list[tuple[int, int]]:
    if not corpus.cross_posts:
        return []
    places: dict[tuple[str, str], dict[str | None, int]] = defaultdict(dict)
    for place, example in enumerate(examples):
        places[example.style, example.text][example.user] = place
    pairs = []
    for pair in corpus.cross_posts:
        by_user = [places[style, text] for style, text in pair.texts.items()]
        found = [users[pair.user] for users in by_user if pair.user in users]
        if len(found) == 2 and _words(examples[found[0]]) != _words(examples[found[1]]):
            pairs.append((found[0], found[1]))
    return pairs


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


def _require_every_style(name: str, splits: Splits, styles: Sequence[str]) -> None:
    for split, examples in splits.items():
        for style in set(styles) - {example.style for example in examples}:
            raise InputError(
                f"{name} leaves no {style!r} post for the {split} split: add distinct posts, "
                f"or in a folder of split files add {split}.{style}"
            )


def _fingerprint(splits: Splits) -> str:
    digest = hashlib.sha256()
    for split in _SPLITS:
        for example in splits[split]:
            digest.update(json.dumps([split, *example.to_record()]).encode())
    return digest.hexdigest()[:16]
