"""The promised surface. `public-api.txt` may gain lines, but released ones must stay true."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

import xstyle
from xstyle.cli import app
from xstyle.metrics.catalogue import METRICS
from xstyle.presets import PRESETS
from xstyle.settings import Settings
from xstyle.systems.table import CONTROLS, SYSTEMS
from xstyle.workflows.notebooks import code_cells, notebook_folder, read_notebook

PINNED = Path(__file__).with_name("public-api.txt")
MEMBERS = {
    "xstyle.runs.run.Run": "add complete curves dataset evaluator manifest model notices outputs "
    "require results seeds settings snapshots systems trained verdict",
    "xstyle.systems.model.Model": "rewrite styles transfer transfer_lines uses_history",
    "xstyle.runs": "open_run",
    "xstyle.corpus.sources": "load_corpus",
    "xstyle.corpus.examples": "Request",
    "xstyle.corpus.rewrite": "Rewrite",
    "xstyle.corpus.blemishes": "blemishes",
    "xstyle.analysis": "analyse load_dictionary",
}


def described(name):
    value = resolve_name(name)
    if not callable(value) or value is xstyle.InputError:
        return name
    signature = inspect.signature(value)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return name + re.sub(r"DataSettings\(.*?\)(?=\)|, \w+=)", "...", str(inspect.Signature(bare)))


def surface():
    yield from (described(f"xstyle.{name}") for name in xstyle.__all__)
    for owner, names in MEMBERS.items():
        yield from (described(f"{owner}.{name}") for name in names.split())
    for name, command in typer.main.get_command(app).commands.items():
        yield from (f"command {name} {parameter.opts[0]}" for parameter in command.params)
    for path in notebook_folder().glob("*.ipynb"):
        (cell,) = code_cells(read_notebook(path), "parameters")
        names = re.findall(r"^(\w+) =", cell.source, re.MULTILINE)
        yield f"notebook {path.stem} {' '.join(names)}"
    kinds = {"system": [*SYSTEMS, *CONTROLS], "preset": PRESETS, "metric": METRICS}
    for kind, names in {**kinds, "setting": Settings().flat()}.items():
        yield from (f"{kind} {name}" for name in names)


def test_nothing_public_has_gone_or_changed():
    assert sorted(set(PINNED.read_text().splitlines()) - set(surface())) == []


def test_nothing_has_become_public_unnoticed():
    new = sorted(set(surface()) - set(PINNED.read_text().splitlines()))
    assert not new, "\n".join(["add these lines to tests/public-api.txt:", *new])


@pytest.mark.parametrize("name", [*xstyle.__all__, *" ".join(MEMBERS.values()).split()])
def test_the_manual_names_it(name):
    manual = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    assert re.search(rf"[`.]{name}\b", manual)
