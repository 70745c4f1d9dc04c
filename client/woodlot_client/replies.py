"""The server's replies. Fields that a newer server adds are kept, and `vars(reply)` is its JSON."""

from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, TypedDict

if TYPE_CHECKING:
    import pandas as pd

Label = bool | int | float | str
Algorithm = Literal["boosting", "random_forest", "bagging", "tree"]
Task = Literal["regression", "classification"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class WarningMessage(TypedDict):
    code: str
    message: str
    column: str | None


class Column(TypedDict):
    name: str
    type: Literal["numeric", "categorical", "boolean", "datetime"]
    n_missing: int


class Problem(TypedDict):
    status: int
    code: str
    detail: str


class Dataset(SimpleNamespace):
    id: str
    name: str
    sha256: str
    n_rows: int
    columns: list[Column]
    read_as: dict[str, Any]
    warnings: list[WarningMessage]
    created_at: str
    expires_at: str | None


class Job(SimpleNamespace):
    id: str
    kind: str
    status: Status
    progress: float
    result: dict[str, Any] | None
    error: Problem | None
    created_at: str
    started_at: str | None
    ended_at: str | None
    expires_at: str | None

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running")


class Model(SimpleNamespace):
    """One version. Only its description and tags can change."""

    name: str
    version: int
    aliases: list[str]
    algorithm: Algorithm
    task: Task
    target: str | None
    features: list[str]
    classes: list[Label] | None
    n_trees: int
    description: str
    tags: dict[str, str]
    request: dict[str, Any] | None
    params: dict[str, Any]
    metrics: dict[str, Any] | None
    warnings: list[WarningMessage]
    dataset_id: str | None
    created_at: str

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class ModelSummary(SimpleNamespace):
    name: str
    latest_version: int
    aliases: dict[str, int]


class Alias(SimpleNamespace):
    name: str
    alias: str
    version: int
    warnings: list[WarningMessage]  # only if there are any


class Explanation(SimpleNamespace):
    __slots__ = ("_index",)  # of the frame that was sent; a slot keeps it out of `vars`

    model: str
    version: int
    features: list[str]
    scale: str
    classes: list[Label] | None
    base_value: float | list[float]
    contributions: list[list[float]] | list[list[list[float]]]
    warnings: list[WarningMessage]

    def to_pandas(self) -> "pd.DataFrame":
        """A column for each feature, or for each class and feature, with the sent frame's index."""
        import pandas as pd

        rows: list[Any] = self.contributions
        columns = pd.Index(self.features)
        if isinstance(self.base_value, list):
            rows = [[value for by_feature in row for value in by_feature] for row in rows]
            columns = pd.MultiIndex.from_product([self.classes, self.features], names=["class", "feature"])
        return pd.DataFrame(rows, getattr(self, "_index", None), columns, float)
