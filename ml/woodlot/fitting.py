"""From a table and a request to a `Model`, the same in a notebook as in a server's job."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from woodlot.arguments import as_json, validated
from woodlot.card import Annotations, ModelCard
from woodlot.compute.cache import is_cached
from woodlot.compute.forks import fork_safe
from woodlot.compute.resources import available_threads
from woodlot.errors import InputError, WarningMessage, warn
from woodlot.evaluate.overlap import LearntRows
from woodlot.features.reading import Dataset, read_dataset
from woodlot.io.frames import File, TableLike
from woodlot.io.options import ReadOptions
from woodlot.learn.boosting import PATIENCE
from woodlot.learn.params import MAX_TREES
from woodlot.model import Model, load
from woodlot.progress import progress_bar
from woodlot.training.continuing import InitModel
from woodlot.training.plan import NO_SOURCES, Sources
from woodlot.training.spec import Spec
from woodlot.training.train import Trained
from woodlot.training.train import train as train_trees
from woodlot.training.warm import warm_up

# Stands in a request for a table or a model that was given as an object, and must be given again.
IN_MEMORY = "<in memory>"


class Patience(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    patience: int = Field(PATIENCE, ge=1, le=MAX_TREES, description="Rounds to go on for after the best one.")


class EvalSet(NamedTuple):
    dataset: Dataset
    patience: int


@fork_safe
def train(
    table: TableLike,
    target: str,
    *,
    early_stopping: TableLike | Mapping[str, Any] | None = None,
    continue_from: Model | File | None = None,
    description: str = "",
    tags: Mapping[str, str] | None = None,
    read_options: Mapping[str, Any] | None = None,
    n_threads: int | None = None,
    progress: bool | None = None,
    **fields: Any,
) -> Model:
    """Learn to predict the column `target`, and measure the model on rows that it has not seen.

    `fields` are those of `POST /models`, such as `algorithm`, `params`, `ignore`, `validation` and `tune`.
    `early_stopping` is a table, or `{"table": table, "patience": 50}`. `read_options` override what is
    guessed about a file.
    """
    # They only tell a server where the table is and where the model goes.
    ignored = ("name", "dataset_id", "force")
    fields = {name: value for name, value in fields.items() if value is not None and name not in ignored}
    spec: Spec = validated(Spec, {"algorithm": "boosting", "target": str(target)} | as_json(fields))
    annotations = validated(Annotations, {"description": description, "tags": dict(tags or {})})
    options = validated(ReadOptions, dict(read_options or {}))
    n_threads = validated(PositiveInt, available_threads() if n_threads is None else n_threads, "n_threads")
    request = annotations.model_dump()
    if spec.algorithm == "boosting":
        request |= {"early_stopping": None, "continue_from": _reference(continue_from)}
    elif early_stopping is not None or continue_from is not None:
        raise InputError("invalid_request", "early_stopping and continue_from are only for boosting.")
    dataset, eval_set, init_model = read_dataset(table, options), None, None
    warn(dataset.warnings, n_callers=2)
    if continue_from is not None:
        init_model = continue_from if isinstance(continue_from, Model) else load(_given(continue_from))
    if early_stopping is not None:
        rows, patience = _split_early_stopping(early_stopping)
        eval_set = EvalSet(read_dataset(_given(rows), options), patience)
        request["early_stopping"] = {"table": _reference(rows), "patience": patience}
    model = Training.of(dataset, spec, request, init_model, eval_set).run(n_threads, progress)
    warn(model.card.warnings, n_callers=2)
    return model


@dataclass(frozen=True)
class Training:
    """A request whose references have been followed. Its trees may be grown here or on a cluster."""

    dataset: Dataset
    spec: Spec
    request: dict[str, Any]  # the fields that are not the spec's
    sources: Sources = NO_SOURCES
    warnings: list[WarningMessage] = field(default_factory=list)
    earlier_rows: LearntRows | None = None  # those of the model that is continued

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        spec: Spec,
        request: dict[str, Any],
        init_model: Model | None,
        eval_set: EvalSet | None,
    ) -> "Training":
        sources, learnt, warnings = NO_SOURCES, [dataset.sha256], list[WarningMessage]()
        if init_model:
            _check_init_model(spec, init_model.card, dataset.sha256)
            weight, warnings = init_model.weight_column(dataset.table, spec.weight)
            spec = spec.model_copy(update={"weight": weight})
            sources = Sources(InitModel(init_model.tree_model, init_model.params))
            learnt.append(init_model.card.dataset_sha256)
        if eval_set:
            if eval_set.dataset.sha256 in learnt:
                message = (
                    "early_stopping needs rows that the model does not learn from. Give another dataset."
                )
                raise InputError("bad_validation", message)
            sources = sources._replace(eval_set=eval_set.dataset.table, patience=eval_set.patience)
        return cls(dataset, spec, request, sources, warnings, init_model.learnt if init_model else None)

    def run(self, n_threads: int, progress: bool | None) -> Model:
        """In this process. `progress` says whether to show a bar."""
        if not is_cached("training"):
            with progress_bar("Compiling for this CPU, once", progress, at_once=True):
                warm_up()
        # scikit-learn's estimators have no file, and are scored by its own functions.
        table, has_file = self.dataset.table, bool(self.dataset.sha256)
        with progress_bar("Training", progress) as report:
            trained = train_trees(table, self.spec, n_threads, report, self.sources, remembers_rows=has_file)
        model = self.finish(trained)
        model.n_threads = n_threads
        return model

    def finish(self, trained: Trained) -> Model:
        # Sent again, a request must not replace whatever its name serves by then.
        request = self.spec.model_dump(mode="json", exclude={"force"}) | self.request
        tuning = trained.findings.tuning
        references = {
            name: request[name] for name in ("continue_from", "early_stopping") if request.get(name)
        }
        card = ModelCard(
            description=request["description"],
            tags=request["tags"],
            algorithm=self.spec.algorithm,
            target=self.spec.target,
            request=request,
            params=trained.params | references,
            metrics=trained.metrics,
            n_trials=len(tuning.trials) if tuning else 0,
            warnings=[*self.warnings, *trained.warnings],
            dataset_sha256=self.dataset.sha256,
        )
        model = Model(trained.model, card, trained.findings.report)
        if learnt := trained.learnt:
            model.learnt = learnt.after(self.earlier_rows) if self.sources.init_model else learnt
        return model


def _check_init_model(spec: Spec, card: ModelCard, sha256: str | None) -> None:
    if card.algorithm != "boosting" or card.is_foreign:
        kind = (
            "was imported from another library"
            if card.is_foreign
            else f"has the algorithm {card.algorithm!r}"
        )
        message = f"Only a booster that Woodlot trained can be continued, and continue_from {kind}."
        raise InputError("cannot_continue", message)
    if spec.target != card.target:
        raise InputError(
            "cannot_continue", f"continue_from predicts {card.target!r}, and not {spec.target!r}."
        )
    if card.dataset_sha256 == sha256 and spec.validation.kind not in ("auto", "none"):
        message = (
            "continue_from has learnt from this dataset, so none of its rows can be held out. "
            "Leave validation out, and give early_stopping for metrics."
        )
        raise InputError("bad_validation", message)


def _split_early_stopping(given: Any) -> tuple[TableLike, int]:
    fields = dict(given) if isinstance(given, Mapping) else {"table": given}
    if "table" not in fields:
        raise InputError("invalid_request", "early_stopping.table is required: the rows to stop early by.")
    return fields.pop("table"), validated(Patience, fields).patience


def _reference(source: object) -> str | None:
    if source is None:
        return None
    return os.fspath(source) if isinstance(source, str | os.PathLike) else IN_MEMORY


def _given(source: Any) -> Any:
    if isinstance(source, str) and source == IN_MEMORY:
        message = "The request names a table or a model that was in memory. Give that object in its place."
        raise InputError("invalid_request", message)
    return source
