"""`xstyle browse`: one offline page of every test post, its history and each system's rewrite."""

import base64
import hashlib
import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

from markupsafe import Markup

from xstyle.corpus.planted.glosses import gloss
from xstyle.corpus.rewrite import changes
from xstyle.errors import InputError
from xstyle.files import check_replaceable, encode, write_files
from xstyle.metrics.paired import read_cases
from xstyle.report.exports import EXPORT
from xstyle.report.page import render_page
from xstyle.report.sweeps import SWEEP
from xstyle.report.tables import chosen_systems, ranked_systems
from xstyle.runs.folder import RunFolder
from xstyle.runs.plan import Names, origin
from xstyle.runs.run import Run
from xstyle.systems.table import CONTROLS, HUMAN
from xstyle.terminal import say

Record = dict[str, Any]
Key = tuple[str, str, str]  # a case: its post's id and text, and the target style
# A failed check, by the metric and the value of it that mean failure.
_FAILURES = {
    "unfaithful": ("faithful", 0),
    "wrong style": ("accuracy", 0),
    "stock phrase": ("stock", 1),
    "repeats words": ("repeating", 1),
    "unknown word": ("unknown", 1),
}
_REMARKS = ("content lost", "less well formed", "no style gained")  # of an output's `reason`


def browse(
    run: Path | str,
    out: Path | str | None = None,
    *,
    only: Names | None = None,
    seed: int | None = None,
    posts: bool = False,
    force: bool = False,
) -> Path:
    """Write a page of a run's outputs, by default `RUN/export/outputs.html`.

    A run does not hold the authors' histories, so those of a private corpus need `posts`.
    Without `only`, the page has every system and the human references, and no other control.
    """
    if Path(run, SWEEP).is_file():
        raise InputError(f"{run} is a sweep: give one of the runs in its points/ folder")
    folder = RunFolder(run)
    opened = Run(folder)
    if not folder.has_text:
        raise InputError(f"{run} holds scores alone: give a run that has its outputs/ folder")
    target = Path(out or folder.path / EXPORT / "outputs.html")
    check_replaceable(target, force=force)
    names = chosen_systems(only, ranked_systems(opened.results()))
    if only is None:
        names = [name for name in names if name not in CONTROLS or name == HUMAN] or names
    if seed is not None and seed not in opened.seeds:
        raise InputError(f"{run} has no seed {seed}: choose from {opened.seeds}")
    outputs = {name: found for name in names if (found := _outputs(opened, name, seed))}
    if not outputs:
        raise InputError(f"{run} has no outputs yet: run its command to the end first")
    histories, why_none = _histories(opened, posts)
    write_files({target: encode(_page(opened, outputs, histories, why_none))}, force=force)
    if why_none:
        say(f"Note: {why_none}")
    return target


def _outputs(run: Run, system: str, seed: int | None) -> dict[Key, Record]:
    """One seed's records, with those scores of each case that only `cases/` holds."""
    seeds = {entry["seed"] for entry in run.manifest["experiments"] if entry["system"] == system}
    frame = run.outputs(system, seed if seed in seeds else None)
    records: list[Record] = frame.astype(object).where(frame.notna(), None).to_dict("records")  # type: ignore[assignment]
    for scores in read_cases(RunFolder(run.path).records("cases", system)) if records else ():
        is_theirs = (scores.seed, scores.split) == (records[0]["seed"], "test")
        is_check = any(scores.metric == metric for metric, _ in _FAILURES.values())
        if is_theirs and is_check and len(scores.ids) == len(records):
            for record, value in zip(records, scores.per_case().tolist(), strict=True):
                record[scores.metric] = value
    return {(r["id"], r["source"], r["target_style"]): r for r in records}


def _histories(run: Run, asked: bool) -> tuple[dict[Key, Record], str]:
    """Each case's earlier posts, or why the page has none."""
    if not run.manifest["data"]["has_authors"]:
        return {}, ""
    if not asked and origin(run.manifest) != "public":
        return {}, (
            "the histories are left out, as they are more posts of a corpus that may be private. "
            "--with-posts adds them"
        )
    try:
        cases = run.dataset.cases("test")
    except InputError as error:
        if asked:
            raise
        return {}, f"the histories are left out, as {error}"
    return {
        (case.example.id, case.example.text, case.target): {
            "voice": case.voice,
            "history": [post.text for post in reversed(case.history)],
        }
        for case in cases
    }, ""


def _page(
    run: Run,
    outputs: Mapping[str, Mapping[Key, Record]],
    histories: Mapping[Key, Record],
    why_none: str,
) -> str:
    is_generated = run.manifest["data"]["generated"]
    first: dict[Key, Record] = {}
    for records in outputs.values():
        first |= {key: record for key, record in records.items() if key not in first}
    earlier: dict[str, int] = {}  # many cases share a post of their histories
    cases = []
    for key, record in first.items():
        known = histories.get(key, {})
        cases.append(
            {
                "author": record["user"],
                "direction": f"{record['source_style']} → {record['target_style']}",
                "source": record["source"],
                "gloss": gloss(record["source"]) if is_generated else None,
                "voice": known.get("voice"),
                "history": [earlier.setdefault(t, len(earlier)) for t in known.get("history", ())],
                "rewrites": [
                    _rewrite(own[key], is_generated) if key in own else None
                    for own in outputs.values()
                ],
            }
        )
    systems = [
        {"name": name, "seed": next(iter(own.values()))["seed"]} for name, own in outputs.items()
    ]
    script = files("xstyle.report").joinpath("browser.js").read_text(encoding="utf-8")
    return render_page(
        "browser.html.jinja",
        data=run.manifest["data"],
        preset=run.preset,
        why_none=why_none,
        content={"systems": systems, "posts": list(earlier), "cases": cases},
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _rewrite(record: Record, is_generated: bool) -> Record:
    """A part is text that stayed, or a pair of what was removed and what was added."""
    source, output, reason = record["source"], record["output"], record.get("reason") or ""
    parts: list[str | list[str]] = []
    for old, new in changes(source, output, str.strip):
        is_same = [*map(str.strip, old)] == [*map(str.strip, new)]
        parts.append("".join(new) if is_same else ["".join(old), "".join(new)])
    checks = {name: record.get(metric) == bad for name, (metric, bad) in _FAILURES.items()}
    checks |= {name: bool(re.search(f"(^|; ){name}[;:]", reason)) for name in _REMARKS}
    checks |= {"unchanged": output.split() == source.split(), "empty": not output.strip()}
    return {
        "parts": parts,
        "failed": [name for name, has_failed in checks.items() if has_failed],
        "joint": record.get("joint"),
        "reason": reason,
        "gloss": gloss(output) if is_generated else None,
    }
