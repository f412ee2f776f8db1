"""Open a file as tables of rows: CSV, TSV, XLSX, Parquet, JSON, JSON Lines or plain lines.

A file's kind is told by its content. A row that cannot be read becomes a `BrokenRecord` among
the rows, so that the collector can report it or skip it.
"""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import Any

from xstyle.corpus.readers import documents
from xstyle.corpus.readers.cells import column_key
from xstyle.corpus.readers.documents import (
    ZIP_MARK,
    BrokenRecord,
    Document,
    NotPosts,
    TextFile,
    flag,
    kind_of,
    one_line,
    open_text,
    require_size,
)
from xstyle.corpus.readers.records import Export, Row, Rows, Table
from xstyle.errors import InputError

_Cells = Sequence[Any]
_Line = tuple[int, _Cells | BrokenRecord]

_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file",
    b"%PDF-": "a PDF",
    b"\x89PNG": "a picture",
    b"\xff\xd8\xff": "a picture",
    b"Rar!\x1a": "a RAR archive",
    b"7z\xbc\xaf": "a 7z archive",
    b"SQLite format": "a database",
}
_PAGE = re.compile(r"\s*<(?:!doctype|html|\?xml)", re.IGNORECASE)
_CURE = "give CSV, XLSX, JSON, Parquet or plain text, by itself or in a zip"

_SEPARATORS = ",\t;|"
_HEADER_WITHIN = 30  # rows
_CELL_ESCAPE = re.compile(r"_x(00[01][0-9A-F])_")  # how a workbook stores a carriage return

JSON_OPENING = re.compile(r'\s*(?:\[\s*[\[{"]|\[\s*\]\s*$|\{\s*["}])')
_LIST_NAMES = ("weibo", "statusupdates", "posts", "tweets", "statuses", "data", "items", "records")
_BLANK = re.compile(r"\s*")
_DECODER = json.JSONDecoder(strict=False)  # a raw tab in a string is harmless
_COLUMNS_WITHIN = 1000  # rows
_TOO_DEEP = f"it nests more than the limit of {documents.JSON_DEPTH} levels"

# Past its own limit, csv would take the rest of a long cell's lines for new rows.
csv.field_size_limit(max(csv.field_size_limit(), documents.FILE_BYTES))


def open_tables(
    document: Document, names: Collection[str], encoding: str, exports: Sequence[Export] = ()
) -> list[Table]:
    """A file's tables. `names` are the column keys by which a header is found.

    Each of `exports` may open a file in a format of its own.
    """
    data = document.read()
    if table := next(filter(None, (each.from_bytes(document, data) for each in exports)), None):
        return [table]
    if data.startswith(ZIP_MARK):
        return _workbook(document, data, names)
    if data.startswith(b"PAR1"):
        return [_parquet(document, data)]
    for mark, kind in _OTHER_FORMATS.items():
        if data.startswith(mark):
            raise NotPosts(document.label, f"is {kind}", _CURE)
    if data[257:263] in (b"ustar\0", b"ustar "):
        raise NotPosts(document.label, "is a tar archive", "unpack it, and give the folder")
    text = open_text(document.label, data, encoding)
    table = next(filter(None, (each.from_text(document, text) for each in exports)), None)
    table = table or _text_table(document, text, names)
    if text.guessed:
        cure = f"if its text looks wrong, pass {flag('encoding', 'NAME')}"
        table.notices.append(f"read as {text.encoding}; {cure}")
    return [table]


