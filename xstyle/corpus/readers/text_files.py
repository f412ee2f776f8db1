"""From bytes to lines."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass

from xstyle.corpus.readers import limits
from xstyle.corpus.readers.problems import NotPosts, flag
from xstyle.errors import InputError

# What Windows and Excel save for English and Chinese. More candidates only bring wrong guesses.
_CANDIDATES = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "gb18030", "cp1252"]
_BLOCK = 2**20


@dataclass(frozen=True)
class TextFile:
    """A file's text, decoded piece by piece, with every kind of line end read as `\\n`."""

    label: str
    data: bytes
    encoding: str
    guessed: bool = False

    def start(self, characters: int = -1) -> str:
        """The first characters, or by default all."""
        return self._open().read(characters).lstrip("\ufeff")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line with its number, and without its line end."""
        stream, number = self._open(), 0
        while line := stream.readline(limits.LINE_CHARACTERS + 1):
            number += 1
            line = line.removesuffix("\n")
            if len(line) > limits.LINE_CHARACTERS:
                raise InputError(
                    f"{self.label}, line {number} is longer than the limit of "
                    f"{limits.LINE_CHARACTERS:,} characters: put one record on each line"
                )
            yield number, line.lstrip("\ufeff")  # files joined end to end hold several marks

    def _open(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(self.data), self.encoding)


def open_text(label: str, data: bytes, encoding: str = "") -> TextFile:
    """Read UTF-8 as it is. Anything else is in `encoding`, or else in the likeliest one."""
    has_wide_characters = 20 * data[:4096].count(0) > len(data[:4096])
    if not has_wide_characters and _decodes(data, "utf-8"):
        return TextFile(label, data, "utf-8")
    if encoding:
        if not _decodes(data, encoding):
            raise InputError(f"{label} is not in the encoding {encoding!r}: name the right one")
        return TextFile(label, data, encoding)
    if not has_wide_characters:
        _refuse_damaged_utf8(label, data)
    from charset_normalizer import from_bytes

    best = from_bytes(data, cp_isolation=_CANDIDATES, threshold=0.5).best()
    if best is None or "\0\0" in str(best)[:4096] or not _decodes(data, best.encoding):
        cure = f"save it as UTF-8, or pass {flag('encoding', 'NAME')}"
        raise NotPosts(label, "is not text in a known encoding", cure)
    return TextFile(label, data, best.encoding, guessed=not best.bom)


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        stream = io.TextIOWrapper(io.BytesIO(data), encoding)
        while stream.read(_BLOCK):
            pass
    except UnicodeError:
        return False
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}: try big5, cp932 or cp1251") from None
    return True


def _refuse_damaged_utf8(label: str, data: bytes) -> None:
    """One bad byte must not turn a whole UTF-8 file into another script."""
    text = data.decode("utf-8", "replace")
    bad = text.count("\ufffd")
    good = len(text) - len(text.encode("ascii", "ignore")) - bad
    if good > 3 * bad or data.startswith(codecs.BOM_UTF8):
        line = text.count("\n", 0, text.find("\ufffd")) + 1
        raise InputError(
            f"{label}, line {line} has bytes that are not UTF-8, unlike the rest: "
            "mend or remove the line"
        )
