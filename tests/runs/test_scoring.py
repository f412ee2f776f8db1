import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_scoring_command_imports_no_library_that_only_building_needs():
    code = (
        "import sys, xstyle.runs.scoring; print(*{'sklearn', 'torch', 'pandas'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).split() == []