def data_frame(frame: Any) -> Table:
    """A pandas DataFrame, with a named index as further columns."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [str(name) for name in frame.columns]
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    document = Document("the DataFrame", PurePosixPath("DataFrame"), bytes, named=True)
    return _with_lines(Table(document, "DataFrame", columns, (), "row"), enumerate(cells, 1))


def json_table(document: Document, text: TextFile, start: int = 0) -> Table:
    """JSON Lines, a list of objects, or one object. The first `start` characters are skipped."""
    if not start and _has_one_object_a_line(document, text):
        values = ((number, _json_line(line)) for number, line in text.lines() if line.strip())
        return _object_table(document, "JSON Lines", values, "line", {})
    items = _json_values(document, text.start(), start)
    wrapper: Row = {}
    if len(items) == 1 and isinstance(items[0], list):
        items = items[0]
    elif len(items) == 1 and isinstance(items[0], dict):
        wrapper = _row(items[0])
        lists = [name for name in _LIST_NAMES if isinstance(wrapper.get(name), list)]
        if lists and "text" not in wrapper:
            items = wrapper[lists[0]]
    return _object_table(document, "JSON", enumerate(items, 1), "record", wrapper)


def unwrap(table: Table, *names: str) -> bool:
    """Take the rows from the list that an export's one object holds under one of these names."""
    for name in names:
        if isinstance(items := table.wrapper.get(column_key(name)), list):
            table.rows = list(_rows(enumerate(items, 1)))
            return True
    return False


def neighbour_rows(
    document: Document, stem: str, parse: Callable[[Document, TextFile], Table] = json_table
) -> list[Row]:
    """The rows of the files beside this one whose names begin with `stem`."""
    others = [other for name, other in document.neighbours.items() if name.startswith(stem)]
    tables = (parse(other, open_text(other.label, other.read())) for other in others)
    try:
        return [row for table in tables for _, row in table.rows if isinstance(row, dict)]
    except NotPosts:  # the caller would take this for a fault of `document`, and skip it
        cause = f"the {stem} file beside it is empty or damaged"
        raise InputError(f"{document.label} cannot be read, as {cause}: export it again") from None


def _text_table(document: Document, text: TextFile, names: Collection[str]) -> Table:
    if _PAGE.match(text.start(200)):
        raise NotPosts(document.label, "is a web page or XML", "ask for the export as JSON")
    has_suffix = document.suffix in (".json", ".jsonl", ".ndjson", ".js")
    if has_suffix or JSON_OPENING.match(text.start(4096)):
        return json_table(document, text)
    if table := _delimited(document, text, names):
        return table
    lines = ((number, {"text": line}) for number, line in text.lines() if line.strip())
    return Table(document, "plain lines", ["text"], lines)


# Tables with a header row.


def _delimited(document: Document, text: TextFile, names: Collection[str]) -> Table | None:
    """Read CSV or TSV by the separator that shows most known column `names`, if any does."""

    def fit(separator: str) -> tuple[int, int]:
        top = list(islice(_filled(_split(text, separator, strict=False)), _HEADER_WITHIN))
        place, known = _find_header(top, names)
        return known, _width(top[place][1]) if top else 0

    (known, _), separator = max(((fit(mark), mark) for mark in _SEPARATORS), key=lambda x: x[0])
    first_lines = [line for _, line in islice(text.lines(), _HEADER_WITHIN) if line.strip()]
    tabbed = len(first_lines) > 2 and all("\t" in line.strip() for line in first_lines)
    if known < 2 and document.suffix not in (".csv", ".tsv") and not tabbed:
        return None
    # Scripts write TSV with no quoting at all, so that a quotation mark may be just text.
    unquoted = separator == "\t" and any(
        isinstance(cells, BrokenRecord) for _, cells in _split(text, separator)
    )
    lines = _split(text, separator, quoted=not unquoted)
    return _headed_table(document, "TSV" if separator == "\t" else "CSV", lines, names, "line")


