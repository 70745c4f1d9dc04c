"""A trained model: rows in, predictions out. Every way of predicting ends here."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import orjson

from woodlot.arguments import validated
from woodlot.card import ModelCard
from woodlot.compute.forks import Resident, fork_safe
from woodlot.compute.jit import Array
from woodlot.compute.resources import available_threads
from woodlot.errors import InputError, WarningMessage, warn
from woodlot.evaluate.evaluation import (
    Evaluation,
    Truth,
    Unseen,
    evaluate,
    leave_out_learnt,
    nothing_to_score,
    read_truth,
)
from woodlot.evaluate.intervals import Interval, bounds, check_calibration
from woodlot.evaluate.objective import recorded_objective
from woodlot.evaluate.overlap import LearntRows
from woodlot.evaluate.report import Report
from woodlot.explain.dependence import DependenceOptions, partial_dependence
from woodlot.explain.importance import (
    PermutationImportance,
    PermutationOptions,
    gain_importance,
    permutation_importance,
)
from woodlot.explain.shap import Explainer
from woodlot.features.encode import Encoded, Encoder
from woodlot.features.reading import GUESS_ALL, content_hash, encode_table, labelled_table
from woodlot.features.target import TaskName
from woodlot.formats import native
from woodlot.formats.foreign import Imported, ImportOptions
from woodlot.formats.importing import Format, from_native, read_model
from woodlot.io.cells import Label
from woodlot.io.frames import File, TableLike, index_of
from woodlot.io.options import ReadOptions
from woodlot.io.table import Table
from woodlot.predict.predictor import Predictor
from woodlot.results import Explanation, Predictions
from woodlot.trees.model import TreeModel

CARD = "details"  # the extra array of a model's file that holds its card, as JSON

Options = dict[str, Any]


class Model(Resident):
    """Made by `woodlot.train` and `woodlot.load`. Any number of threads may use it at once."""

    unpickled = ("learnt", "n_threads")

    def __init__(self, tree_model: TreeModel, card: ModelCard, report: Report | None = None) -> None:
        self.tree_model, self.card, self._report = tree_model, card, report
        self.schema = tree_model.schema
        self.n_threads = available_threads()
        self.learnt: LearntRows | None = None  # only in memory: no file or pickle holds it

    # What it is

    @property
    def task(self) -> TaskName:
        return self.tree_model.task

    @property
    def algorithm(self) -> str:
        return self.card.algorithm

    @property
    def target(self) -> str | None:
        return self.card.target

    @property
    def features(self) -> list[str]:
        """The columns that a prediction needs."""
        return [column.name for column in self.schema.columns]

    @property
    def classes(self) -> list[Label] | None:
        return list(self.tree_model.classes) if self.tree_model.classes else None

    @property
    def n_trees(self) -> int:
        return self.tree_model.n_trees

    @property
    def request(self) -> dict[str, Any] | None:
        """`woodlot.train(table, **model.request)` gives this model again."""
        return self.card.known_request(self.task, self.features)

    @property
    def params(self) -> dict[str, Any]:
        """The values really used, those that were chosen automatically among them."""
        return self.card.params

    @property
    def metrics(self) -> dict[str, Any] | None:
        """Scores on rows that were held out."""
        return self.card.metrics.model_dump() if self.card.metrics else None

    @property
    def validation(self) -> dict[str, Any] | None:
        """The full report behind `metrics`. A model's file does not hold it."""
        return self._report.model_dump(mode="json") if self._report else None

    @property
    def warnings(self) -> list[dict[str, Any]]:
        return list(map(asdict, self.card.warnings))

    @property
    def description(self) -> str:
        return self.card.description

    @property
    def tags(self) -> dict[str, str]:
        return self.card.tags

    def __repr__(self) -> str:
        target = repr(self.target) if self.target else self.task
        facts = [_count(self.n_trees, "tree"), _count(len(self.features), "feature")]
        facts += [f"{len(self.classes):,} classes"] if self.classes else []
        if metrics := self.metrics:
            scores = (f"{name} {value:.4g}" for name, value in metrics.items() if isinstance(value, float))
            facts[-1] += f"; {metrics['method']}: {', '.join(scores)}"
        return f"<woodlot.Model: {self.algorithm} for {target}, {', '.join(facts)}>"

    # What it says about a table

    @fork_safe
    def predict(
        self, table: TableLike | Array, *, interval: float | None = None, **read_options: Any
    ) -> Predictions:
        """`interval=0.9` adds a range, or a set of classes, that holds the truth nine times in ten."""
        coverage = interval if interval is None else validated(Interval, interval, "interval")
        predictions = self.predict_encoded(self._encode(table, read_options), coverage, self.n_threads)
        predictions.index = index_of(table)
        return predictions

    @fork_safe
    def explain(self, table: TableLike | Array, **read_options: Any) -> Explanation:
        """Exact SHAP values: what each column adds to each row's score."""
        explanation = self.explain_encoded(self._encode(table, read_options), self.n_threads)
        explanation.index = index_of(table)
        return explanation

    @fork_safe
    def evaluate(
        self, table: TableLike, target: str | None = None, weight: str | None = None, **read_options: Any
    ) -> dict[str, Any]:
        """Metrics and diagnostics on a table that has the true values, weighted as in training.

        Rows that the model learnt from are left out, and counted in `n_training_rows`.
        """
        rows = self._labelled(table, read_options)
        evaluation = self.score(self.read_truth(rows, target, weight), self._hash(table), self.n_threads)
        warn(evaluation.warnings, n_callers=2)
        return evaluation.model_dump(mode="json")

    @fork_safe
    def importance(
        self,
        table: TableLike | None = None,
        *,
        method: Literal["gain", "permutation"] | None = None,
        target: str | None = None,
        read_options: Options | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Each column's share of the splits' gain or, on a table, the rise in error when it is shuffled."""
        if table is None and method in (None, "gain") and not (options or target or read_options):
            return gain_importance(self.tree_model).model_dump()
        if table is None or method not in (None, "permutation"):
            message = 'The method "gain" takes no table and no option, and "permutation" needs a table.'
            raise InputError("invalid_request", message)
        rows, given = self._labelled(table, read_options), validated(PermutationOptions, options)
        return self.permute(rows, target, self._hash(table), given, self.n_threads).model_dump()

    @fork_safe
    def partial_dependence(
        self,
        table: TableLike,
        feature: str | None = None,
        *,
        read_options: Options | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """The mean prediction as one column varies, and the others stay as they are in the table."""
        given = validated(DependenceOptions, options | {"feature": feature})
        rows = self._labelled(table, read_options)
        return partial_dependence(self.predictor, rows, given, self.n_threads).model_dump()

    # Its file

    def save(self, path: str | Path, format: Literal["woodlot", "onnx"] | None = None) -> Path:
        """As ONNX if the path ends in `.onnx`, and else as the file that `load` and a server take."""
        path = Path(path).expanduser()
        chosen = format or ("onnx" if path.suffix == ".onnx" else "woodlot")
        if validated(Literal["woodlot", "onnx"], chosen, "format") == "onnx":
            from woodlot.formats.onnx_export.writer import pieces  # onnx is slow to import

            content = pieces(self.tree_model)
            with path.open("wb") as file:
                file.writelines(content)
        else:
            native.dump(self._with_card_inside(), path)
        return path

    def __bytes__(self) -> bytes:
        return native.dumps(self._with_card_inside())

    def to_onnx(self) -> bytes:
        from woodlot.formats.onnx_export.writer import dumps  # onnx is slow to import

        return dumps(self.tree_model)

    def __reduce__(self) -> tuple[Callable[..., "Model"], tuple[bytes, str | None]]:
        """A pickle holds the model's file, and so opens in later releases."""
        return _unpickle, (bytes(self), self._report.model_dump_json() if self._report else None)

    # The steps behind those methods, which a server runs on threads of its own choosing

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.schema)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.tree_model)

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.predictor)

    def prepare(self) -> None:
        """Build now what the first prediction would."""
        _ = self.encoder, self.predictor.most_walked_rows

    def predict_encoded(self, encoded: Encoded, coverage: float | None, n_threads: int) -> Predictions:
        scores = self.predictor.predict(encoded.rows, n_threads)
        likely = bounds(self.tree_model, coverage, encoded.matrix, scores, n_threads) if coverage else None
        return Predictions(scores, likely, self.tree_model.classes, encoded.warnings)

    def explain_encoded(self, encoded: Encoded, n_threads: int) -> Explanation:
        values, base_value = self.explainer.explain(encoded.matrix, n_threads), self.explainer.base_value
        classes = self.classes
        if len(base_value) == 1:
            values, base_value, classes = values[:, 0], base_value[0], classes and classes[1:]
        scale = self.explainer.scale
        return Explanation(values, self.features, scale, classes, base_value.tolist(), encoded.warnings)

    def read_truth(self, table: Table, target: str | None, weight: str | None) -> Truth:
        """Refuses what cannot be evaluated."""
        if (target := self.target if target is None else target) is None:
            raise InputError("no_target", "This model's file does not name its target. Give it as `target`.")
        weight, messages = self.weight_column(table, weight)
        truth = read_truth(self.schema, self.tree_model.classes, table, target, weight)
        truth.warnings.extend(messages)
        return truth

    def score(
        self,
        truth: Truth,
        sha256: str | None,
        n_threads: int,
        progress: Callable[[float], None] = lambda _: None,
    ) -> Evaluation:
        """On the rows that it did not learn from. `sha256` is that of their file."""
        unseen = self._unseen(truth, sha256)
        if not len((truth := unseen.truth).rows):
            return nothing_to_score(unseen, self.classes)
        objective = None if self.card.is_foreign else recorded_objective(self.params)
        encoded = self.encoder.frame(truth.table.read(self.features))
        progress(0.3)
        scores = self.predict_encoded(encoded, None, n_threads).scores
        progress(0.8)
        report = evaluate(self.tree_model, encoded.matrix, scores, truth, objective)
        warnings = [*truth.warnings, *encoded.warnings]
        return Evaluation(**dict(report), n_training_rows=unseen.n_training_rows, warnings=warnings)

    def permute(
        self,
        table: Table,
        target: str | None,
        sha256: str | None,
        options: PermutationOptions,
        n_threads: int,
    ) -> PermutationImportance:
        if not (target := target or self.target):
            raise InputError(
                "target_needed", "The model does not name its target. Give the column as target."
            )
        truth = self.read_truth(table, target, options.weight)
        return permutation_importance(self.predictor, truth, self._unseen(truth, sha256), options, n_threads)

    def weight_column(self, table: Table, given: str | None) -> tuple[str | None, list[WarningMessage]]:
        """The one that was given, or else the one of training."""
        own = self.card.weight
        if given is not None or own is None or own in table.types:
            return own if given is None else given, []
        message = f"The model was trained with the weight {own!r}. These rows have none, and count equally."
        return None, [WarningMessage("no_weight", message, own)]

    def with_card(self, card: ModelCard, learnt: LearntRows | None = None) -> Self:
        """The same trees and layouts."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), card=card, learnt=learnt or self.learnt)
        return twin

    def _unseen(self, truth: Truth, sha256: str | None) -> Unseen:
        is_training_file = sha256 is not None and sha256 == self.card.dataset_sha256
        return leave_out_learnt(self.schema, truth, self.learnt, is_training_file)

    def _hash(self, table: TableLike) -> str | None:
        """Only where it could tell something."""
        return content_hash(table) if self.card.dataset_sha256 and not self.learnt else None

    def _with_card_inside(self) -> TreeModel:
        text = self.card.without_data().model_dump_json(include=set(ModelCard.model_fields)).encode()
        return replace(
            self.tree_model, extras={**self.tree_model.extras, CARD: np.frombuffer(text, np.uint8)}
        )

    def _encode(self, table: TableLike | Array, read_options: Options) -> Encoded:
        encoded = encode_table(table, self.encoder, _read_options(read_options))
        warn(encoded.warnings, n_callers=3)
        return encoded

    def _labelled(self, table: TableLike, read_options: Options | None) -> Table:
        return labelled_table(table, self.schema, _read_options(read_options))


def load(file: File, format: Format | None = None, **options: Any) -> Model:
    """Open a Woodlot, LightGBM or XGBoost file, given its path or its bytes. No code in it is run."""
    data = file if isinstance(file, bytes) else Path(file).expanduser().read_bytes()
    imported = read_model(data, format, validated(ImportOptions, options))
    check_calibration(imported.model)
    return _described(imported)


def _unpickle(file: bytes, report: str | None) -> Model:
    model = load(file)
    return Model(model.tree_model, model.card, Report.model_validate_json(report) if report else None)


def load_stored(path: Path) -> Model:
    """Open a file that `save` wrote, without first copying it into memory."""
    return _described(from_native(native.load(path)))


def _described(imported: Imported) -> Model:
    """The card that the file holds takes the place of what its reader found out."""
    tree_model, extras = imported.model, dict(imported.model.extras)
    otherwise = {"algorithm": imported.algorithm, "params": imported.params, "warnings": imported.warnings}
    try:
        stored = dict(orjson.loads(extras.pop(CARD).tobytes())) if CARD in extras else {}
        card = ModelCard.model_validate(otherwise | stored)
        if not card.is_foreign:
            recorded_objective(card.params)
    except (TypeError, ValueError):
        raise InputError("invalid_model", "The model is damaged: its description is not valid.") from None
    return Model(replace(tree_model, extras=extras), card)


def _read_options(given: Options | None) -> ReadOptions:
    return validated(ReadOptions, given) if given else GUESS_ALL


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
