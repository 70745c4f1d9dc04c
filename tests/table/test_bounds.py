"""The kernels that read a caller's JSON check no index. Here they are compiled again, with checks."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from woodlot.io import decimals

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run_checked(tmp_path):
    def run(*arguments):
        environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-m", "tests.table.bounds", *arguments]
        return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, check=False)

    return run


@pytest.mark.slow
def test_no_generated_body_is_read_out_of_bounds(run_checked):
    outcome = run_checked()
    assert outcome.returncode == 0, outcome.stderr
    assert int(outcome.stdout.split()[0]) > 2000


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["index", "raw load", "store"])
def test_the_check_notices_an_overrun(run_checked, kind):
    assert "IndexError" in run_checked(kind).stderr


def test_the_only_raw_access_is_the_one_that_is_checked():
    sources = "".join(path.read_text() for path in Path(decimals.__file__).parent.glob("*.py"))
    assert re.findall(r"builder\.(?:load|store)\w*", sources) == ["builder.load"]
