"""The generated corpus has the properties that make it a test of methods and metrics."""

import hashlib
import json
import random
import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import product

import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from xstyle.corpus.planted import compose, generate, gloss, slot_options, tables, topic_rules
from xstyle.corpus.preparation import prepare
from xstyle.errors import InputError
from xstyle.metrics.facts import PlantedTruth
from xstyle.settings import KNOBS, DataSettings
from xstyle.text.tokens import HAN, MENTION, Tokeniser, is_word

pytestmark = pytest.mark.slow

TOKENISERS = {"zh": cache(Tokeniser("jieba")), "en": cache(Tokeniser("words"))}
SMALL = DataSettings(planted_authors=20, planted_posts=2000)
PLAIN = replace(SMALL, context=0, drift=0, rarity=0, distractors=0)


@pytest.fixture(scope="module", params=["zh", "en"])
def language(request):
    return request.param


@pytest.fixture(scope="module")
def dataset(language):
    settings = DataSettings(planted_posts=8000)
    return prepare(generate(language, settings), settings)


@cache
def plain(language):
    return generate(language, PLAIN)


def slot_of(language):
    return {word: slot for slot, words in slot_options(language).items() for word in words}


def test_the_corpus_is_rich_enough_to_survive_preparation(dataset):
    tokens = Counter(token for post in dataset.train for token in post.tokens)
    assert dataset.generated
    assert sum(map(is_word, tokens)) >= 1500
    assert len({post.user for post in dataset.train}) == 200
    assert sum(dataset.dropped.values()) < 0.02 * len(dataset.train)
    assert tokens[MENTION] > 100
    assert any("https://" in post.text for post in dataset.train)
    assert all(case.references for case in dataset.cases("test"))
    assert not any(post.references for post in dataset.train)


def test_a_reference_differs_from_its_post_in_slot_words_alone(language, dataset):
    slots, with_three = slot_of(language), 0
    cases = dataset.cases("test") + dataset.cases("dev")
    for case in cases:
        post, reference = case.example.tokens, dataset.tokeniser(case.references[0])
        assert [slots.get(w, w) for w in post] == [slots.get(w, w) for w in reference]
        with_three += sum(word in slots for word in post) >= 3
    assert with_three > 0.85 * len(cases)


def test_a_habit_word_is_one_token_and_has_no_other_role(language):
    rng, options = random.Random(0), slot_options(language)
    topics, slots = topic_rules(language, 0), slot_of(language)
    for _ in range(2000):
        draft = compose(rng.choice(topics), "post", rng.random)
        words = {slot: rng.choice(options[slot]) for slot in options}
        tokens = TOKENISERS[language](draft.format_map(words))
        expected = [words[slot] for slot in re.findall(r"\{(\w+)\}", draft)]
        assert [token for token in tokens if token in slots] == expected, draft
        if language == "zh":  # `habit_recovery` finds Chinese options as substrings
            assert not any(word in draft for word in slots), draft


def test_jieba_glues_no_habit_word_to_any_possible_neighbour():
    data, options, tokeniser = tables("zh"), slot_options("zh"), TOKENISERS["zh"]

    def words(*names):
        lists = [data["words"], *data["topics"].values()]
        return {word for each in lists for name in names for word in each.get(name, "").split()}

    qualities = words("good", "bad", "glad", "upset")
    endings = qualities | words("never", "never_again", "afterthought")
    followers = words("past", "future", "now", "finally", "intend", "think")
    nouns = words("thing")
    texts = [
        *((word, f"的{noun}{word}好看") for word, noun in product(options["intensifier"], nouns)),
        *((word, word + after) for word, after in product(options["intensifier"], qualities)),
        *((word, before + word) for word, before in product(options["particle"], endings)),
        *((word, word + after) for word, after in product(options["pronoun"], followers)),
    ]
    assert [text for word, text in texts if word not in tokeniser(text)] == []


def test_a_classifier_is_as_good_as_the_papers_on_posts_and_on_references(dataset):
    vectoriser = CountVectorizer(analyzer=list, binary=True)
    features = vectoriser.fit_transform([post.tokens for post in dataset.train])
    model = LogisticRegression(C=0.1).fit(features, [post.style for post in dataset.train])
    cases = dataset.cases("dev") + dataset.cases("test")
    posts = vectoriser.transform([case.example.tokens for case in cases])
    references = vectoriser.transform([dataset.tokeniser(case.references[0]) for case in cases])
    assert 0.80 < model.score(posts, [case.example.style for case in cases]) < 0.92
    assert 0.80 < model.score(references, [case.target for case in cases]) < 0.92


def test_no_common_token_gives_the_platform_away(dataset):
    counts = defaultdict(Counter)
    for post in dataset.train:
        for token in set(post.tokens):
            counts[token][post.style] += 1
    common = [count for count in counts.values() if count.total() >= 100]
    # The most telling words are planted at 13 to 3, and the draw of authors adds noise.
    assert max(max(count.values()) / count.total() for count in common) < 0.95


