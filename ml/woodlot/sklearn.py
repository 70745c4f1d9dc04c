"""Woodlot's learners as scikit-learn estimators. Needs the extra `sklearn`."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

try:
    from joblib import effective_n_jobs
    from scipy.sparse import issparse
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags, check_array, check_consistent_length
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ModuleNotFoundError as error:
    error.add_note("woodlot.sklearn needs scikit-learn, which comes with woodlot[sklearn].")
    raise

from woodlot.arguments import validated
from woodlot.card import Annotations
from woodlot.compute.forks import fork_safe
from woodlot.compute.jit import Array
from woodlot.compute.resources import available_threads
from woodlot.errors import warn
from woodlot.features.encode import Encoded
from woodlot.features.reading import Dataset, encode_table, read_dataset
from woodlot.fitting import Training
from woodlot.io.frames import is_frame, to_arrow
from woodlot.io.sparse import SparseTable
from woodlot.io.table import Table, normalise
from woodlot.learn.checks import LOSSES_OF
from woodlot.learn.params import PARAMS, Algorithm
from woodlot.model import Model
from woodlot.results import Predictions
from woodlot.training.spec import Spec

__all__ = [
    "BoostingClassifier",
    "BoostingRegressor",
    "ForestClassifier",
    "ForestRegressor",
    "TreeClassifier",
    "TreeRegressor",
]

_NUMBERS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
_DENSE_CELLS = 2**21  # of a sparse matrix, that are predicted at a time


# A dataclass's fields become the arguments of `__init__`, where scikit-learn looks for parameters.
@dataclass(kw_only=True, repr=False, eq=False)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    """The parameters are the `params` of a training request. After `fit`, `model_` is a `woodlot.Model`."""

    _algorithm: ClassVar[Algorithm]

    max_depth: int | None = None
    min_samples_split: int | float | str = "auto"
    min_samples_leaf: int | float | str = "auto"
    monotonic_cst: Any = None  # by column name, or one of -1, 0 and 1 for each column
    categorical_features: Any = None  # names or positions of numeric columns that hold codes
    validation: dict[str, Any] | None = None  # for `model_.metrics` and intervals, such as {"method": "auto"}
    random_state: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # noqa: N803
        self.__dict__ = self._fit(X, y, sample_weight)
        return self

    @fork_safe
    def _fit(self, rows: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
        """Returns the attributes, since after a fork it fits a copy in another process."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if is_sparse := issparse(rows):
            rows = validate_data(self, rows, accept_sparse="csc", **_NUMBERS)
        columns, categories = ([], []) if is_sparse else self._training_columns(rows)
        names = _numbered(rows.shape[1]) if is_sparse else [column.name for column in columns]
        target = self._read_target(y)
        check_consistent_length(rows, target)
        target_name = _unused(y.name if isinstance(getattr(y, "name", None), str) else "y", names)
        columns.append(pl.Series(target_name, target))
        request = self._request(names) | {"target": target_name}
        if sample_weight is not None:
            request["weight"] = _unused("sample_weight", [*names, target_name])
            columns.append(pl.Series(request["weight"], _read_weights(sample_weight, len(target))))
        table = Table.from_columns(list(map(normalise, columns)), {}, (), None, categories=categories)
        dataset = Dataset(SparseTable(rows, names, table) if is_sparse else table, sha256=None)
        training = Training(dataset, validated(Spec, request), Annotations().model_dump())
        self.model_ = self._finish(training.run(self._n_threads(available_threads()), progress=False))
        return self.__dict__

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the gain of all the splits."""
        check_is_fitted(self)
        shares = {each["feature"]: each["importance"] for each in self.model_.importance()["importances"]}
        return np.array([shares[name] for name in self.model_.features])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _read_target(self, y: Any) -> Array:
        raise NotImplementedError

    def _finish(self, model: Model) -> Model:
        return model

    def _training_columns(self, rows: Any) -> tuple[list[pl.Series], list[str]]:
        """A data frame keeps its categories, text and dates. Anything else must hold numbers."""
        if not is_frame(rows):
            matrix = validate_data(self, rows, **_NUMBERS)
            return list(map(pl.Series, _numbered(matrix.shape[1]), matrix.T)), []
        validate_data(self, rows, skip_check_array=True)
        arrow = to_arrow(rows)
        if not hasattr(self, "feature_names_in_"):
            arrow = arrow.rename_columns(_numbered(arrow.num_columns))
        table = read_dataset(arrow).table
        categories = [name for name, kind in table.types.items() if kind == "categorical"]
        return list(table.series(list(table.types))), categories

    def _request(self, names: list[str]) -> dict[str, Any]:
        known = PARAMS[self._algorithm].model_fields
        # A grid made by NumPy holds its own kinds of numbers.
        params = {name: _plain(value) for name, value in self.get_params().items() if name in known}
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = 0 if self.random_state is None else _seed(self.random_state)
        if not isinstance(self.monotonic_cst, dict | None):
            check_consistent_length(names, self.monotonic_cst)
            params["monotonic_cst"] = dict(zip(names, map(int, self.monotonic_cst), strict=True))
        codes = np.asarray([] if self.categorical_features is None else self.categorical_features)
        if codes.dtype.kind in "biu":
            codes = np.array(names)[codes]
        return {
            "algorithm": self._algorithm,
            "params": params,
            "categorical": list(map(str, codes)),
            "validation": self.validation or {"method": "none"},
        }

    @fork_safe
    def _predict(self, rows: Any) -> Predictions:
        if self._is_plain(rows):
            encoded = self.model_.encoder.array(rows)
            warn(encoded.warnings, n_callers=3)
            return self.model_.predict_encoded(encoded, None, self._n_threads(self.model_.n_threads))
        check_is_fitted(self)
        model, n_threads = self.model_, self._n_threads(self.model_.n_threads)
        parts = [model.predict_encoded(encoded, None, n_threads) for encoded in self._encode(rows)]
        messages = {(each.code, each.column): each for part in parts for each in part.messages}
        warn(list(messages.values()), n_callers=3)
        if len(parts) == 1:
            return parts[0]
        return replace(parts[0], scores=np.concatenate([part.scores for part in parts]))

    def _is_plain(self, rows: Any) -> bool:
        """Whether scikit-learn's checks, which take longer than a hundred rows do, would find nothing."""
        if type(rows) is not np.ndarray or "model_" not in vars(self) or "feature_names_in_" in vars(self):
            return False
        has_shape = rows.shape[1:] == (self.n_features_in_,) and len(rows) > 0
        return has_shape and rows.dtype in _NUMBERS["dtype"] and not np.count_nonzero(np.isinf(rows))

    def _encode(self, rows: Any) -> Iterator[Encoded]:
        model = self.model_
        if is_frame(rows):
            validate_data(self, rows, reset=False, skip_check_array=True)
            yield encode_table(to_arrow(rows).rename_columns(model.features), model.encoder)
        elif issparse(rows := validate_data(self, rows, reset=False, accept_sparse="csr", **_NUMBERS)):
            step = max(1, _DENSE_CELLS // rows.shape[1])
            for start in range(0, rows.shape[0], step):
                yield model.encoder.array(rows[start : start + step].toarray(order="F"))
        else:
            yield model.encoder.array(rows)

    def _n_threads(self, available: int) -> int:
        if self.n_jobs is not None:
            return int(effective_n_jobs(self.n_jobs))
        # joblib sets it in its workers, so that a parallel search does not run too many threads.
        limit = os.environ.get("OMP_NUM_THREADS", "")
        return min(available, int(limit)) if limit.isdecimal() and int(limit) else available


@dataclass(kw_only=True, repr=False, eq=False)
class _Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    class_weight: dict[Any, float] | str | None = None

    def predict(self, X: Any) -> Array:  # noqa: N803
        indices = self._predict(X).class_indices
        return np.asarray(self.classes_[self._learnt_classes[indices]])

    def predict_proba(self, X: Any) -> Array:  # noqa: N803
        """In the order of `classes_`."""
        scores = self._predict(X).scores
        if len(self._learnt_classes) == len(self.classes_):
            return scores
        probabilities = np.zeros((len(scores), len(self.classes_)))
        probabilities[:, self._learnt_classes] = scores
        return probabilities

    def _read_target(self, y: Any) -> Array:
        labels = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(labels)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        return indices

    def _request(self, names: list[str]) -> dict[str, Any]:
        request: dict[str, Any] = super()._request(names) | {"task": "classification"}
        if isinstance(self.class_weight, dict):
            labels = self.classes_.tolist()
            if (unknown := self.class_weight.keys() - labels) and labels - self.class_weight.keys():
                raise ValueError(f"class_weight names {unknown.pop()!r}, which is not one of {labels}.")
            given = {
                str(labels.index(each)): float(self.class_weight[each])
                for each in self.class_weight.keys() & labels
            }
            request["params"]["class_weight"] = dict(sorted(given.items()))
        return request

    def _finish(self, model: Model) -> Model:
        """The model learnt the places in `classes_`, less any class whose rows all weigh 0."""
        self._learnt_classes = np.array(model.classes)
        labels = tuple(map(_plain, self.classes_[self._learnt_classes]))
        if len({type(label) for label in labels}) > 1 or not isinstance(labels[0], int | float | str):
            labels = tuple(map(str, labels))
        return Model(replace(model.tree_model, classes=labels), model.card)


class _Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    def predict(self, X: Any) -> Array:  # noqa: N803
        return self._predict(X).scores

    def _read_target(self, y: Any) -> Array:
        values = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=np.float64, input_name="y")
        return np.asarray(values)

    def _request(self, names: list[str]) -> dict[str, Any]:
        return super()._request(names) | {"task": "regression"}


