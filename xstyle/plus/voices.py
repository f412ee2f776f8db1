"""Generated voices, and stripping a post of its own.

Real authors in one corpus often sound alike. These voices differ widely, and part of each is
drawn at random, so that a model can get it only from the history.
"""

import tomllib
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from importlib.resources import files
from random import Random
from typing import Any

import regex

LINK = "\ue000"  # stands for a link, which no habit may touch
Habit = Callable[[str, Random], str]
EMOJI = regex.compile(r"(?:(?=\p{Extended_Pictographic}|\p{Regional_Indicator})\X)")
_HASHTAG = regex.compile(r"(?<![\w&])#(\p{L}\w*)")
_LAST_HASHTAG = regex.compile(
    rf"(?<=[.!?:\"”){LINK}\p{{So}}\ufe0f]|#\w+) #\p{{L}}\w*(?=[ {LINK}]*$)"
)
_CAMEL = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})|(?<=\p{Lu}{2})(?=\p{Lu}\p{Ll}{2})")
_QUOTED = regex.compile(r'("[^"]*"|“[^”]*”)')
_STOP = regex.compile(r"(?<=\p{Ll}{3}|\b\p{Ll}{2}|\d|\p{Lu}{2})(?<!\b\p{Lu}\p{Ll}{1,3})(?:\.|!+)")
_INNER_STOP = regex.compile(_STOP.pattern + r" (?=\p{L})")
_ENDING = regex.compile(rf"(.*?)([.!]*)((?: {LINK})*)", regex.DOTALL)
_KEYWORD = regex.compile(r"(?<![\w#@'’-])\p{L}{5,}(?![\w'’-])")
_SUBJECT = regex.compile(r"^I(?:['’]m| am) (?=\p{Ll}+ (?:to|that|for|of|at|with)\b)(\p{Ll})")


@cache
def tables(language: str) -> dict[str, Any]:
    return tomllib.loads((files(__package__) / "voices.toml").read_text("utf-8"))[language]


def entries(language: str, name: str) -> list[str]:
    return [entry.replace("_", " ") for entry in tables(language)[name].split()]


@cache
def _variants(name: str) -> dict[str, list[str]]:
    lines = (line.split() for line in tables("english")[name].strip().splitlines())
    return {u.replace("_", " "): [v.replace("_", " ") for v in rest] for u, *rest in lines}


@cache
def _grave(language: str) -> regex.Pattern[str]:
    start = r"\b" * (language == "english")
    return regex.compile(rf"(?i){start}(?:{'|'.join(entries(language, 'grave'))})")


def is_grave(text: str, language: str = "english") -> bool:
    return bool(_grave(language).search(text))


class Swaps:
    """Replaces whole words, outside quotations."""

    def __init__(self, swaps: Mapping[str, str]) -> None:
        self._swaps = swaps

    def __call__(self, text: str, rng: Random) -> str:
        def swap(found: regex.Match[str]) -> str:
            words = found[0].replace("’", "'")
            if words in self._swaps:
                return self._swaps[words]
            # Elsewhere a capital marks a name.
            is_first = found.string[: found.start()].rstrip()[-1:] in ".!?"
            lower = self._swaps.get(words.lower(), "") if is_first else ""
            return lower[0].upper() + lower[1:] if lower else found[0]

        parts = _QUOTED.split(text)
        parts[::2] = [_swappable().sub(swap, part) for part in parts[::2]]
        return "".join(parts)


@cache
def _swappable() -> regex.Pattern[str]:
    groups = [_variants(name) for name in ("short", "casual", "contractions")]
    forms = {form for group in groups for usual in group for form in (usual, *group[usual])}
    forms |= {form.replace("'", "’") for form in forms} | {f[0].upper() + f[1:] for f in forms}
    return regex.compile(r"(?<![^\s(])\L<forms>(?![\w'’/&-]|\.\w)", forms=forms)


@cache
def _standard(*names: str) -> dict[str, str]:
    ambiguous = set(entries("english", "ambiguous"))
    pairs = ((v, usual) for name in names for usual, some in _variants(name).items() for v in some)
    return {variant: usual for variant, usual in pairs if variant not in ambiguous}


def split_hashtags(text: str) -> tuple[str, list[str]]:
    """A post without the hashtags that follow its last sentence, and those hashtags."""
    labels = []
    while found := _LAST_HASHTAG.search(text):
        labels.append(found[0].strip())
        text = text[: found.start()] + text[found.end() :]
    return text, labels[::-1]


def spelt_out(text: str) -> str:
    """Short forms in full, and hashtags as words."""
    text = _HASHTAG.sub(lambda found: _CAMEL.sub(" ", found[1]), text)
    return Swaps(_standard("short"))(text, Random(0))


def plain(text: str) -> str:
    """A post with as little voice as rules can leave it."""
    text = spelt_out(" ".join(EMOJI.sub("", split_hashtags(text)[0]).split()))
    body, stop, links = _ENDING.fullmatch(text).groups()  # type: ignore[union-attr]
    is_open = not stop and body[-1:].isalnum()
    return body + ("." if is_open or len(stop) > 1 else stop) + links


