import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_tables():
    """The folder of published tables, which are not ours to ship. Tests that need it skip without it."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("WOODLOT_TEST_TABLES", default))
    if not (folder / "manifest.json").exists():
        pytest.skip("no folder of real tables; set WOODLOT_TEST_TABLES")
    return folder