def dependence_on_author(habits):
    """Per slot, the p-value of the author-by-option table on one platform."""
    used = defaultdict(Counter)
    for post in generate("en", replace(SMALL, habits=habits)).posts:
        if post.style == "journal":
            used[post.user].update(TOKENISERS["en"](post.text))
    table = pd.DataFrame(used).fillna(0)
    return [
        chi2_contingency(table.filter(words, axis=0)).pvalue
        for words in slot_options("en").values()
    ]


def test_the_habits_setting_scales_the_authors_signal_down_to_nothing():
    for none, half, whole in zip(*map(dependence_on_author, (0, 0.5, 1)), strict=True):
        assert none > 0.005
        assert 1e-10 > half >= whole


def test_a_habit_on_one_platform_says_nothing_about_the_other():
    habits = generate("en", DataSettings(planted_authors=2000, planted_posts=4000)).habits
    for slot, words in slot_options("en").items():
        pairs = Counter(tuple(style[slot] for style in own.values()) for own in habits.values())
        assert chi2_contingency([[pairs[a, b] for a in words] for b in words]).pvalue > 0.001


def test_the_seed_fixes_the_corpus(language):
    tiny = replace(SMALL, planted_posts=200)
    assert generate(language, tiny) == generate(language, tiny)
    assert generate(language, tiny).posts != generate(language, replace(tiny, seed=1)).posts


def test_with_its_knobs_at_zero_it_is_the_corpus_that_stored_runs_were_trained_on(language):
    corpus = plain(language)
    posts = [[p.text, p.style, p.user, p.time, p.references] for p in corpus.posts]
    checksum = hashlib.sha256(json.dumps([posts, corpus.habits]).encode()).hexdigest()[:16]
    assert checksum == {"zh": "23016e526508520d", "en": "95dbe700e22bd3b3"}[language]


def turned(language, **knob):
    """Each post without any knob, and with this one."""
    before, after = plain(language).posts, generate(language, replace(PLAIN, **knob)).posts
    pairs = list(zip(before, after, strict=True))
    assert all((a.user, a.style, a.time) == (b.user, b.style, b.time) for a, b in pairs)
    return pairs


def swaps(language, pairs):
    """Each changed word, which must be a slot's: its post, slot, place and the post's tokens."""
    slots, tokeniser = slot_of(language), TOKENISERS[language]
    for old, new in (pair for pair in pairs if pair[0].text != pair[1].text):
        tokens = tokeniser(new.text)
        for place, (was, word) in enumerate(zip(tokeniser(old.text), tokens, strict=True)):
            if was != word:
                assert slots[was] == slots[word]
                yield new, slots[word], place, tokens


def test_context_changes_a_habit_only_in_its_other_context(language):
    data, changed, words = tables(language), Counter(), defaultdict(set)
    lists = [data["words"], *data["topics"].values()]
    complaints = " ".join(each.get(name, "") for each in lists for name in ("bad", "upset"))
    complaints = tuple(complaints.replace("_", "").split())
    for post, slot, place, tokens in swaps(language, turned(language, context=1)):
        changed[slot] += 1
        words[post.user, post.style, slot].add(tokens[place])
        if slot == "intensifier":
            assert "".join(tokens[place + 1 :]).startswith(complaints), post.text
        if slot == "pronoun":
            assert {",", "，"} & set(tokens[:place]), post.text
    assert set(changed) == {"intensifier", "pronoun", "emoticon"} and min(changed.values()) > 100
    assert {len(second) for second in words.values()} == {1}


def test_context_changes_the_emoticon_on_every_second_topic():
    things = [topic["thing"].split() for topic in tables("en")["topics"].values()]
    even, odd = ({word for words in things[first::2] for word in words} for first in (0, 1))
    found = swaps("en", turned("en", context=1))
    posts = [set(tokens) for _, slot, _, tokens in found if slot == "emoticon"]
    assert sum(bool(post & odd) for post in posts) > 0.9 * len(posts)
    assert sum(bool(post & (even - odd)) for post in posts) < 0.1 * len(posts)


def test_drift_changes_a_habit_once_and_for_good(language):
    pairs, later = turned(language, drift=0.5), defaultdict(list)
    for post, slot, place, tokens in swaps(language, pairs):
        later[post.user, post.style, slot].append((post.time, tokens[place]))
    assert all(len({word for _, word in uses}) == 1 for uses in later.values())
    assert 0.3 < len(later) / (20 * 2 * 5) < 0.5  # a habit may change into the same word
    slots, followed = slot_of(language), []
    for _, post in pairs:
        for word in slots.keys() & TOKENISERS[language](post.text):
            if (uses := later.get((post.user, post.style, slots[word]))) and post.time > uses[0][0]:
                followed.append(word == uses[0][1])
    assert sum(followed) > 0.95 * len(followed)