@dataclass(kw_only=True, repr=False, eq=False)
class _Tree(_Estimator):
    _algorithm = "tree"

    criterion: str | None = None
    max_leaf_nodes: int | None = None
    max_features: int | float | str | None = None
    max_bins: int | str = "exact"
    ccp_alpha: float | str = "cv"


@dataclass(kw_only=True, repr=False, eq=False)
class _Forest(_Estimator):
    _algorithm = "random_forest"

    n_estimators: int = 100
    criterion: str | None = None
    max_leaf_nodes: int | None = None
    max_features: int | float | str | None = "auto"
    max_bins: int | str = 255
    ccp_alpha: float = 0.0


@dataclass(kw_only=True, repr=False, eq=False)
class _Boosting(_Estimator):
    _algorithm = "boosting"

    n_estimators: int | None = None
    learning_rate: float | str = "auto"
    max_leaf_nodes: int | str | None = "auto"
    max_features: int | float | str | None = None
    max_bins: int | str = "auto"
    subsample: float | str = "auto"
    colsample_bytree: float | str = "auto"
    l1_regularization: float | str = "auto"
    l2_regularization: float | str = "auto"
    init: str = "auto"
    time_limit: float | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class TreeClassifier(_Classifier, _Tree):
    """One decision tree for classes, pruned by cross-validation unless `ccp_alpha` is a number."""


