"""The flags that several commands share.

The subcommands: each parses its flags and calls one public function.
"""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from xstyle.errors import InputError

CORPUS = Option(metavar="C", help="A built-in name or a path. Repeat it to combine several.")
Preset = Annotated[str, Option(metavar="P", help="smoke, laptop, full or paper.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="By default runs/<corpus>-<preset>.")]
Seed = Annotated[int, Option(metavar="S", help="The first training seed.")]
Seeds = Annotated[int, Option(metavar="N", help="Train seeds S to S+N-1.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting, as train.steps=50.")
]
Jobs = Annotated[
    int | None, Option(metavar="N", help="Experiments at once. By default, by cores and memory.")
]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler to train on.")]
Fresh = Annotated[bool, Option("--fresh", help="Ignore the cache and compute everything again.")]
MaxTime = Annotated[
    str | None, Option(metavar="TIME", help="Stop, resumably, after this long: 90s, 30m or 8h.")
]
Force = Annotated[bool, Option("--force", help="Replace files that xstyle did not write.")]
Llm = Annotated[
    str | None,
    Option(metavar="NAME", help="For prompted: a hub name, a folder, or the server's model."),
]
Address = Annotated[
    str | None,
    Option(metavar="URL", help="For prompted: an OpenAI-compatible server. Posts are sent there."),
]
Prompt = Annotated[
    Path | None, Option(metavar="FILE", help="For prompted: your own prompt, with {text} in it.")
]
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600}


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(f"--set {pair} has no value: write KEY=VALUE, as train.steps=50")
    return {key.strip(): value for key, value in (pair.split("=", 1) for pair in pairs or ())}


def prompted_settings(
    pairs: list[str] | None, llm: str | None, address: str | None, prompt: Path | None
) -> dict[str, Any]:
    """Those of --set, and the three that have flags of their own."""
    flags = {"model": llm, "address": address, "prompt": None}
    if prompt:
        from xstyle.systems.prompted import read_prompt

        flags["prompt"] = read_prompt(prompt)
    given = {f"prompted.{name}": value for name, value in flags.items() if value is not None}
    return parse_settings(pairs) | given


def parse_time(text: str | None) -> float | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", text.strip())
    if not match:
        raise InputError(f"{text!r} is not a length of time: write it like 90s, 30m or 8h")
    return float(match[1]) * _UNITS[match[2]]


def seed_range(first: int, count: int) -> range:
    if first < 0 or not 1 <= count <= 1000:
        raise InputError(f"--seed {first} --seeds {count}: give S from 0, and N from 1 to 1000")
    return range(first, first + count)


def one_or_many(corpora: list[str]) -> str | list[str]:
    return corpora[0] if len(corpora) == 1 else corpora
