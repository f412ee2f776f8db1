"""Run folders for tests: those that the first release wrote, and any folder's files."""

from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures"
STORED = FIXTURES / "format-1"


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }
