"""The lock and the conda environment, against what the package declares."""

import re
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
LINES = (ROOT / "requirements.lock").read_text(encoding="utf-8").split()
LOCK = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in LINES)}
# What conda-forge gives in place of a package. Their versions are numbered differently.
STAND_INS = {"fasttext-community": "fasttext", "mplfonts": "font-ttf-noto-cjk"}
CONDA_NAMES = {"matplotlib": "matplotlib-base", "torch": "pytorch-cpu"}


def by_name(lines):
    return {canonicalize_name(each.name): each for each in map(Requirement, lines)}


def declared(*extras):
    optional = PROJECT["optional-dependencies"]
    return by_name(PROJECT["dependencies"] + [line for name in extras for line in optional[name]])


def installed_as_locked():
    found = {canonicalize_name(each.name): each for each in metadata.distributions()}
    same = [each for name, each in found.items() if LOCK.get(name) == each.version.split("+")[0]]
    if len(same) < len(LOCK) / 2:
        pytest.skip("needs the versions in requirements.lock")
    return same


def test_the_lock_pins_every_dependency_within_its_range():
    for name, requirement in declared("kenlm", "cluster", "teach", "dev").items():
        assert LOCK[name] in requirement.specifier, name


def test_every_locked_package_admits_every_python_that_the_readme_names():
    """A floor within a minor version, such as 3.11.5, shuts out Debian 12's 3.11.2."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    first, last = map(int, re.search(r"Python\s+3\.(\d+)\s+to\s+3\.(\d+)", readme).groups())
    pythons = [f"3.{minor}.{patch}" for minor in range(first, last + 1) for patch in range(20)]
    ranges = {each.name: each.metadata.get("Requires-Python", "") for each in installed_as_locked()}
    ranges["xstyle"] = PROJECT["requires-python"]
    refused = {
        name: allowed
        for name, allowed in ranges.items()
        if list(SpecifierSet(allowed).filter(pythons)) != pythons
    }
    assert refused == {}


def test_the_conda_environment_gives_every_dependency_in_the_same_range():
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_bytes())["dependencies"]
    given = by_name(line for line in conda + pip["pip"] if not line.startswith("python="))
    wanted = {"pip": "", "cxx-compiler": ""}
    for name, requirement in declared("kenlm", "cluster", "teach").items():
        if name in STAND_INS:
            wanted[STAND_INS[name]] = ""
        else:
            wanted[CONDA_NAMES.get(name, name)] = requirement.specifier
    assert {name: each.specifier for name, each in given.items()} == wanted
