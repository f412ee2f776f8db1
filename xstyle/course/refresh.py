"""Store the default run's outputs in the checkout's notebooks: `make notebooks`."""

import tempfile
from pathlib import Path

from xstyle.files import write_atomically
from xstyle.workflows.notebooks import (
    chain_notebooks,
    notebook_bytes,
    notebook_folder,
    read_notebook,
    with_outputs,
)
from xstyle.workflows.pipeline import run


def refresh_notebooks() -> None:
    """A new folder keeps out whatever was added to an earlier run. The cache spares training."""
    with tempfile.TemporaryDirectory(prefix="xstyle-") as scratch:
        finished = run(out=Path(scratch, "run"), whole_course=True)
        for path in chain_notebooks(notebook_folder(), whole_course=True):
            executed = read_notebook(finished.path / "notebooks" / path.name)
            write_atomically(path, notebook_bytes(with_outputs(read_notebook(path), executed)))


if __name__ == "__main__":
    refresh_notebooks()
