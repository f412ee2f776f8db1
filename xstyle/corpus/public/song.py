"""Song dynasty poets who wrote both shi and ci: linked authors on two "platforms"."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from xstyle.corpus.public.downloads import Files
from xstyle.corpus.public.records import write_records
from xstyle.errors import InputError

FEWEST_SENTENCES = 150  # per poet and form
MOST_SENTENCES = 600
_FORMS = {"poet": "shi", "ci": "ci"}  # as the source's file names begin
_ANONYMOUS = "无名氏"
_SENTENCE = re.compile(r"[^。？！]*[。？！]")
_CLEAN = re.compile(r"[\u4e00-\u9fff，]{4,39}[。？！]")
_FEWEST_USES = 10
_LOPSIDED = 10  # times as frequent in one form as in the other


class _Poem(NamedTuple):
    id: str
    poet: str
    form: str
    text: str


def build(files: Files) -> Files:
    """One post a sentence, in simplified characters."""
    poems = _poems(files)
    giveaways = _giveaways(poems)
    seen: set[str] = set()
    works: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(dict)
    for poem in poems:
        sentences = dict.fromkeys(_SENTENCE.findall(poem.text))
        kept = [
            text
            for text in sentences
            if _CLEAN.fullmatch(text) and text not in seen and giveaways.isdisjoint(text)
        ]
        seen.update(kept)
        works[poem.poet, poem.form][poem.id] = kept
    records = (
        {"user": poet, "platform": form, "time": None, "text": text, "poem": poem}
        for poet in sorted({poet for poet, _ in works})
        if all(
            sum(map(len, works[poet, form].values())) >= FEWEST_SENTENCES
            for form in _FORMS.values()
        )
        for form in _FORMS.values()
        for poem, text in _sample(works[poet, form])
    )
    return {"posts.jsonl": write_records(records)}


def _poems(files: Files) -> list[_Poem]:
    """The poems of the poets who have both forms: shi and then ci, in the source's order."""
    try:
        from opencc import OpenCC
    except ModuleNotFoundError:  # as in the conda environment
        raise InputError("song needs the opencc package: run `pip install opencc`") from None
    simplify = OpenCC("t2s").convert
    volumes = {}
    for path, data in files.items():
        kind, _, number, _ = path.rpartition("/")[2].split(".")  # ci.song.1000.json
        volumes[_FORMS[kind], int(number)] = data
    poems = [
        _Poem(f"{form}-{number}-{place}", poem["author"], form, "".join(poem["paragraphs"]))
        for form, number in sorted(volumes, key=lambda key: (key[0] == "ci", key[1]))
        for place, poem in enumerate(json.loads(volumes[form, number]))
    ]
    names = {name: simplify(name) for name in {poem.poet for poem in poems}}
    shi, ci = ({names[p.poet] for p in poems if p.form == form} for form in _FORMS.values())
    poets = (shi & ci) - {_ANONYMOUS}
    # Only the editors of the ci use the pause mark.
    return [
        poem._replace(poet=names[poem.poet], text=simplify(poem.text).replace("、", "，"))
        for poem in poems
        if names[poem.poet] in poets
    ]


def _giveaways(poems: list[_Poem]) -> set[str]:
    """Uncommon characters found almost only in one form.

    The two forms come from different editions, so these are mostly the editors' variant
    spellings (簷 for 檐), which would tell a classifier the form without any style.
    """
    shi, ci = (Counter("".join(p.text for p in poems if p.form == f)) for f in _FORMS.values())
    giveaways = set()
    for character, uses in (shi + ci).items():
        low, high = sorted((shi[character] / shi.total(), ci[character] / ci.total()))
        is_common = character.encode("gb2312", errors="ignore")
        if not is_common and uses >= _FEWEST_USES and high >= _LOPSIDED * low:
            giveaways.add(character)
    return giveaways


def _sample(poems: dict[str, list[str]]) -> Iterator[tuple[str, str]]:
    """Whole poems, in an order that their ids fix, for as long as they fit."""
    room = MOST_SENTENCES
    for poem in sorted(poems, key=lambda poem: hashlib.sha256(poem.encode()).hexdigest()):
        if len(poems[poem]) <= room:
            room -= len(poems[poem])
            yield from ((poem, text) for text in poems[poem])
