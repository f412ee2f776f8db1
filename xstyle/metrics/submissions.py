"""Outputs that were made elsewhere: read from files, matched to the cases, tokenised and checked.

A system that xstyle cannot call answers the personalisation trials in the same file, with one
record for each history. Such a record looks like a case's, so one loop fills in both.
"""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import regex

from xstyle.corpus.dataset import Case
from xstyle.corpus.examples import Answer, Request
from xstyle.corpus.readers.cells import require_post_size
from xstyle.corpus.readers.documents import BrokenRecord, documents_in, open_text
from xstyle.errors import InputError
from xstyle.metrics.catalogue import TokenTuple
from xstyle.metrics.personalisation import Rewriter, Trial
from xstyle.text.tokens import CLITIC, Tokeniser, choose_segmentation, is_word

Record = dict[str, Any]
Numbered = list[tuple[int, Record]]
Trials = Callable[[], Sequence[Trial]]  # drawn only if a file has any
Words = frozenset[str]

_SAME_SETTINGS = "give `xstyle score --template --trials` the same corpus, preset and settings"
_LOOSE_CLITIC = regex.compile(rf"(?i)(?<=\p{{L}}) (?={CLITIC.pattern}\b)")
_UNTOKENISED_SHARE = 0.3  # the excess over the sources; a stray few outputs do not count
_SAMPLE = 60  # outputs that `misalignment` compares with every source
_LEAST_OVERLAP = 0.1  # Jaccard similarity, as is the next
_CLEAR_MATCH = 0.4


@dataclass
class Recorded:
    """Stands in for a model, with the answers that it gave. What it did not give is NaN."""

    answers: dict[Request, Answer] = field(default_factory=dict)
    likelihoods: dict[tuple[Request, str], float] = field(default_factory=dict)

    def rewrite(self, requests: Sequence[Request]) -> list[Answer]:
        return [self.answers[request] for request in requests]

    def log_likelihood(self, requests: Sequence[Request], targets: Sequence[str]) -> list[float]:
        pairs = zip(requests, targets, strict=True)
        return [self.likelihoods.get(pair, math.nan) for pair in pairs]

    def scored_texts(self, trial: Trial) -> list[str]:
        """Those that UMA and MRR score under all of a trial's histories."""
        first, second = self.rewrite(trial.requests[:2])
        texts = [trial.real_post, first.text, second.text] if trial.has_gold else []
        return [text for text in dict.fromkeys(texts) if text is not None]


class Submission(NamedTuple):
    """One output for each case, in their order. `given` has the cases' places in the file's."""

    system: str
    seed: int | None
    outputs: Sequence[str]
    given: Sequence[int]
    trials: Recorded | None = None  # its answers under other histories
    notices: tuple[str, ...] = ()


def case_record(case: Case) -> Record:
    """What names a case, in a file of outputs."""
    return {
        "id": case.example.id,
        "user": case.example.user,
        "source_style": case.example.style,
        "target_style": case.target,
        "source": case.example.text,
    }


def template(cases: Sequence[Case]) -> list[Record]:
    """The records of an outputs file, each with its `output` still to be written."""
    return [
        case_record(case) | {"history": list(case.request.history), "output": ""} for case in cases
    ]


def trial_template(trials: Sequence[Trial], likelihoods: bool) -> Iterator[Record]:
    """`trial` 0 has the case's own history. The author's real post shows only if it is to be
    scored, as it may be the reference."""
    for trial in trials:
        for number, request in enumerate(trial.requests):
            record = case_record(trial.case)
            record |= {"trial": number, "history": list(request.history), "output": ""}
            if likelihoods and trial.has_gold:
                real = [] if trial.real_post is None else [trial.real_post]
                record |= {"log_probability": None, "log_likelihoods": dict.fromkeys(real)}
            yield record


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
        recorded = _read_trials(path, tried, trials()) if tried else None
        if tried and any(outputs) and not any(each["output"] for _, each in tried):
            raise InputError(
                f"{path}, line {tried[0][0]}: every trial's `output` is empty: fill them in, or "
                "remove the records that have a `trial`"
            )
        submissions.append(Submission(system_name(path), seed, outputs, given, recorded))
    return submissions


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


def record_trials(model: Rewriter, trials: Sequence[Trial]) -> Recorded:
    """Ask a model all that the metrics will ask, so that any worker can compute them."""
    requests = list(dict.fromkeys(request for trial in trials for request in trial.requests))
    recorded = Recorded(dict(zip(requests, model.rewrite(requests), strict=True)))
    pairs = {
        (request, text): None
        for trial in trials
        for request, own in zip(trial.requests, recorded.rewrite(trial.requests), strict=True)
        for text in (*recorded.scored_texts(trial), own.text)
        if trial.has_gold
    }
    if pairs:
        asked, texts = zip(*pairs, strict=True)
        recorded.likelihoods = dict(zip(pairs, model.log_likelihood(asked, texts), strict=True))
    return recorded


def log_probability(value: Any, where: str) -> float:
    """NaN for None. A positive number is a loss or a probability, which would reverse the ranks
    or tie them."""
    try:
        number = math.nan if value is None else float(value)
    except (TypeError, ValueError):
        number = math.inf
    if number > 1e-6:
        raise InputError(
            f"{where}: {value!r:.40} is no log-probability: give the sum of the tokens' natural "
            "logarithms, which is 0 or less"
        )
    return number


def has_prefix(path: Path) -> bool:
    """Whether any file could be one direction's outputs."""
    return any(each.name.startswith(f"{path.name}.") for each in path.parent.glob("*.*"))


