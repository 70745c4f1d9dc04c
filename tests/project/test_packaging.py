import os
import re
import shutil
import subprocess
import sys
import tomllib
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness.server import WOODLOT


@pytest.fixture
def root(pytestconfig):
    return pytestconfig.rootpath


def test_the_wheel_holds_the_code_the_migrations_and_the_example(root, tmp_path):
    (path,) = WheelBuilder(str(root)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(path) as wheel:
        shipped = set(wheel.namelist())
    for folder, prefix in (("app", ""), ("ml", ""), ("migrations", "woodlot_server/migrations/")):
        assert shipped >= {
            f"{prefix}{path.relative_to(root / folder)}" for path in root.glob(f"{folder}/**/*.py")
        }
    assert shipped >= {"woodlot_server/example/penguins.csv", "woodlot_server/example/README.md"}
    packages = {name.partition("/")[0] for name in shipped if ".dist-info/" not in name}
    assert packages == {"woodlot", "woodlot_client", "woodlot_server"}


MIGRATE = """
import woodlot_server.main
from woodlot_server.core.backend import Backend
from woodlot_server.core.settings import Settings
from woodlot_server.datasets.service import get_dataset

backend = Backend(Settings())
backend.database.migrate()
print(get_dataset(backend, "example").n_rows, woodlot.__file__, woodlot_server.__file__, sep="\\n")
"""


@pytest.mark.slow
def test_the_wheel_works_in_a_project_that_has_packages_named_like_our_folders(root, tmp_path):
    (path,) = WheelBuilder(str(root)).build(directory=str(tmp_path), versions=["standard"])
    site, project = tmp_path / "site", tmp_path / "project"
    shutil.unpack_archive(path, site, "zip")
    shutil.copytree(root / "app/example", project / "app/example")
    for name in ("app/__init__.py", "ml/__init__.py", "migrations/__init__.py", "migrations/env.py"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("raise SystemExit('the project was imported')")
    (example,) = re.findall(r"```python\n(.*?)```", (root / "README.md").read_text(), re.DOTALL)
    settings = {"PYTHONPATH": str(site), "WOODLOT_DATA_DIR": str(tmp_path / "data")}
    output = subprocess.check_output(
        [sys.executable, "-c", example + MIGRATE], cwd=project, env=os.environ | settings, text=True
    )
    installed = [str(site / package / "__init__.py") for package in ("woodlot", "woodlot_server")]
    assert output.splitlines() == ["Adelie", "344", *installed]


def test_every_dependency_is_pinned_and_no_pin_is_a_url(root):
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    wanted = [
        line
        for lines in (project["dependencies"], *project["optional-dependencies"].values())
        for line in lines
    ]
    pins = [Requirement(line) for line in (root / "constraints.txt").read_text().splitlines()]
    assert all(pin.url is None and str(pin.specifier).startswith("==") for pin in pins)
    unpinned = {canonicalize_name(Requirement(line).name) for line in wanted} - {pin.name for pin in pins}
    assert unpinned <= {project["name"]}, "run `make constraints`"  # Extras may name each other.


@pytest.mark.parametrize("folder", [".", "client"])
def test_every_dependency_that_users_install_has_a_lower_bound(root, folder):
    project = tomllib.loads((root / folder / "pyproject.toml").read_text())["project"]
    extras = [
        lines for extra, lines in project["optional-dependencies"].items() if extra not in ("bench", "dev")
    ]
    assert [line for lines in (project["dependencies"], *extras) for line in lines if ">=" not in line] == []


def test_a_bad_setting_is_named_without_a_traceback(tmp_path):
    settings = {"WOODLOT_THREADS": "many", "WOODLOT_DATA_DIR": str(tmp_path)}
    ended = subprocess.run([WOODLOT, "serve"], env=os.environ | settings, capture_output=True, text=True)
    assert ended.returncode == 1
    [sentence] = ended.stderr.splitlines()
    assert sentence.startswith("WOODLOT_THREADS is wrong: ")