def test_rarity_leaves_out_that_share_of_the_particles_and_nothing_else(language):
    particle = re.compile(rf"(, )?({'|'.join(slot_options(language)['particle'])})(?![a-z])")
    pairs = turned(language, rarity=0.6)
    changed = [(old, new) for old, new in pairs if old != new]
    for old, new in changed:
        [(style, (reference,))] = old.references.items()
        assert new.text == particle.sub("", old.text)
        assert new.references == {style: (particle.sub("", reference),)}
    had_one = sum(bool(particle.search(old.text)) for old, _ in pairs)
    assert len(changed) / had_one == pytest.approx(0.6, abs=0.04)


def test_distractors_turn_that_share_of_posts_into_quotations_of_one_other_author(language):
    changed = [(old, new) for old, new in turned(language, distractors=0.3) if old != new]
    assert len(changed) / 2000 == pytest.approx(0.3, abs=0.03)
    habits, slots, best = plain(language).habits, slot_of(language), []
    for old, new in changed:
        _, quoted = re.split("说：| says: ", new.text)
        before, after = map(TOKENISERS[language], (old.text, quoted))
        assert [slots.get(w, w) for w in before] == [slots.get(w, w) for w in after]
        assert not new.references
        used = slots.keys() & after
        best.append({name for name in habits if used <= {*habits[name][new.style].values()}})
    assert sum(map(bool, best)) > 0.85 * len(best)
    assert sum(new.user in fit for (_, new), fit in zip(changed, best, strict=True)) < 0.15 * len(
        best
    )


def test_quotations_are_trained_on_and_never_held_out(dataset):
    def quotations(posts):
        return sum(bool(re.search("说：| says: ", post.text)) for post in posts)

    assert quotations(dataset.train) > 0.1 * len(dataset.train)
    assert quotations(dataset.dev + dataset.test) == 0


def test_every_true_rewrite_is_faithful_and_every_post_grammatical(language):
    truth, posts = PlantedTruth(language), generate(language, SMALL).posts[::4]
    pairs = [(p.text, text) for p in posts for (text,) in (p.references or {0: [p.text]}).values()]
    assert set(truth.factual_errors(pairs)) == {None}
    assert set(truth.meaning(pairs)) == set(truth.grammar(pairs)) == {1}


@pytest.mark.parametrize(
    "change",
    [
        *({knob: share} for knob in KNOBS for share in (1.5, -0.1)),
        {"planted_authors": 0},
        {"planted_posts": 5},
    ],
)
def test_an_impossible_setting_is_named(change):
    with pytest.raises(InputError, match=f"data.{next(iter(change))}"):
        generate("en", replace(SMALL, **change))


@pytest.fixture(scope="module")
def posts():
    return [post.text for post in generate("zh", DataSettings(planted_posts=4000)).posts]


@pytest.mark.parametrize(
    ("text", "english"),
    [
        (
            "我昨天在夜市吃了招牌的饺子，真的非常好吃哈哈！[捂脸]",
            "I yesterday at night-market ate signature dumplings, really very tasty (haha)! "
            "[facepalm]",
        ),
        ("小孙说明晚要在北京的茶馆", "Sun says tomorrow-night will at Beijing's teahouse"),
        ("小 孙 说明 晚要 。", "Sun says tomorrow-night will."),  # as jieba miscuts it
        (
            "@USER tm开心～[doge] https://a.example/tm",
            "@USER tm(damn) happy~ [doge] https://a.example/tm",
        ),
    ],
)
def test_a_gloss_follows_the_words(text, english):
    assert gloss(text) == english


@pytest.mark.parametrize("text", ["", "plain English", "！！", "tm", "我喜欢饺子", "好吃[嘻嘻]"])
def test_text_without_chinese_or_with_an_unknown_word_has_no_gloss(text):
    assert gloss(text) is None


def test_every_generated_post_is_glossed_with_no_chinese_left(posts):
    for post in posts:
        assert gloss(post).replace("😂", "").isascii(), post


def test_every_token_is_glossed_alone_and_in_any_order(posts):
    tokenised = [list(Tokeniser("jieba")(post)) for post in posts]
    words = {token for tokens in tokenised for token in tokens if HAN.search(token)}
    assert [word for word in words if not gloss(word)] == []
    order = random.Random(0)
    for tokens in tokenised[:300]:
        order.shuffle(tokens)
        assert gloss("".join(tokens)), tokens


def test_swapping_one_habit_for_another_shows_in_the_gloss():
    for options in slot_options("zh").values():
        assert len({gloss(f"好吃{option}") for option in options}) == len(options)
