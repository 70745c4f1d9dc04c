"""The folders that a wheel holds inside this package, and that a clone keeps outside it."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def _find(in_clone: str) -> Path:
    installed = _PACKAGE / Path(in_clone).name
    return installed if installed.is_dir() else _PACKAGE.parents[1] / in_clone


EXAMPLE, MIGRATIONS = _find("app/example"), _find("migrations")
