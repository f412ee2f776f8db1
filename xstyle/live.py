"""Progress bars for a person at a notebook. Anywhere else they show nothing."""

import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from html import escape
from typing import Any, TypeVar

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
