"""The outcome of comparing a run with a reference: one line, Markdown, JUnit XML and JSON.

`xstyle.nightly` decides the verdict. A run stores it, so the class and its files are defined here.
`foreign_files` recognises a copied verdict by writing it again, so the text around its fields must
stay as earlier releases wrote it.
"""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from xstyle.errors import InputError
from xstyle.files import encode, is_as_written, json_bytes, write_files

FORMAT = 1
_JSON = "verdict.json"
FILES = (_JSON, "verdict.xml", "verdict.md")
WHOLE_RUN = "run"  # the `system` of the checks that concern no one system
RED = "RED: "
COARSE, UNCOUNTED = "Too noisy to see a fall of 0.1", "Not counted"  # titles of notes
_MOST_SHOWN = 40
_OPTIONAL = ("notes", "margins")  # fields that the first release's verdicts lack
_NOT_XML = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]")

State = Literal["passed", "regressed", "missing", "broken"]


class Check(NamedTuple):
    """One test. `used` is the share of its margin that a score lost: over 1, it regressed."""

    system: str
    name: str
    state: State
    detail: str
    used: float = 0.0

    def __str__(self) -> str:
        if self.system == WHOLE_RUN:
            return self.detail
        return f"{self.system} {self.name} {self.detail}"


@dataclass(frozen=True)
class Verdict:
    """Green if every check passed. `verdict.json` has these fields, `is_green`, `line`, `format`.

    `differences` maps data, settings, code and so on to what changed, and `notes` maps a title to
    lines of text. `models` counts those trained and reused. `left_out` has the reference's systems
    that `--only` excluded. `margins` has each margin, by "system metric".
    """

    checks: list[Check]
    warnings: list[str] = field(default_factory=list)
    differences: dict[str, list[str]] = field(default_factory=dict)
    models: dict[str, int] = field(default_factory=dict)
    started: str = ""
    left_out: list[str] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)
    margins: dict[str, float] = field(default_factory=dict)

    @property
    def is_green(self) -> bool:
        return bool(self.checks) and not self.failures

    @property
    def failures(self) -> list[Check]:
        """The most serious first."""
        failed = (check for check in self.checks if check.state != "passed")
        return sorted(failed, key=lambda check: (check.state != "broken", -check.used))

    @property
    def line(self) -> str:
        """The whole verdict in one line, which starts with GREEN or RED."""
        parts = [self._outcome()]
        for title in (COARSE, UNCOUNTED):
            if count := len(self.notes.get(title, ())):
                parts.append(f"{count} {title.lower()}")
        if self.models:
            parts.append(f"{self.models['trained']} trained, {self.models['reused']} reused")
        if self.left_out:
            parts.append(f"{len(self.left_out)} of the reference's systems not checked")
        if self.differences:
            parts.append(f"differs in {', '.join(self.differences)}")
        if count := len(self.warnings):
            parts.append(f"{count} warning{'s' * (count > 1)}")
        return " ".join("; ".join(parts).split())

    def sections(self) -> dict[str, list[str]]:
        """The details that are shown with the line, by title."""
        changes = [f"{kind}: {each}" for kind, some in self.differences.items() for each in some]
        sections = {
            "Failed": list(map(str, self.failures)),
            "Warnings": self.warnings,
            "What differs from the reference": changes,
            "Not checked": [", ".join(self.left_out)] if self.left_out else [],
            **self.notes,
        }
        return {title: _truncated(lines) for title, lines in sections.items() if lines}

    def __str__(self) -> str:
        blocks = ("\n  ".join([f"{title}:", *lines]) for title, lines in self.sections().items())
        return "\n".join([*blocks, self.line])

    def to_markdown(self) -> str:
        lines = [f"**{_escape_markdown(self.line)}**", ""]
        lines += [f"The run started at {self.started}.", ""] if self.started else []
        good = [check for check in self.checks if check.state == "passed"]
        nearest = sorted((c for c in good if c.used > 0), key=lambda c: -c.used)[:5]
        passed = {"Passed, but nearest to their limits": list(map(str, nearest))}
        if self.margins:
            passed["Passed"] = list(map(str, good))
        for title, items in (self.sections() | passed).items():
            if items:
                lines += [
                    f"### {title}",
                    "",
                    *(f"- {_escape_markdown(item)}" for item in items),
                    "",
                ]
        return "\n".join(lines)

    def to_junit(self) -> str:
        """A suite for each system, and a test for each check."""
        by_system = defaultdict(list)
        for check in self.checks:
            by_system[check.system].append(check)
        root = ElementTree.Element("testsuites", _junit_counts("xstyle", self.checks))
        for system, checks in by_system.items():
            suite = ElementTree.SubElement(root, "testsuite", _junit_counts(system, checks))
            for check in checks:
                case = ElementTree.SubElement(suite, "testcase", classname=system, name=check.name)
                if check.state != "passed":
                    ElementTree.SubElement(case, "failure", type=check.state, message=check.detail)
            if system == WHOLE_RUN:
                ElementTree.SubElement(suite, "system-out").text = str(self)
        ElementTree.indent(root)
        text = ElementTree.tostring(root, encoding="unicode")
        return f'<?xml version="1.0" encoding="utf-8"?>\n{_NOT_XML.sub("", text)}\n'

    def files(self, folder: Path) -> dict[Path, bytes]:
        head = {"format": FORMAT, "is_green": self.is_green, "line": self.line}
        # Left out when empty, so that a verdict from before them is written as it was.
        fields = {
            name: value for name, value in vars(self).items() if value or name not in _OPTIONAL
        }
        record = {**head, **fields, "checks": [check._asdict() for check in self.checks]}
        contents = json_bytes(record), encode(self.to_junit()), encode(self.to_markdown())
        return {folder / name: data for name, data in zip(FILES, contents, strict=True)}

    def write(self, folder: Path) -> None:
        """Write the three files, except any that the user wrote or edited."""
        theirs = foreign_files(folder)
        ours = {path: data for path, data in self.files(folder).items() if path not in theirs}
        write_files(ours, force=True)

    @classmethod
    def read(cls, folder: Path) -> "Verdict | None":
        try:
            record = json.loads((folder / _JSON).read_bytes())
            if record["format"] != FORMAT:
                raise ValueError
            rest = ("warnings", "differences", "models", "started", "left_out")
            values = [*map(record.__getitem__, rest), *(record.get(name, {}) for name in _OPTIONAL)]
            return cls([Check(**each) for each in record["checks"]], *values)
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{folder / _JSON} is damaged, or a later xstyle wrote it: delete it, or upgrade"
            ) from None

    def _outcome(self) -> str:
        if self.is_green:
            return f"GREEN: {len(self.checks):,} checks passed"
        failures = self.failures
        if not failures or failures[0].state == "broken":
            return f"{RED}{failures[0] if failures else 'nothing was checked'}"
        counts = ", ".join(f"{n:,} {s}" for s, n in Counter(c.state for c in failures).items())
        return f"{RED}{counts} of {len(self.checks):,} checks, first {failures[0]}"


