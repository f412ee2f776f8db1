"""Setting up Colab or Binder, once a notebook's first cell has cloned the course's repository.

This runs before xstyle's dependencies are installed, so it imports only what every kernel has.
"""

import importlib
import os
import subprocess
import sys
import tomllib
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

# The running kernel breaks if these change under it, and no notebook needs our versions.
_KERNELS_OWN = ("ipykernel", "ipython", "ipywidgets", "jupyterlab", "papermill")


def set_up(clone: Path) -> None:
    """Install what is missing, and enter the notebooks of the clone's handout if it has one.

    It is safe to repeat, as after a restart of the kernel or an installation that broke off.
    """
    project = tomllib.loads((clone / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    if wanted := unmet(project["dependencies"]):
        _install(*wanted)
    if unmet([project["name"]]):  # for the `xstyle` command, and for other processes
        _install("--no-deps", "--editable", str(clone))
    importlib.invalidate_caches()
    handouts = [header.parents[1] for header in sorted(clone.glob("*/kit/kit.json"))]
    os.chdir([*handouts, clone][0] / "notebooks")


def unmet(requirements: Iterable[str]) -> list[str]:
    """Those that apply here, and whose package is missing or too old."""
    wanted = []
    for requirement in map(Requirement, requirements):
        applies = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if applies and requirement.name not in _KERNELS_OWN and not _is_met(requirement):
            wanted.append(f"{requirement.name}{requirement.specifier}")
    return wanted


def _is_met(requirement: Requirement) -> bool:
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False


def _install(*arguments: str) -> None:
    print("Installing", *arguments, flush=True)
    command = [sys.executable, "-m", "pip", "install", "--quiet", *arguments]
    # A notebook does not show what another process prints.
    pip = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if pip.returncode:
        raise ImportError(f"pip failed: mend this, and run the cell again\n{pip.stderr}")
