import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("importlinter", reason="needs the dev extra")
ROOT = Path(__file__).parents[1]
LINT = (
    "import sys; from importlinter.cli import lint_imports; sys.exit(lint_imports(no_cache=True))"
)


def lint(folder):
    command = [sys.executable, "-X", "utf8", "-c", LINT]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


def test_imports_run_one_way():
    result = lint(ROOT)
    assert result.returncode == 0, result.stdout


def test_each_direction_that_the_design_forbids_is_caught(tmp_path):
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    shutil.copytree(ROOT / "xstyle", tmp_path / "xstyle", ignore=shutil.ignore_patterns("*.pyc"))
    forbidden = {
        "corpus": "layers",
        "layers": "systems",
        "systems": "metrics",
        "training": "metrics",
        "analysis": "plots",
        "plots": "metrics",
        "metrics": "runs",
        "runs": "cli",
    }
    for low, high in forbidden.items():
        (tmp_path / "xstyle" / low / "planted_fault.py").write_text(f"import xstyle.{high}\n")
    (tmp_path / "xstyle" / "unplaced.py").write_text("")
    result = lint(tmp_path)
    assert result.returncode == 1
    report = " ".join(result.stdout.split())
    for low, high in forbidden.items():
        assert f"xstyle.{low}.planted_fault -> xstyle.{high}" in report
    assert "xstyle.unplaced" in report