def has_verdict(folder: Path) -> bool:
    """Whether any of a verdict's files is there as xstyle wrote it."""
    return sum((folder / name).is_file() for name in FILES) > len(foreign_files(folder))


def foreign_files(folder: Path) -> list[Path]:
    """The files there that have a verdict's names, and that the user wrote or edited."""
    paths = [folder / name for name in FILES if (folder / name).is_file()]
    unlisted = [path for path in paths if not is_as_written(path)]
    try:  # a verdict that was copied here is ours if its three files agree
        verdict = Verdict.read(folder) if unlisted else None
    except InputError:
        verdict = None
    expected = verdict.files(folder) if verdict else {}
    return [path for path in unlisted if path.read_bytes() != expected.get(path)]


def _truncated(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_SHOWN
    return lines if rest <= 0 else [*lines[:_MOST_SHOWN], f"and {rest:,} more"]


def _junit_counts(name: str, checks: list[Check]) -> dict[str, str]:
    failures = sum(check.state != "passed" for check in checks)
    return {"name": name, "tests": str(len(checks)), "failures": str(failures), "errors": "0"}


def _escape_markdown(text: str) -> str:
    """Text that Markdown shows as it is. An underscore inside a word means nothing there."""
    return re.sub(r"[\\`*<\[]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
