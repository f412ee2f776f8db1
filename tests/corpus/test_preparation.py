"""Splits, histories and references, on made-up posts whose copies are planted."""

import math
import random
from collections import Counter
from dataclasses import replace

import pytest

from xstyle.corpus import preparation
from xstyle.corpus.dataset import Dataset
from xstyle.corpus.examples import Corpus, CrossPost, Post
from xstyle.corpus.preparation import near_copies, prepare
from xstyle.corpus.sources import load_corpus
from xstyle.errors import InputError
from xstyle.settings import DataSettings

DAY = 86400
WORDS = ["".join(random.Random(number).choices("bcdfghjklm", k=6)) for number in range(5000)]


def make_posts(count, authors=4, seed=0):
    """Unrelated posts. Facebook's have a date only, and many share their day with a tweet."""
    rng = random.Random(seed)
    posts = []
    for number in range(count):
        text, user = " ".join(rng.sample(WORDS, 12)), f"u{number // 2 % authors}"
        midnight = rng.randrange(30) * DAY
        if number % 2:
            posts.append(Post(text, "twitter", user, midnight + rng.randrange(DAY)))
        else:
            posts.append(Post(text, "facebook", user, midnight, whole_day=True))
    return posts


def prepared(posts, cross_posts=(), **settings):
    return prepare(Corpus("mine", posts, list(cross_posts)), DataSettings(**settings))


def other(style):
    return "facebook" if style == "twitter" else "twitter"


def test_no_held_out_post_or_near_copy_reaches_training_or_a_history():
    family, posts = {}, []
    for number, post in enumerate(make_posts(150)):
        words = post.text.split()
        relatives = [
            post.text,
            post.text.upper() + "! https://example.com/a",
            "#" + " ".join([*words[::-1][:-1], "indeed"]),
            " ".join(random.Random(number).sample(WORDS, 40) + words),  # the post is an excerpt
        ]
        for place, text in enumerate(relatives):
            family[text] = number, place
            style = other(post.style) if place % 2 else post.style
            posts.append(replace(post, text=text, style=style, user=f"u{place}"))
    dataset = prepared(posts)
    held_out = [family[example.text] for example in dataset.dev + dataset.test]
    # The long post and the reversed one are not near-copies of each other.
    banned = {(n, q) for n, p in held_out for q in range(4) if {p, q} != {2, 3}}
    trained = {family[example.text] for example in dataset.train}
    assert trained == set(family.values()) - banned
    histories = [post for case in dataset.cases("test") for post in case.history]
    assert histories
    assert {family[post.text] for post in histories} <= trained
    assert len(trained) + len(held_out) + sum(dataset.dropped.values()) == len(posts)


def test_a_history_is_the_authors_latest_posts_known_to_be_earlier():
    posts = make_posts(1200)
    by_text = {post.text: post for post in posts}
    dataset = prepared(posts)
    for case in dataset.cases("dev") + dataset.cases("test"):
        asked = by_text[case.example.text]
        earlier = sorted(
            post.time
            for post in (by_text[example.text] for example in dataset.train)
            if (post.user, post.style) == (asked.user, case.target)
            and post.time // DAY < asked.time // DAY  # within a day, the order is unknown
        )
        assert [by_text[post.text].time for post in case.history] == earlier[-20:]
        assert case.voice == asked.user


def test_undated_posts_keep_file_order_and_leave_dated_ones_their_dates():
    posts = make_posts(400, authors=1)
    posts = [replace(post, time=None) if post.style == "twitter" else post for post in posts]
    train = prepared(posts).train
    tweets = [example.start for example in train if example.style == "twitter"]
    assert tweets == sorted(set(tweets))
    times = {post.text: post.time for post in posts}
    assert all(e.start == times[e.text] for e in train if e.style == "facebook")


def test_unlinked_authors_borrow_a_voice_and_no_authors_means_no_history():
    posts = make_posts(200)
    apart = prepared([replace(post, user=post.style + post.user) for post in posts])
    assert all(case.voice.startswith(case.target) and case.history for case in apart.cases("test"))
    nameless = prepared([replace(post, user=None) for post in posts])
    assert not nameless.has_authors
    assert not any(case.history for case in nameless.cases("test"))


def test_reworded_cross_posts_become_references_and_identical_ones_do_not():
    posts = make_posts(800)
    for place in range(100, 400, 2):
        posts[place + 1] = replace(posts[place + 1], text=posts[place].text.title() + "!")
    pairs = [
        CrossPost(one.user, {"facebook": one.text, "twitter": two.text})
        for one, two in zip(posts[:400:2], posts[1:400:2], strict=True)
    ]
    reworded = {frozenset(pair.texts.values()) for pair in pairs[:50]}
    dataset = prepared(posts, pairs)
    held_out = {
        split: {frozenset((case.example.text, *case.references)) for case in dataset.cases(split)}
        for split in ("dev", "test")
    }
    in_training = {frozenset(dataset.train[i].text for i in pair) for pair in dataset.pairs}
    assert (len(held_out["dev"]), len(held_out["test"]), len(in_training)) == (20, 20, 10)
    assert held_out["dev"] | held_out["test"] | in_training == reworded
    assert not any(example.references for example in dataset.train)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "held_out", "each"),
    [(20, 2000, 2), (300, 2000, 14), (2000, 2000, 100), (2000, 30, 30)],
)
def test_held_out_splits_scale_down_and_stay_balanced(count, held_out, each):
    dataset = prepared(make_posts(count, authors=1), held_out=held_out)
    for split in (dataset.dev, dataset.test):
        assert Counter(e.style for e in split) == {"facebook": each // 2, "twitter": each // 2}
    assert len(dataset.train) == count - 2 * each


def test_a_rare_style_keeps_most_of_its_posts_for_training():
    posts = [post for n, post in enumerate(make_posts(2000)) if n % 2 or n < 20]
    assert Counter(example.style for example in prepared(posts).train)["facebook"] == 6


def test_length_counts_words_and_not_links_or_marks():
    texts = ["two words !!! https://example.com/a", "just three words", "ab " * 100, "cd " * 101]
    dataset = prepared(make_posts(100) + [Post(text, "twitter", "u0", 0.0) for text in texts])
    assert dataset.dropped == {"under 3 words": 1, "over 100 words": 1}


def test_the_data_seed_alone_decides_the_splits():
    posts = make_posts(200)
    assert prepared(posts).fingerprint == prepared(posts).fingerprint
    assert prepared(posts).test != prepared(posts, seed=1).test


def test_a_benchmark_keeps_its_splits_and_loses_only_exact_copies():
    lines = {
        "train": ["so {} .", "the soup was {} !", "the soup was very {} ."],
        "dev": ["{} ."],
        "test": ["the soup was {} ."],
    }
    posts = [
        Post(line.format(style), style, split=split)
        for split, own in lines.items()
        for style in ("bad", "good")
        for line in own
    ]
    dataset = prepared(posts)
    assert dataset.segmentation == "spaces"
    assert [e.text for e in dataset.train[:2]] == ["so bad .", "the soup was very bad ."]
    assert [e.tokens for e in dataset.dev] == [("bad", "."), ("good", ".")]
    with pytest.raises(InputError, match=r"add dev\.bad"):
        prepared([post for post in posts if post.split != "dev"])


@pytest.mark.parametrize(
    ("posts", "cause"),
    [
        ([], "no posts"),
        (make_posts(100)[::2], r"one style only \('facebook'\)"),
        (make_posts(19), "9 'twitter' posts"),
        ([replace(post, text="the same three") for post in make_posts(100)], "distinct posts"),
    ],
)
def test_a_corpus_that_cannot_be_split_is_refused_with_a_cure(posts, cause):
    with pytest.raises(InputError, match=cause):
        prepared(posts)


def test_a_dataset_survives_its_files():
    posts = [replace(post, text=f"今天\u2028{post.text}\n#很 好#") for post in make_posts(100)]
    pair = CrossPost("u0", {"facebook": posts[0].text, "twitter": posts[1].text})
    dataset = prepared(posts, [pair])
    again = Dataset.from_files(dataset.to_files())
    assert dataset.segmentation == "jieba"
    assert (again.train, again.dev, again.test) == (dataset.train, dataset.dev, dataset.test)
    assert again.cases("test") == dataset.cases("test")
    assert again.to_files() == dataset.to_files()


def test_near_copies_agree_with_comparing_every_pair_directly(monkeypatch):
    monkeypatch.setattr(preparation, "_CHUNK", 7)
    monkeypatch.setattr(preparation, "_BLOCK", 70)
    rng = random.Random(0)
    held_out = [tuple(rng.choices(WORDS[:60], k=rng.randint(3, 20))) for _ in range(20)]
    posts = [
        (*rng.choice(held_out)[: rng.randint(0, 12)], *rng.choices(WORDS[:60], k=n % 9))
        for n in range(200)
    ]
    frequency = Counter(word for post in posts for word in set(post))

    def mass(words):
        return sum(math.log(201 / (frequency[word] + 0.5)) ** 2 for word in set(words))

    def is_near(one, two):
        runs = [{words[i : i + 3] for i in range(len(words) - 2)} for words in (one, two)]
        is_excerpt = len(runs[0] & runs[1]) >= max(4, 0.7 * min(map(len, runs)))
        cosine = mass(set(one) & set(two)) / math.sqrt(mass(one) * mass(two)) if one else 0
        return is_excerpt or cosine >= 0.7

    expected = [any(is_near(post, held) for held in held_out) for post in posts]
    assert 20 < sum(expected) < 180
    assert near_copies(posts, held_out).tolist() == expected


@pytest.mark.slow
def test_senate_has_the_papers_split_sizes_references_and_no_leaked_cross_post(shared):
    corpus = load_corpus(shared / "data" / "senate")
    dataset = prepare(corpus, DataSettings())
    assert (len(dataset.dev), len(dataset.test)) == (2000, 2000)
    assert all(case.references for case in dataset.cases("test"))
    held_out = {example.text for example in dataset.dev + dataset.test}
    trained = {example.text for example in dataset.train}
    pairs = [set(pair.texts.values()) for pair in corpus.cross_posts]
    assert not any(pair & held_out and pair & trained for pair in pairs)


def test_each_post_is_prepared_by_its_own_platforms_rule():
    posts = [
        Post(text=f"今天 下雨 {split} @jo介绍 了", style=style, split=split)
        for split in ("train", "dev", "test")
        for style in ("twitter", "weibo")
    ]
    dataset = prepare(Corpus("mixed", posts), DataSettings())
    assert {e.style: "介绍" in e.tokens for e in dataset.train} == {"twitter": True, "weibo": False}
