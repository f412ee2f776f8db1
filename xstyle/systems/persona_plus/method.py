"""Training `persona+`: count first, then train the network as `persona` does."""

from collections.abc import Sequence
from random import Random

from xstyle.settings import Settings
from xstyle.systems.generator import Item
from xstyle.systems.lessons import Lessons
from xstyle.systems.persona import Persona
from xstyle.systems.persona_plus.classifier import learn_style
from xstyle.systems.persona_plus.gains import learn_gains
from xstyle.systems.persona_plus.generator import PersonaPlusGenerator
from xstyle.systems.persona_plus.habits import learn_habits
from xstyle.systems.persona_plus.likelihood import count_moves
from xstyle.systems.persona_plus.offers import Offers
from xstyle.systems.persona_plus.pairs import Pair, both_ways, find_pairs
from xstyle.systems.persona_plus.rules import learn_rules
from xstyle.systems.persona_plus.tables import Tables
from xstyle.systems.persona_plus.wording import Wording, count_pairs, pairs_of
from xstyle.systems.shelves import evenly_spaced

_MOVE_EXAMPLES = 1500


class PersonaPlus(Persona):
    """The tables come before the first step, so that dev checks see the finished rewrites."""

    generator_class = PersonaPlusGenerator

    def __init__(
        self, generator: PersonaPlusGenerator, lessons: Lessons, settings: Settings
    ) -> None:
        super().__init__(generator, lessons, settings)
        generator.keep(learn_tables(generator, lessons).to_bytes())


def learn_tables(generator: PersonaPlusGenerator, lessons: Lessons) -> Tables:
    profile, posts, settings = generator.profile, lessons.posts, generator.settings.voice
    size, style = len(profile.vocabulary), profile.style_number
    encoded = [pairs_of(profile.vocabulary.encode(post.tokens), size) for post in posts]
    counts = count_pairs(profile, posts, encoded, settings.profiles)
    pairs = find_pairs(posts) if settings.cross_posts else []
    rules = learn_rules(profile, posts, pairs, Wording(profile, counts).platforms)
    habits = learn_habits(profile, posts)

    def without(some: Sequence[Pair]) -> Wording:
        paired = {post.id for pair in some for post in pair}
        rows = [row for row, post in enumerate(posts) if post.id not in paired]
        rest = count_pairs(profile, [posts[n] for n in rows], [encoded[n] for n in rows], True)
        return Wording(profile, rest)

    halves = [(half, without(half)) for half in (pairs[::2], pairs[1::2]) if half]
    gains = learn_gains(profile, halves, Offers(profile, rules, habits, settings))

    chance = Random(0)
    examples = [
        (Item(post.tokens, style(twin.style)), twin.tokens)
        for post, twin in both_ways(evenly_spaced(pairs, _MOVE_EXAMPLES // 2))
    ] or [lessons.reconstruction(post, chance) for post in evenly_spaced(posts, _MOVE_EXAMPLES)]
    moves = (
        (item.style, generator.moves(item.source, output, item.style)) for item, output in examples
    )
    weights = learn_style(encoded, [style(post.style) for post in posts], size)
    return Tables(counts, weights, habits, rules, gains, count_moves(moves, len(profile.styles)))
