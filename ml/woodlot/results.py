"""What a model says about rows. The attributes are those of `woodlot_client`'s replies."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import polars as pl

from woodlot.compute.forks import fork_safe
from woodlot.compute.jit import Array
from woodlot.errors import WarningMessage
from woodlot.io.cells import Label

if TYPE_CHECKING:
    import pandas as pd


@dataclass(repr=False, eq=False)
class Predictions:
    """One prediction for each row, in the rows' order. Lists are made only when they are asked for."""

    scores: Array  # [n_rows] values, or [n_rows, n_classes] probabilities
    bounds: Array | None  # [n_rows, 2] ends of intervals, or bool[n_rows, n_classes] members of sets
    labels: tuple[Label, ...] | None
    messages: Sequence[WarningMessage]
    index: Any = None  # of the pandas frame that was predicted

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        first = Predictions(self.scores[:3], None, self.labels, ()).predictions
        return f"<{len(self):,} predictions: {', '.join(map(repr, first))}{', …' * (len(self) > 3)}>"

    @property
    def class_indices(self) -> Array:
        """For each row, the place of its predicted class in `classes`."""
        indices: Array = self.scores.argmax(axis=1)
        return indices

    @cached_property
    def predictions(self) -> list[Any]:
        """A number or a class for each row."""
        return self.predicted_classes() if self.labels else list(self.scores.tolist())

    def predicted_classes(self) -> list[Label]:
        return list(map((self.labels or ()).__getitem__, self.class_indices.tolist()))

    @property
    def classes(self) -> list[Label] | None:
        return list(self.labels) if self.labels else None

    @cached_property
    def probabilities(self) -> list[list[float]] | None:
        """For each row, in the order of `classes`."""
        return self.scores.tolist() if self.labels else None

    @cached_property
    def intervals(self) -> list[list[float]] | None:
        """`[low, high]` for each row, if `interval` was asked of a regressor."""
        return None if self.labels or self.bounds is None else self.bounds.tolist()

    @property
    def prediction_sets(self) -> list[list[Label]] | None:
        """The plausible classes of each row, if `interval` was asked of a classifier."""
        if not self.labels or self.bounds is None:
            return None
        return [list(compress(self.labels, row)) for row in self.bounds.tolist()]

    @property
    def warnings(self) -> list[dict[str, Any]]:
        return list(map(asdict, self.messages))

    def to_dict(self) -> dict[str, Any]:
        """As the server's JSON."""
        names = ("predictions", "classes", "probabilities", "intervals", "prediction_sets", "warnings")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def to_numpy(self) -> Array:
        """[n_rows] values, or [n_rows, n_classes] probabilities."""
        return self.scores

    def to_polars(self, escape: Callable[[str], str] = str) -> pl.DataFrame:
        """`prediction`, then `lower` and `upper`, or `probability_<class>` and `in_set_<class>`."""
        if self.labels is None:
            ends = {} if self.bounds is None else {"lower": self.bounds[:, 0], "upper": self.bounds[:, 1]}
            return pl.DataFrame({"prediction": self.scores} | ends)
        labels = pl.Series([escape(label) if isinstance(label, str) else label for label in self.labels])
        columns = [labels.gather(self.class_indices).alias("prediction")]
        spellings = [label if isinstance(label, str) else json.dumps(label) for label in self.labels]
        for prefix, values in (("probability", self.scores), ("in_set", self.bounds)):
            if values is not None:
                names = [escape(f"{prefix}_{spelling}") for spelling in spellings]
                columns += map(pl.Series, names, values.T)
        return pl.DataFrame(columns)

    @fork_safe
    def to_pandas(self) -> "pd.DataFrame":
        """With the index of the frame that was predicted, so that it can be joined to that."""
        frame = self.to_polars().to_pandas()
        return frame if self.index is None else frame.set_axis(self.index)


@dataclass(repr=False, eq=False)
class Explanation:
    """SHAP values: `base_value` and a row's contributions add up to its score, on the given `scale`."""

    values: Array  # [n_rows, n_features], or with more than one class [n_rows, n_classes, n_features]
    features: list[str]
    scale: str
    classes: list[Label] | None  # those explained: of two, usually only the second
    base_value: float | list[float]
    messages: Sequence[WarningMessage]
    index: Any = None

    def __repr__(self) -> str:
        return (
            f"<SHAP values of {len(self.values):,} rows and {len(self.features):,} features, in {self.scale}>"
        )

    @cached_property
    def contributions(self) -> list[Any]:
        """By row and feature, or by row, class and feature."""
        return list(self.values.tolist())

    @property
    def warnings(self) -> list[dict[str, Any]]:
        return list(map(asdict, self.messages))

    def to_numpy(self) -> Array:
        return self.values

    def to_pandas(self) -> "pd.DataFrame":
        """A column for each feature, or for each class and feature."""
        import pandas as pd

        columns = pd.Index(self.features)
        if self.values.ndim == 3:
            columns = pd.MultiIndex.from_product([self.classes, self.features], names=["class", "feature"])
        return pd.DataFrame(self.values.reshape(-1, len(columns)), self.index, columns)
