"""Anyone's output files, read and lined up with the test cases."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from xstyle.corpus.dataset import Case
from xstyle.corpus.readers.documents import documents_in
from xstyle.corpus.readers.problems import BrokenRecord
from xstyle.corpus.readers.text_files import open_text
from xstyle.corpus.readers.values import require_post_size
from xstyle.errors import InputError
from xstyle.metrics.recorded import Numbered, Record, Recorded, case_record, read_trials
from xstyle.metrics.trials import Trial

Trials = Callable[[], Sequence[Trial]]  # drawn only if a file has any


class Submission(NamedTuple):
    """One output for each case, in their order. `given` has the cases' places in the file's."""

    system: str
    seed: int | None
    outputs: Sequence[str]
    given: Sequence[int]
    trials: Recorded | None = None  # its answers under other histories
    notices: tuple[str, ...] = ()


def read_submissions(path: Path, cases: Sequence[Case], trials: Trials = tuple) -> list[Submission]:
    """Read a JSON Lines file, one submission per seed, or the files that start with a prefix."""
    if path.is_file():
        return from_records(path, _json_lines(path), cases, trials)
    return [Submission(system_name(path), None, _from_prefix(path, cases), range(len(cases)))]


def from_records(
    path: Path, lines: Iterable[tuple[int, Any]], cases: Sequence[Case], trials: Trials
) -> list[Submission]:
    """A filled-in template. `path` names it, in messages too."""
    submissions = []
    for seed, records in _by_seed(path, lines).items():
        own = [(number, each) for number, each in records if each.get("trial") is None]
        tried = [(number, each) for number, each in records if each.get("trial") is not None]
        outputs, given = line_up(path, own, cases)
        recorded = read_trials(path, tried, trials()) if tried else None
        if tried and any(outputs) and not any(each["output"] for _, each in tried):
            raise InputError(
                f"{path}, line {tried[0][0]}: every trial's `output` is empty: fill them in, or "
                "remove the records that have a `trial`"
            )
        submissions.append(Submission(system_name(path), seed, outputs, given, recorded))
    return submissions


def has_prefix(path: Path) -> bool:
    """Whether any file could be one direction's outputs."""
    return any(each.name.startswith(f"{path.name}.") for each in path.parent.glob("*.*"))


def system_name(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".jsonl")


def template(cases: Sequence[Case]) -> list[Record]:
    """The records of an outputs file, each with its `output` still to be written."""
    return [
        case_record(case) | {"history": list(case.request.history), "output": ""} for case in cases
    ]


def by_direction(cases: Sequence[Case]) -> dict[tuple[str, str], list[int]]:
    """The places of the cases, by source and target style."""
    directions: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, case in enumerate(cases):
        directions[case.example.style, case.target].append(place)
    return directions


def _lines(path: Path) -> list[str]:
    with documents_in(path) as documents:
        if len(documents) != 1:
            raise InputError(f"{path} holds {len(documents)} files: unpack it, and name one")
        return [line for _, line in open_text(str(path), documents[0].read()).lines()]


def _require_size(path: Path, number: int, output: str) -> None:
    try:
        require_post_size(output)
    except BrokenRecord as error:
        raise InputError(f"{path}, line {number}: {error}; shorten that output") from None


def _from_prefix(prefix: Path, cases: Sequence[Case]) -> list[str]:
    """`PREFIX.SOURCE.TARGET`, or `PREFIX.SOURCE` where there is only one target."""
    directions, outputs = by_direction(cases), [""] * len(cases)
    for (source, target), places in directions.items():
        names = [f"{prefix}.{source}"] if len(directions) == 2 else []
        names.append(f"{prefix}.{source}.{target}")
        paths = (Path(name + suffix) for name in names for suffix in ("", ".gz"))
        path = next((path for path in paths if path.is_file()), None)
        if path is None:
            raise InputError(
                f"{prefix} is not a file, and {names[0]} is missing: give a JSON Lines file, "
                "or the prefix of one file for each direction"
            )
        lines = _lines(path)
        if len(lines) != len(places):
            raise InputError(
                f"{path} has {len(lines)} lines, but there are {len(places)} {source} posts to "
                "rewrite: give one line for each, blank where there is no output"
            )
        for number, (place, line) in enumerate(zip(places, lines, strict=True), 1):
            _require_size(path, number, line)
            outputs[place] = line
    return outputs


def _json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(_lines(path), 1):
        if line.strip():
            try:
                yield number, json.loads(line)
            except (ValueError, RecursionError):
                yield number, None


def _by_seed(path: Path, lines: Iterable[tuple[int, Any]]) -> dict[int | None, Numbered]:
    by_seed: dict[int | None, Numbered] = defaultdict(list)
    for number, record in lines:
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, line {number} is not a JSON object: give JSON Lines with an `output` "
                "field, or for plain lines the files' prefix, without the style"
            )
        if not isinstance(record.get("output"), str):
            raise InputError(
                f'{path}, line {number} has no text under `output`: write "" for an empty output'
            )
        if not isinstance(record.get("seed"), int | None):
            raise InputError(f"{path}, line {number} has a `seed` that is no integer: write null")
        _require_size(path, number, record["output"])
        by_seed[record.get("seed")].append((number, record))
    return by_seed or {None: []}


def line_up(path: Path, records: Numbered, cases: Sequence[Case]) -> tuple[list[str], list[int]]:
    """Match records to cases by the fields that all of them have, and otherwise by order."""
    if len(records) != len(cases):
        raise InputError(
            f"{path} has {len(records)} outputs, but there are {len(cases)} cases: give one for "
            "each, as `xstyle score --template` lists them"
        )
    expected = list(map(case_record, cases))
    fields = [
        field
        for field in ("id", "source", "source_style", "target_style")
        if all(field in record for _, record in records)
    ]
    if "source" in fields and "id" in fields:
        ids = {record["id"] for record in expected}
        if ids.isdisjoint(str(record["id"]) for _, record in records):
            fields.remove("id")  # the author's own numbering

    def key(record: Record) -> tuple[str, ...]:
        return tuple(" ".join(str(record[field]).split()) for field in fields)

    waiting: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for place in reversed(range(len(cases))):
        waiting[key(expected[place])].append(place)
    outputs, given = [""] * len(cases), []
    for number, record in records:
        if not waiting[key(record)]:
            raise InputError(
                f"{path}, line {number} repeats a case or matches none by {', '.join(fields)}: "
                "give the corpus, preset and settings that the outputs were made with"
            )
        given.append(waiting[key(record)].pop())
        outputs[given[-1]] = record["output"]
    return outputs, given
