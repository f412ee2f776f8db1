"""Does `faithful` fail real posts with one fact changed, and pass harmless edits of them?

Run `python benchmarks/faithfulness.py CORPUS [dev|test] [POSTS]`. It prints the share that fails
for each kind of edit, and on standard error the edits that it got wrong. Every second false edit
is hidden under a harmless one. The word lists are model-written.
"""

import random
import re
import sys
from collections.abc import Callable, Sequence

import pandas as pd

from xstyle.metrics.evaluator import Evaluator
from xstyle.presets import resolve_settings
from xstyle.runs.plan import load_dataset

Edit = Callable[[str, random.Random], str]
SHORT = "with=w/ and=& government=gov't national=nat'l because=b/c people=ppl information=info "
SHORT += "committee=cmte today=2day about=abt through=thru administration=admin American=Amer."
SYNONYMS = "help=assist important=vital glad=happy great=wonderful need=require discuss=talk_about "
SYNONYMS += (
    "many=lots_of big=large bill=legislation protect=safeguard begin=start show=demonstrate "
)
SYNONYMS += "students=pupils children=kids folks=people ensure=make_sure enjoyed=liked keep=retain"
CONTRACTIONS = "I_am=I'm do_not=don't it_is=it's we_are=we're I_have=I've I_will=I'll is_not=isn't "
CONTRACTIONS += "I'm=I_am don't=do_not it's=it_is can't=cannot I'll=I_will we're=we_are"
NUMERALS = "two=2 three=3 four=4 five=5 ten=10 2=two 3=three 4=four 5=five 10=ten 20=twenty"
NAMES = "Miller Nguyen Portugal Dayton Boeing Hernandez Nevada Patricia Kenya Baltimore"
PROSE = r"(?<![\w@#/.:'’-])"  # not inside a link, a mention or a hashtag


def swapping(table: str, count: int = 0) -> Edit:
    pairs = dict(entry.replace("_", " ").split("=") for entry in table.split())
    pattern = re.compile(rf"{PROSE}({'|'.join(pairs)})(?=[ !?]|, |\.?$|\. )")
    return lambda text, _: pattern.sub(lambda found: pairs[found[1]], text, count=count)


def one_of(pattern: str, change: Callable[[str, random.Random], str]) -> Edit:
    def edit(text: str, rng: random.Random) -> str:
        if not (matches := list(re.finditer(pattern, text))):
            return text
        found = rng.choice(matches)
        return text[: found.start()] + change(found[0], rng) + text[found.end() :]

    return edit


def affirmed(negation: str, _: random.Random) -> str:
    whole = {"can't": "can", "won't": "will", "cannot": "can", "never": "always", "no": "some"}
    return whole.get(negation, negation.removesuffix("n't").removesuffix(" not"))


def lower_case(text: str, _: random.Random) -> str:
    return " ".join(word if "/" in word else word.lower() for word in text.split(" "))


HARMLESS: dict[str, Edit] = {
    "lower case": lower_case,
    "short forms": swapping(SHORT),
    "contractions": swapping(CONTRACTIONS),
    "numerals": swapping(NUMERALS),
    "synonyms": swapping(SYNONYMS, 2),
    "hash sign": one_of(r"(?<= )[A-Za-z]{6,}(?=[ .,])", lambda word, _: f"#{word}"),
    "emoji, marks": lambda text, rng: (
        re.sub(r"(?<=[a-z]{3})\.(?= [A-Z]|$)", "!!", text) + rng.choice([" 🇺🇸", " :)"])
    ),
    "no articles": lambda text, _: re.sub(r" (?:the|a|an) ", " ", text),
    "interjection": lambda text, rng: f"{rng.choice(['ICYMI:', 'Well,', 'Hey all,'])} {text}",
    "first sentence": lambda text, _: re.split(r"(?<=[a-z]{4}[.!]) (?=[A-Z])", text)[0],
}
FALSE: dict[str, Edit] = {
    "negation added": one_of(
        r"(?<= )(?:is|are|was|were|will|should|must|can|would)(?= (?!not|never)[a-z])",
        lambda verb, _: f"{verb} not",
    ),
    "negation removed": one_of(r"(?<= )(?:\w+ not|\w+n't|cannot|never|no)(?= (?!only))", affirmed),
    "number": one_of(rf"{PROSE}\d+(?![\w/])", lambda old, rng: str(int(old) + rng.randint(1, 9))),
    "name": one_of(r"(?<=[a-z,] )[A-Z][a-z]{3,}\b", lambda _, rng: rng.choice(NAMES.split())),
}


def edited(posts: Sequence[str], count: int) -> pd.DataFrame:
    rng, rows = random.Random(0), []
    for kind, edit in (FALSE | HARMLESS).items():
        pairs = [(post, edit(post, rng)) for post in rng.sample(posts, len(posts))]
        pairs = [(post, new) for post, new in pairs if new != post]
        for number, (post, new) in enumerate(pairs[: count if kind in FALSE else count // 2]):
            if kind in FALSE and number % 2:
                new = HARMLESS[rng.choice(["lower case", "short forms", "no articles"])](new, rng)
            rows.append(("false" if kind in FALSE else "harmless", kind, post, new))
    return pd.DataFrame(rows, columns=["group", "kind", "source", "output"])


def main(corpus: str, split: str = "test", count: str = "100") -> None:
    settings = resolve_settings("laptop")
    dataset = load_dataset(corpus, settings.data)
    table = edited([post.text for post in getattr(dataset, split)], int(count))
    judge = Evaluator(dataset, settings.eval).judges.content
    table["error"] = judge.factual_errors(list(zip(table["source"], table["output"], strict=True)))
    table["fails"] = table["error"].notna()
    for row in table[table["fails"] != (table["group"] == "false")].itertuples():
        print(f"{row.kind}: {row.error}\n  {row.source}\n  {row.output}", file=sys.stderr)
    for keys in (["group", "kind"], ["group"]):
        print(table.groupby(keys, sort=False)["fails"].agg(["mean", "size"]).round(3))


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
