"""Tables for a terminal, where a Chinese character is two columns wide.

Progress bars for a person at a notebook. Anywhere else they show nothing.

Progress from several workers at once, without their bars overwriting each other.

Each job writes to a file of its own, and only the parent writes to the console.
"""

import re
import sys
import time
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from pathlib import Path
from typing import Any, TypeVar

from rich.console import Console
from rich.live import Live
from rich.text import Text


def aligned(rows: Sequence[Sequence[str]], right: Sequence[bool]) -> list[str]:
    """One line for each row. `right` says of each column whether it is set to the right."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(_padded, row, widths, right)).rstrip() for row in rows]


def _padded(cell: str, width: int, right: bool) -> str:
    gap = " " * (width - _width(cell))
    return gap + cell if right else cell + gap


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


_Item = TypeVar("_Item")


def is_live() -> bool:
    """Whether a person ran this cell. Papermill and nbconvert say that nobody can answer."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    request = getattr(shell, "parent_header", None) or {}
    return bool(request.get("content", {}).get("allow_stdin"))


class Bars:
    """Labelled bars that are redrawn in place, and leave nothing behind."""

    def __init__(self) -> None:
        self._handle: Any = None

    def show(self, shares: Mapping[str, float | None]) -> None:
        """A share of None is work of unknown length."""
        if not is_live():
            return
        from IPython.display import HTML, display

        page = HTML("".join(_bar(label, share) for label, share in shares.items()))
        if self._handle is None:
            self._handle = display(page, display_id=True)
        else:
            self._handle.update(page)

    def close(self) -> None:
        if self._handle is not None:
            self._handle.update({}, raw=True)


@contextmanager
def waiting(label: str) -> Iterator[Bars]:
    """Show that something is under way."""
    bars = Bars()
    bars.show({label: None})
    try:
        yield bars
    finally:
        bars.close()


def counted(items: Collection[_Item], label: str) -> Iterator[_Item]:
    """Yield the items under a bar."""
    with waiting(label) as bars:
        for done, item in enumerate(items):
            bars.show({f"{label}: {done + 1} of {len(items)}": done / len(items)})
            yield item


def _bar(label: str, share: float | None) -> str:
    value = "" if share is None else f' value="{share:.2f}"'
    return f'<div><progress{value} style="width:14em"></progress> {escape(label)}</div>'


_SECONDS_BETWEEN_LINES = 30  # where the console cannot redraw: a log file
_BAR = re.compile(r"(.*?):\s*(\d+)%\|")  # how tqdm begins one


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Progress:
    """Shows each running job's latest bar, and passes on the whole lines that it prints."""

    def __init__(self, labels: Sequence[str], folder: Path) -> None:
        self.logs = {label: folder / f"{place}.log" for place, label in enumerate(labels)}
        self._read = dict.fromkeys(labels, 0)
        self._status: dict[str, str] = {}
        self._last_line = time.monotonic()
        console = Console(stderr=True, force_jupyter=False)
        self._live = Live(console=console, auto_refresh=False, transient=True)
        self._redraws = console.is_interactive and sys.stderr.isatty()
        self._bars = Bars() if is_live() else None

    def __enter__(self) -> "Progress":
        if self._redraws:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()
        if self._bars:
            self._bars.close()

    def refresh(self) -> None:
        for label in self._read:
            self._follow(label)
        lines = [f"  {label}: {status.strip()}" for label, status in self._status.items()]
        if self._bars:
            self._bars.show(self._shares())
        elif self._redraws:
            text = Text("\n".join(lines), no_wrap=True, overflow="crop")
            self._live.update(text, refresh=True)
        elif lines and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            say("\n".join(lines))

    def finish(self, label: str, summary: str) -> None:
        self._follow(label)
        del self._read[label]
        self._status.pop(label, None)
        if not self._bars:
            say(f"[{len(self.logs) - len(self._read)}/{len(self.logs)}] {label}: {summary}")

    def _shares(self) -> dict[str, float | None]:
        done, count = len(self.logs) - len(self._read), len(self.logs)
        shares: dict[str, float | None] = {f"{done} of {count} jobs done": done / count}
        for label, status in self._status.items():
            if bar := _BAR.match(status):
                shares[bar[1]] = int(bar[2]) / 100
            else:
                shares[f"{label}: {status.strip()}"] = None
        return shares

    def _follow(self, label: str) -> None:
        if not self.logs[label].exists():  # not started yet, or running on another machine
            return
        with self.logs[label].open("rb") as log:
            log.seek(self._read[label])
            fresh = log.read()
        self._read[label] += len(fresh)
        *lines, rest = fresh.decode(errors="replace").split("\n")
        for line in lines:
            message = line.rstrip("\r").rpartition("\r")[2]
            if message.strip() and "%|" not in message:  # a finished bar is no news
                say(f"  {label}: {message}")
        frames = [frame for frame in rest.split("\r") if frame.strip()]
        self._status[label] = frames[-1] if frames else self._status.get(label, "running")
