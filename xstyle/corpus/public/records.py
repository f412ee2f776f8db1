"""What the builders share: reading and writing lines and records."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

EMAIL = re.compile(r"(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]+@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+")


def read_lines(data: bytes) -> list[str]:
    return [_decode(line).strip() for line in data.splitlines()]


def read_rows(data: bytes) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))


def read_records(data: bytes) -> Iterator[dict[str, str]]:
    return csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline=""))


def write_lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def write_records(records: Iterable[dict[str, Any]]) -> bytes:
    return write_lines(json.dumps(record, ensure_ascii=False) for record in records)


def _decode(line: bytes) -> str:
    try:
        return line.decode("utf-8")
    except UnicodeDecodeError:  # a Yelp reference and a caption were saved as GBK
        return line.decode("gb18030", errors="replace")
