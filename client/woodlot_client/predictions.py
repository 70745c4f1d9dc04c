"""The reply to a prediction. It came as JSON or as Arrow, and is converted only when asked."""

import json
import sys
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import httpx

from woodlot_client.bodies import ARROW
from woodlot_client.replies import Label, WarningMessage

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

PROBABILITY, IN_SET = "probability_", "in_set_"


def table_warnings(reply: httpx.Response) -> list[WarningMessage]:
    """CSV and Arrow have no place for them but a header."""
    return list(json.loads(reply.headers["woodlot-warnings"]))


class Predictions:
    """One prediction for each row that was sent, in their order."""

    model: str
    version: int
    warnings: list[WarningMessage]

    def __init__(self, reply: httpx.Response, index: Any = None) -> None:
        self._index = index
        self._arrow = reply.content if reply.headers["content-type"] == ARROW else None
        if self._arrow is None:
            self._json: dict[str, Any] = reply.json()
            self.model, self.version, self.warnings = map(
                self._json.__getitem__, ("model", "version", "warnings")
            )
        else:
            self.model, self.version = reply.headers["woodlot-model"], int(reply.headers["woodlot-version"])
            self.warnings = table_warnings(reply)

    def __repr__(self) -> str:
        first = ", ".join(map(repr, self.predictions[:3])) + ", …" * (len(self.predictions) > 3)
        return f"<{len(self.predictions):,} predictions of {self.model}@{self.version}: {first}>"

    @property
    def predictions(self) -> list[Any]:
        """A number or a class for each row."""
        return self._fields["predictions"]

    @property
    def classes(self) -> list[Label] | None:
        return self._fields.get("classes")

    @property
    def probabilities(self) -> list[list[float]] | None:
        """For each row, in the order of `classes`."""
        return self._fields.get("probabilities")

    @property
    def intervals(self) -> list[list[float]] | None:
        """`[low, high]` for each row, if `interval` was asked of a regressor."""
        return self._fields.get("intervals")

    @property
    def prediction_sets(self) -> list[list[Label]] | None:
        """The plausible classes of each row, if `interval` was asked of a classifier."""
        return self._fields.get("prediction_sets")

    def to_dict(self) -> dict[str, Any]:
        """As the server's JSON."""
        return {"model": self.model, "version": self.version, **self._fields, "warnings": self.warnings}

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        return pl.read_ipc_stream(self._arrow) if self._arrow else pl.DataFrame(_columns_of(self._json))

    def to_pandas(self) -> "pd.DataFrame":
        """With the index of the frame that was sent, so that it can be joined to that."""
        import pandas as pd

        if self._arrow and "pyarrow" in sys.modules:
            frame = sys.modules["pyarrow"].ipc.open_stream(self._arrow).read_all().to_pandas()
        else:
            frame = pd.DataFrame(self._arrow_columns() if self._arrow else _columns_of(self._json))
        if self._index is not None:
            frame.index = self._index
        return frame

    @cached_property
    def _fields(self) -> dict[str, list[Any]]:
        return _fields_of(self._arrow_columns()) if self._arrow else self._json

    def _arrow_columns(self) -> dict[str, list[Any]]:
        """Arrow is asked for only if a frame went as Arrow, so one of the two libraries is loaded."""
        if "polars" in sys.modules:
            return self.to_polars().to_dict(as_series=False)
        return dict(sys.modules["pyarrow"].ipc.open_stream(self._arrow).read_all().to_pydict())


def _columns_of(fields: dict[str, Any]) -> dict[str, list[Any]]:
    """The table that the server would have sent."""
    columns = {"prediction": fields["predictions"]}
    spelled = {
        label if isinstance(label, str) else json.dumps(label): label for label in fields.get("classes", [])
    }
    for place, spelling in enumerate(spelled):
        columns[PROBABILITY + spelling] = [row[place] for row in fields["probabilities"]]
    if "intervals" in fields:
        for place, name in enumerate(("lower", "upper")):
            columns[name] = [row[place] for row in fields["intervals"]]
    if "prediction_sets" in fields:
        for spelling, label in spelled.items():
            columns[IN_SET + spelling] = [label in row for row in fields["prediction_sets"]]
    return columns


def _fields_of(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """The JSON that the server would have sent."""

    def rows(names: list[str]) -> list[list[Any]]:
        return list(map(list, zip(*map(columns.__getitem__, names), strict=True)))

    predictions = columns["prediction"]
    fields = {"predictions": predictions}
    if spellings := [name.removeprefix(PROBABILITY) for name in columns if name.startswith(PROBABILITY)]:
        is_text = not predictions or isinstance(predictions[0], str)
        classes = spellings if is_text else list(map(json.loads, spellings))
        fields |= {"classes": classes, "probabilities": rows([PROBABILITY + name for name in spellings])}
        if IN_SET + spellings[0] in columns:
            flags = rows([IN_SET + name for name in spellings])
            fields["prediction_sets"] = [list(compress(classes, row)) for row in flags]
    if "lower" in columns:
        fields["intervals"] = rows(["lower", "upper"])
    return fields
