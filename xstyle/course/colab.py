"""Setting up Google Colab, once a notebook's first cell has installed xstyle alone."""

import os
import subprocess
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

# Colab's own kernel breaks if these change under it, and no notebook needs our versions.
_COLABS_OWN = ("ipykernel", "ipython", "ipywidgets", "jupyterlab", "papermill")


def set_up(uploaded: Iterable[str]) -> None:
    """Install the libraries that Colab lacks, and enter a packed run if one was uploaded."""
    if wanted := unmet(metadata.requires("xstyle") or ()):
        subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *wanted], check=True)
    for name in uploaded:
        if name.endswith(".zip"):
            from xstyle.workflows.notebooks import unpack

            os.chdir(unpack(Path(name)) / "notebooks")
            return


def unmet(requirements: Iterable[str]) -> list[str]:
    """Those that apply here, and whose package is missing or too old."""
    wanted = []
    for requirement in map(Requirement, requirements):
        applies = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if applies and requirement.name not in _COLABS_OWN and not _is_met(requirement):
            wanted.append(f"{requirement.name}{requirement.specifier}")
    return wanted


def _is_met(requirement: Requirement) -> bool:
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False
