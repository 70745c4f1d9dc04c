"""Decision trees, forests and boosters, trained from a table as it is.

model = woodlot.train("penguins.csv", target="species")
model.predict(frame).to_pandas()
model.save("penguins.woodlot")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from woodlot.compute import forks as _forks  # noqa: F401  It must see every fork from now on.
from woodlot.errors import InputError, WoodlotWarning

if TYPE_CHECKING:
    from woodlot.fitting import train
    from woodlot.model import Model, load
    from woodlot.results import Explanation, Predictions

__all__ = ["Explanation", "InputError", "Model", "Predictions", "WoodlotWarning", "load", "train"]

# Imported on first use: a process that only predicts needs no learner, and a server sets Polars' number of
# threads after it has imported this package.
_HOMES = {
    "Explanation": "results",
    "Model": "model",
    "Predictions": "results",
    "load": "model",
    "train": "fitting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
