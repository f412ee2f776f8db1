"""What a person sees while xstyle works: messages, tables (by rich) and progress bars (by tqdm)."""

import io
import re
import sys
import threading
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_SECONDS_BETWEEN_LINES = 30  # where the console cannot redraw, as in a log file
_LOGGED_BAR = re.compile(r"(.*?):\s*(\d+)%\|[^|]*\|(.*)")  # tqdm's label, percentage and counts
_UNLIMITED_WIDTH = 10**6
_NOTEBOOK_COLUMNS = 90
_LOCK = threading.RLock()  # tqdm's default, a system semaphore, would outlive a kill


def say(message: str) -> None:
    """Print a message to standard error, which keeps standard output for results."""
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def aligned(rows: Sequence[Sequence[str]], right: Sequence[bool]) -> list[str]:
    """A plain table, as lines. `right` says of each column whether it is aligned to the right."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(justify="right" if is_right else "left") for is_right in right)
    table, text = Table(*columns, box=None, show_header=False, pad_edge=False), io.StringIO()
    for row in rows:
        table.add_row(*map(Text, row))  # a str would be read as markup
    Console(file=text, width=_UNLIMITED_WIDTH, color_system=None, force_jupyter=False).print(table)
    return [line.rstrip() for line in text.getvalue().splitlines()]


def is_live() -> bool:
    """Whether a person ran this notebook cell. Papermill and nbconvert allow no input."""
    return bool(_request().get("content", {}).get("allow_stdin"))


def progress_bar(iterable: Any = None, desc: str | None = None, **options: Any) -> Any:
    """A tqdm bar that leaves nothing behind. A notebook shows it only to a person."""
    from tqdm import tqdm

    tqdm.set_lock(_LOCK)
    if is_live():
        options |= {"file": _NotebookLine(), "position": 0, "ncols": _NOTEBOOK_COLUMNS}
    elif _request():
        options |= {"disable": True}
    return tqdm(iterable, desc, leave=False, **options)


@contextmanager
def waiting(label: str) -> Iterator[None]:
    """Show a person at a notebook that work of unknown length is under way."""
    with progress_bar(desc=label, bar_format="{desc} …") if is_live() else nullcontext():
        yield


def counted(items: Collection[_Item], label: str) -> Iterator[_Item]:
    """Yield the items, with a progress bar for a person at a notebook."""
    yield from progress_bar(items, label) if is_live() else items


class Progress:
    """The progress of several jobs in other processes.

    Each job writes to its own file in `logs`, so that their bars cannot overwrite each other. This
    class draws each job's latest bar, and passes on the whole lines that it prints.
    """

    def __init__(self, labels: Sequence[str], folder: Path) -> None:
        self.logs = {label: folder / f"{place}.log" for place, label in enumerate(labels)}
        self._offsets = dict.fromkeys(labels, 0)  # bytes read so far, for each unfinished job
        self._status: dict[str, str] = {}
        self._last_line = time.monotonic()
        self._is_live = is_live()
        self._can_redraw = self._is_live or sys.stderr.isatty()
        self._bars: dict[str | None, Any] = {}  # None holds the count of finished jobs

    def __enter__(self) -> "Progress":
        if self._can_redraw:
            layout = "{n} of {total} jobs {bar}"
            self._bars[None] = progress_bar(total=len(self.logs), bar_format=layout)
        return self

    def __exit__(self, *_: object) -> None:
        for bar in reversed(self._bars.values()):
            bar.close()

    def refresh(self) -> None:
        for label in self._offsets:
            self._read_log(label)
        if self._can_redraw:
            for label, status in self._status.items():
                self._draw(label, status)
        elif self._status and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            say("\n".join(f"  {label}: {line.strip()}" for label, line in self._status.items()))

    def finish(self, label: str, summary: str) -> None:
        self._read_log(label)
        del self._offsets[label]
        self._status.pop(label, None)
        if label in self._bars:
            self._bars.pop(label).close()
        if self._can_redraw:
            self._bars[None].update()
        if not self._is_live:
            done = len(self.logs) - len(self._offsets)
            self._say(f"[{done}/{len(self.logs)}] {label}: {summary}")

    def _draw(self, label: str, status: str) -> None:
        if label not in self._bars:
            self._bars[label] = progress_bar(total=100, bar_format="{desc} {bar}")
        logged = _LOGGED_BAR.match(status)
        self._bars[label].n = int(logged[2]) if logged else 0
        text = logged[1] + logged[3].rstrip() if logged else f"{label}: {status.strip()}"
        self._bars[label].set_description_str(text)

    def _say(self, message: str) -> None:
        with self._bars[None].external_write_mode(sys.stderr) if self._bars else nullcontext():
            say(message)

    def _read_log(self, label: str) -> None:
        if not self.logs[label].exists():  # not started yet, or running on another machine
            return
        with self.logs[label].open("rb") as log:
            log.seek(self._offsets[label])
            fresh = log.read()
        self._offsets[label] += len(fresh)
        *lines, rest = fresh.decode(errors="replace").split("\n")
        for line in lines:
            message = line.rstrip("\r").rpartition("\r")[2]
            if message.strip() and "%|" not in message:  # a finished bar is not worth a line
                self._say(f"  {label}: {message}")
        frames = [frame for frame in rest.split("\r") if frame.strip()]
        self._status[label] = frames[-1] if frames else self._status.get(label, "running")


class _NotebookLine(io.TextIOBase):
    """A file for tqdm, whose latest line is one output of a notebook's cell.

    tqdm's own notebook bar is a widget, which leaves "model not found" in a saved notebook.
    """

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> int:
        from IPython.display import display

        line = text.strip()
        shown = {"text/plain": line} if line else {}
        if self._handle:
            self._handle.update(shown, raw=True)
        elif line:
            self._handle = display(shown, raw=True, display_id=True)
        return len(text)


def _request() -> dict[str, Any]:
    """The message that the notebook's kernel is answering. It is empty outside a notebook."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return getattr(shell, "parent_header", None) or {}