def _split(
    text: TextFile, separator: str, *, strict: bool = True, quoted: bool = True
) -> Iterator[_Line]:
    reader = csv.reader(
        (line.rstrip(" ") + "\n" for _, line in text.lines()),
        delimiter=separator,
        skipinitialspace=True,
        strict=strict,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    while True:
        first = reader.line_num + 1
        try:
            yield first, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            cause = f"a quoted cell goes wrong by line {reader.line_num} ({one_line(error)})"
            yield first, BrokenRecord(cause)


def _workbook(document: Document, data: bytes, names: Collection[str]) -> list[Table]:
    """One table for each sheet that is not empty."""
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            require_size(document.label, sum(info.file_size for info in archive.infolist()))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles, which we do not read
            book = load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            sheets = {sheet.title: _sheet_rows(document, sheet) for sheet in book.worksheets}
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part causes
        raise _damaged(document, "workbook", error) from error
    return [
        _headed_table(document, "XLSX", rows, names, "row", title)
        for title, rows in sheets.items()
        if rows
    ]


def _sheet_rows(document: Document, sheet: Any) -> list[_Line]:
    sheet.reset_dimensions()  # some tools state a wrong size, which would hide rows
    rows: list[_Line] = []
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > documents.SHEET_ROWS:
            raise InputError(
                f"{document.label} has a sheet of over {documents.SHEET_ROWS:,} rows: "
                "save it as CSV"
            )
        if _width(cells):
            rows.append((number, [_unescaped(cell) for cell in cells]))
    return rows


def _unescaped(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    return _CELL_ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell)


def _parquet(document: Document, data: bytes) -> Table:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(io.BytesIO(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        require_size(document.label, sum(group.total_byte_size for group in groups))
        rows: list[_Cells] = []
        size = 0
        for batch in file.iter_batches(batch_size=1024):
            size += batch.nbytes  # repeated values are stored once, and grow only when read
            require_size(document.label, size)
            rows.extend(zip(*(column.to_pylist() for column in batch.columns), strict=True))
        columns = file.schema_arrow.names
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise _damaged(document, "Parquet file", error) from error
    return _with_lines(Table(document, "Parquet", columns, (), "row"), enumerate(rows, 1))


def _damaged(document: Document, kind: str, error: Exception) -> InputError:
    return InputError(
        f"{document.label} is not a readable {kind} ({one_line(error)}): save or export it again"
    )


def _headed_table(
    document: Document,
    kind: str,
    lines: Iterable[_Line],
    names: Collection[str],
    unit: str,
    sheet: str = "",
) -> Table:
    rest = _filled(lines)
    top = list(islice(rest, _HEADER_WITHIN))
    place, _ = _find_header(top, names)
    number, header = top[place] if top else (1, [])
    if isinstance(header, BrokenRecord):
        raise InputError(f"{document.label}, line {number}: {header}; mend the header")
    columns = ["" if cell is None else str(cell).strip() for cell in header]
    table = _with_lines(
        Table(document, kind, columns, (), unit, sheet), chain(top[place + 1 :], rest)
    )
    if place:
        table.notices.append(f"the header is on {unit} {number}, and what is above is not read")
    return table


def _find_header(top: Sequence[_Line], names: Collection[str]) -> tuple[int, int]:
    """The place of the header among the first rows, and how many known names it has."""
    best, most, widest = 0, 0, 0
    for place, (_, cells) in enumerate(top):
        if isinstance(cells, BrokenRecord):
            continue
        known = len({column_key(cell) for cell in cells if isinstance(cell, str)} & set(names))
        # One known word may be a value under an unknown header; a title is narrower than a header.
        if (known > most and known > 1) or (_width(cells) > widest and known >= most == 0):
            best, most = place, known
        widest = max(widest, _width(cells))
    return best, most


def _with_lines(table: Table, lines: Iterable[_Line]) -> Table:
    table.rows = _keyed(table, lines)  # lazy, so an export's layout can still set `table.repair`
    return table


def _keyed(table: Table, lines: Iterable[_Line]) -> Rows:
    keys = _keys(table.columns)
    names = set(keys) - {""}
    for number, cells in lines:
        if isinstance(cells, BrokenRecord):
            yield number, cells
        elif _is_header(cells, names):
            keys = _keys(cells)  # a crawler's next run, whose columns may differ
        elif _width((cells := table.repair(keys, cells) if table.repair else cells)[len(keys) :]):
            cause = f"it has {len(cells)} cells under a header of {len(keys)}"
            yield number, BrokenRecord(cause, "put the text in quotation marks")
        else:
            yield number, dict(zip(keys, cells, strict=False))


def _keys(header: _Cells) -> list[str]:
    """Of two columns with one name, the first counts."""
    keys = ["" if cell is None else column_key(str(cell)) for cell in header]
    first = {key: place for place, key in reversed(list(enumerate(keys)))}
    return [key if first[key] == place else "" for place, key in enumerate(keys)]


def _is_header(cells: _Cells, names: set[str]) -> bool:
    def is_name(cell: Any) -> bool:
        return isinstance(cell, str) and len(cell) < 40 and column_key(cell) in names

    return any(map(is_name, cells[:2])) and sum(map(is_name, cells)) > max(1, len(names) // 2)


def _filled(lines: Iterable[_Line]) -> Iterator[_Line]:
    for number, cells in lines:
        if isinstance(cells, BrokenRecord) or any(map(_has_value, cells)):
            yield number, cells


def _width(cells: _Cells | BrokenRecord) -> int:
    return 0 if isinstance(cells, BrokenRecord) else sum(map(_has_value, cells))


def _has_value(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None


# JSON.


def _has_one_object_a_line(document: Document, text: TextFile) -> bool:
    lines = list(islice((line.strip() for _, line in text.lines() if line.strip()), 2))
    if not lines or lines[0].startswith("[") or lines[0] == "{":
        return False
    is_object = [line.startswith("{") and line.endswith("}") for line in lines]
    return document.suffix in (".jsonl", ".ndjson") or (
        len(lines) == 2 and lines[0].startswith("{") and any(is_object)
    )


def _json_line(line: str) -> Any:
    try:
        value = _DECODER.decode(line.strip())
    except json.JSONDecodeError as error:
        return BrokenRecord(f"it is not JSON ({error.msg}, column {error.colno})")
    except ValueError as error:
        return BrokenRecord(one_line(error))
    except RecursionError:
        return BrokenRecord(_TOO_DEEP)
    could_be_deep = line.count("[") + line.count("{") > documents.JSON_DEPTH
    return BrokenRecord(_TOO_DEEP) if could_be_deep and _is_too_deep(value) else value


def _json_values(document: Document, text: str, place: int) -> list[Any]:
    """Every value in a file, as some tools write several indented ones in a row."""
    values = []
    text = text.rstrip().removesuffix(";")
    try:
        while (place := _BLANK.match(text, place).end()) < len(text):  # type: ignore[union-attr]
            value, place = _DECODER.raw_decode(text, place)
            if _is_too_deep(value):
                raise RecursionError
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{document.label}, line {error.lineno} is not JSON ({error.msg}, column "
            f"{error.colno}): mend it, or export it again if it was cut short"
        ) from None
    except (RecursionError, ValueError) as error:
        cause = _TOO_DEEP if isinstance(error, RecursionError) else one_line(error)
        raise InputError(f"{document.label}: {cause}; give a flat list of posts") from None
    return values


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(documents.JSON_DEPTH):
        children = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for item in chain.from_iterable(children) if isinstance(item, dict | list)]
        if not level:
            return False
    return True


def _object_table(
    document: Document, kind: str, values: Iterable[tuple[int, Any]], unit: str, wrapper: Row
) -> Table:
    rest: Iterator[tuple[int, Any]] = iter(values)
    top = list(islice(rest, _COLUMNS_WITHIN))
    if top and all(isinstance(value, str) for _, value in top):
        texts = ((number, {"text": value}) for number, value in chain(top, rest))
        return Table(document, "plain lines", ["text"], texts, unit)
    columns = list({key: None for _, value in top if isinstance(value, dict) for key in value})
    if top and not columns and isinstance(top[0][1], BrokenRecord):
        raise InputError(f"{document.label}, line {top[0][0]}: {top[0][1]}; export it again")
    return Table(document, kind, columns, _rows(chain(top, rest)), unit, wrapper=wrapper)


def _rows(values: Iterable[tuple[int, Any]]) -> Rows:
    for number, value in values:
        if isinstance(value, dict):
            yield number, _row(value)
        elif isinstance(value, BrokenRecord):
            yield number, value
        else:
            yield number, BrokenRecord(f"{kind_of(value)} stands where an object should")


def _row(value: dict[str, Any]) -> Row:
    return {column_key(key): item for key, item in value.items()}