def system_name(path: Path) -> str:
    return path.name.removesuffix(".gz").removesuffix(".jsonl")


def by_direction(cases: Sequence[Case]) -> dict[tuple[str, str], list[int]]:
    """The places of the cases, by source and target style."""
    directions: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, case in enumerate(cases):
        directions[case.example.style, case.target].append(place)
    return directions


def tokenise_outputs(
    outputs: Sequence[str], sources: Sequence[str], tokeniser: Tokeniser
) -> tuple[list[TokenTuple], bool]:
    """The tokens, and whether untokenised outputs had to be tokenised to match the corpus.

    Otherwise a difference of convention (`didn't.` for `did n't .`) would count as an edit.
    """
    if tokeniser.segmentation != "spaces":
        texts = (
            output if _LOOSE_CLITIC.search(source) else _LOOSE_CLITIC.sub("", output)
            for output, source in zip(outputs, sources, strict=True)
        )
        return [tokeniser(text) for text in texts], False
    is_chinese = choose_segmentation(sources) == "jieba"

    def looks_untokenised(text: str) -> bool:
        return len(text.split()) == 1 if is_chinese else not tokeniser.is_tokenised(text)

    excess = sum(map(looks_untokenised, outputs)) - sum(map(looks_untokenised, sources))
    if excess <= _UNTOKENISED_SHARE * len(outputs):
        return [tokeniser(output) for output in outputs], False
    cutter = Tokeniser("jieba") if is_chinese else tokeniser
    keeps_case = 2 * sum(source != source.lower() for source in sources) > len(sources)
    return [
        tuple(text[start:end] if keeps_case else form for form, start, end in cutter.spans(text))
        for text in outputs
    ], True


def misalignment(
    outputs: Sequence[Sequence[str]], sources: Sequence[Sequence[str]], what: str = "outputs"
) -> str | None:
    """A warning, if outputs resemble other lines' sources, or hardly resemble any."""
    texts, originals = [list(map(_words, side)) for side in (outputs, sources)]
    written = [place for place, text in enumerate(texts) if text]
    if not written:
        return None
    own = {place: _jaccard(texts[place], originals[place]) for place in written}
    sample = written[:: max(1, len(written) // _SAMPLE)]
    strays = sum(
        max(_jaccard(texts[place], source) for source in originals)
        >= max(_CLEAR_MATCH, 3 * own[place])
        for place in sample
    )
    if 4 * strays > len(sample):
        return (
            f"the {what} look shuffled or shifted: {strays} of {len(sample)} sampled resemble "
            "another line's source much more than their own"
        )
    if (mean := fmean(own.values())) < _LEAST_OVERLAP:
        return (
            f"the {what} hardly overlap their sources ({mean:.0%} of words): "
            "check that the files, their order and the corpus are the right ones"
        )
    return None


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


def _read_trials(where: object, records: Numbered, trials: Sequence[Trial]) -> Recorded:
    """Match records to trials by `id`, `target_style` and `trial`. Those of others are ignored."""
    given: dict[tuple[str, str, str], tuple[int, Record]] = {}
    for number, record in records:
        turn = str(record["trial"]).removesuffix(".0")  # as pandas writes a column with gaps
        key = str(record.get("id")), str(record.get("target_style")), turn
        if key in given:
            raise InputError(f"{where}, line {number} repeats line {given[key][0]}: remove one")
        given[key] = number, record
    recorded, lines = Recorded(), {}
    for trial in trials:
        post, target = trial.case.example.id, trial.case.target
        for place, request in enumerate(trial.requests):
            if (key := (post, target, str(place))) not in given:
                raise InputError(
                    f"{where} has trials, but not trial {place} of id {post} to {target}: keep "
                    f"every record's `id`, `target_style` and `trial`, and {_SAME_SETTINGS}"
                )
            lines[request], record = given[key]
            _add_answer(recorded, request, record, f"{where}, line {lines[request]}")
    for trial in trials:
        _require_all_or_none(where, recorded, trial, lines)
    return recorded


def _add_answer(recorded: Recorded, request: Request, record: Record, where: str) -> None:
    if record.get("history", list(request.history)) != list(request.history):
        raise InputError(
            f"{where} has another `history` than its trial: keep that, and {_SAME_SETTINGS}"
        )
    others = record.get("log_likelihoods") or {}
    if not isinstance(others, dict):
        raise InputError(f"{where}: give `log_likelihoods` as an object, from text to number")
    own = log_probability(record.get("log_probability"), where)
    recorded.answers[request] = Answer(record["output"], own)
    for text, value in others.items():
        recorded.likelihoods[request, text] = log_probability(value, where)


def _require_all_or_none(
    where: object, recorded: Recorded, trial: Trial, lines: dict[Request, int]
) -> None:
    """A history without a score would rank last, which would flatter the author's."""
    requests = trial.requests
    columns = [[answer.log_probability for answer in recorded.rewrite(requests)]] * trial.has_gold
    columns += [
        recorded.log_likelihood(requests, [text] * len(requests))
        for text in recorded.scored_texts(trial)
    ]
    for column in columns:
        gaps = [at for at, value in enumerate(column) if math.isnan(value)]
        if 0 < len(gaps) < len(column):
            raise InputError(
                f"{where}, line {lines[requests[gaps[0]]]} lacks a log-probability that others of "
                "its trial have: give it under all of a trial's histories, or under none"
            )


def _words(tokens: Sequence[str]) -> Words:
    return frozenset(filter(is_word, tokens))


def _jaccard(one: Words, other: Words) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared)
