import subprocess
import sys

import pytest

TESTS = {
    "test_runs.py": "def test_a(): pass",
    "test_skips.py": "import pytest\ndef test_a(): pass\ndef test_b(): pytest.skip()",
}


@pytest.mark.parametrize(
    ("prefix", "status", "words"),
    [
        ("test_runs.py", 0, "2 passed, 1 skipped"),
        ("test_skips.py", 1, "test_skips.py::test_b was skipped"),
        ("test_renamed.py", 1, "no test of test_renamed.py passed"),
    ],
)
def test_ci_fails_unless_the_named_tests_ran(tmp_path, pytestconfig, prefix, status, words):
    for name, source in TESTS.items():
        (tmp_path / name).write_text(source)
    options = ["--disable-plugin-autoload", "-p", "tests.project.must_run", f"--must-run={prefix}"]
    command = [sys.executable, "-m", "pytest", *options, f"--rootdir={tmp_path}", tmp_path]
    ended = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert (ended.returncode, words in ended.stdout) == (status, True), ended.stdout
