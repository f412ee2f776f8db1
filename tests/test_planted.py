import random
import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import product

import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from xstyle.corpus.planted import generate, slot_options
from xstyle.corpus.planted.grammar import compose, tables, topic_rules
from xstyle.corpus.preparation import prepare
from xstyle.corpus.settings import DataSettings
from xstyle.corpus.tokens import MENTION, Tokeniser, is_word
from xstyle.errors import InputError

TOKENISERS = {"zh": Tokeniser("jieba"), "en": Tokeniser("words")}
SMALL = DataSettings(planted_authors=20, planted_posts=2000)


@pytest.fixture(scope="module", params=["zh", "en"])
def language(request):
    return request.param


@pytest.fixture(scope="module")
def dataset(language):
    settings = DataSettings(planted_posts=8000)
    return prepare(generate(language, settings), settings)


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
    chance, options = random.Random(0), slot_options(language)
    topics, slots = topic_rules(language, 0), slot_of(language)
    for _ in range(2000):
        draft = compose(chance.choice(topics), "post", chance.random)
        words = {slot: chance.choice(options[slot]) for slot in options}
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
    assert max(max(count.values()) / count.total() for count in common) < 0.92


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
    assert generate(language, SMALL) == generate(language, SMALL)
    assert generate(language, SMALL).posts != generate(language, replace(SMALL, seed=1)).posts


@pytest.mark.parametrize(
    "change", [{"habits": 1.5}, {"habits": -0.1}, {"planted_authors": 0}, {"planted_posts": 5}]
)
def test_an_impossible_setting_is_named(change):
    with pytest.raises(InputError, match=f"data.{next(iter(change))}"):
        generate("en", replace(SMALL, **change))