class TreeRegressor(_Regressor, _Tree):
    """One decision tree for a number, pruned by cross-validation unless `ccp_alpha` is a number."""


@dataclass(kw_only=True, repr=False, eq=False)
class ForestClassifier(_Classifier, _Forest):
    """A random forest for classes. With `max_features=None` it is bagged trees."""


class ForestRegressor(_Regressor, _Forest):
    """A random forest for a number. With `max_features=None` it is bagged trees."""


@dataclass(kw_only=True, repr=False, eq=False)
class BoostingClassifier(_Classifier, _Boosting):
    """Gradient boosting for classes. Without `n_estimators` it is the auto ensemble."""


@dataclass(kw_only=True, repr=False, eq=False)
class BoostingRegressor(_Regressor, _Boosting):
    """Gradient boosting for a number. Without `n_estimators` it is the auto ensemble."""

    loss: str | None = None
    quantile: float | None = None
    alpha: float | None = None
    tweedie_variance_power: float | None = None

    def _request(self, names: list[str]) -> dict[str, Any]:
        """A grid may vary the loss, so the settings of the other losses are dropped and not refused."""
        request = super()._request(names)
        request["params"] |= {name: None for name, losses in LOSSES_OF.items() if self.loss not in losses}
        return request


def _numbered(n_columns: int) -> list[str]:
    return [f"x{index}" for index in range(n_columns)]


def _read_weights(given: Any, n_rows: int) -> Array:
    weights = np.full(n_rows, given, float) if np.isscalar(given) else check_array(given, ensure_2d=False)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has the shape {weights.shape}, and there are {n_rows} rows.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, which leaves no row to learn from.")
    return weights.astype(np.float64)


def _seed(random: np.random.RandomState) -> int:
    return int(random.randint(2**31 - 1))


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _unused(name: str, taken: list[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name