class Voice:
    """A few habits, each of which shows in its own share of the posts."""

    def __init__(self, rng: Random, words: Sequence[str] = ()) -> None:
        """With `words`, it may make a sign-off, an opening or a hashtag of any of them."""
        self._rng, self._words = rng, words
        self._habits: list[tuple[Habit, float]] = []
        self._add_wording()
        self._add_marks()
        self._add_extras()
        if self._has(0.3):
            self._habits.append((lambda text, _: text.lower(), rng.choice((1, 1, 0.9))))
        elif self._has(0.02):
            self._habits.append((lambda text, _: text.upper(), 1))

    def __call__(self, text: str, rng: Random) -> str:
        for habit, rate in self._habits:
            text = habit(text, rng) if rng.random() < rate else text
        return text

    def _has(self, chance: float) -> bool:
        return self._rng.random() < chance

    def _add(self, habit: Habit) -> None:
        self._habits.append((habit, self._rng.choice((1, 1, 0.9, 0.7, 0.5, 0.3))))

    def _some(self, name: str, most: int) -> list[str]:
        return self._rng.sample(entries("english", name), self._rng.randint(1, most))

    def _swaps(self, name: str, share: float) -> Swaps:
        rng, variants = self._rng, _variants(name).items()
        chosen = {u: some[0] if self._has(0.7) else rng.choice(some) for u, some in variants}
        return Swaps({usual: chosen[usual] for usual in chosen if self._has(share)})

    def _add_wording(self) -> None:
        register = self._rng.random()
        if register < 0.25:  # formal
            standard = Swaps(_standard("casual", "contractions") | {"Thanks": "Thank you"})
            self._habits += [(standard, 1), (partial(_stops, ".", "."), 1)]
            return
        if register > 0.5:
            self._habits.append((self._swaps("contractions", 0.95), 1))
        if register > 0.7:
            self._habits.append((self._swaps("casual", 0.6), 1))
        if self._has(0.35):
            self._habits.append((self._swaps("short", self._rng.choice((0.2, 0.5, 0.9))), 1))
        if self._has(0.3):
            self._add(lambda text, _: _SUBJECT.sub(lambda found: found[1].upper(), text))
        if self._has(0.06):
            self._habits.append((lambda text, _: regex.sub(r"(?<=\w)['’](?=[tm]\b)", "", text), 1))
        if self._has(0.4):
            last = self._rng.choice(("!", "!", "!", "!!", "!!!", "", "", "", "...", " ~"))
            between = last if last[:1] in ("!", ".") and self._has(0.7) else "."
            self._add(partial(_stops, between, last))

    def _add_marks(self) -> None:
        if self._has(0.04):
            self._add(lambda text, _: _INNER_STOP.sub(lambda found: f"{found[0][:-1]}\n", text))
        if self._has(0.1):
            self._add(_hash_a_word)

    def _add_extras(self) -> None:
        rng = self._rng
        if self._has(0.1):
            own = self._words and self._has(0.4)
            openers = [self._word() + rng.choice(",:!")] if own else self._some("openers", 2)
            self._add(partial(_open, openers))
        if self._has(0.2):
            own = self._words and self._has(0.6)
            self._add(partial(_close, [self._sign_off()] if own else self._some("closers", 2), []))
        if self._has(0.25):
            cheerful, quiet = self._some("cheerful_emoji", 3), self._some("quiet_emoji", 1)
            some = cheerful + quiet * self._has(0.3)
            some = [each * 2 for each in some] if self._has(0.1) else some
            self._add(partial(_close, some, self._some("sad_emoji", 1) * self._has(0.3)))
        if self._has(0.12):
            self._add(_close_with_keyword)
        if self._has(0.1):
            own = self._words and self._has(0.5)
            signature = ["#" + self._word() + self._word() * self._has(0.5)] if own else []
            self._add(partial(_close, signature or self._some("moods", 3), signature))

    def _word(self) -> str:
        word = self._rng.choice(self._words)
        return word.capitalize() if self._has(0.6) else word

    def _sign_off(self) -> str:
        rng = self._rng
        initials = "".join(rng.sample("ABCDEFGHJKLMNPRSTW", rng.randint(1, 2)))
        name = rng.choice((initials, self._word(), f"{self._word()} {self._word()}"))
        marks = rng.choice(("- ", "-", "— ", "– ", "~", "// ", "", "", "^"))
        return marks + name + rng.choice(("", "", "", ".", "!"))


def _stops(between: str, last: str, text: str, rng: Random) -> str:
    """End sentences with these marks, but exclaim at no bad news."""
    if is_grave(text):
        between, last = (("." if "!" in mark else mark) for mark in (between, last))
    body, stop, links = _ENDING.fullmatch(text).groups()  # type: ignore[union-attr]
    parts = _QUOTED.split(body)
    parts[::2] = [_INNER_STOP.sub(f"{between} ", part) for part in parts[::2]]
    return "".join(parts) + (last if stop and not regex.search(r"\.\w$", body) else stop) + links


def _open(openers: Sequence[str], text: str, rng: Random) -> str:
    return text if is_grave(text) else f"{rng.choice(openers)} {text}"


def _close(usual: Sequence[str], grave: Sequence[str], text: str, rng: Random) -> str:
    choices = grave if is_grave(text) else usual
    body, stop, links = _ENDING.fullmatch(text).groups()  # type: ignore[union-attr]
    return f"{body}{stop} {rng.choice(choices)}{links}" if choices else text


def _keyword(text: str, rng: Random) -> regex.Match[str] | None:
    """One of the longest words, which are the likeliest to name the subject."""
    found = sorted(_KEYWORD.finditer(_QUOTED.sub(lambda q: " " * len(q[0]), text)), key=_size)
    nouns = [each for each in found if not each[0].endswith(("ly", "ed", "ing"))]
    return rng.choice(nouns[-2:]) if nouns else None


def _size(found: regex.Match[str]) -> int:
    return len(found[0])


def _hash_a_word(text: str, rng: Random) -> str:
    found = _keyword(text, rng)
    return f"{text[: found.start()]}#{text[found.start() :]}" if found else text


def _close_with_keyword(text: str, rng: Random) -> str:
    tags = [f"#{found[0]}"] if (found := _keyword(text, rng)) else []
    return _close(tags, tags, text, rng)
