"""Every call, written once. clients.py offers them blocking and async."""

import math
import os
import time
import warnings
from asyncio import CancelledError
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Literal, SupportsBytes
from urllib.parse import quote

import httpx

from woodlot_client.bodies import (
    ARROW,
    CSV,
    JSON,
    OTHER,
    File,
    Table,
    is_frame_of,
    json_body,
    model_body,
    rows_body,
    table_body,
    with_named_index,
)
from woodlot_client.errors import (
    InvalidInputError,
    JobCancelledError,
    JobError,
    WaitTimeoutError,
    WoodlotError,
    WoodlotWarning,
)
from woodlot_client.files import replacing
from woodlot_client.predictions import Predictions, table_warnings
from woodlot_client.progress import is_watched, progress_bar
from woodlot_client.replies import (
    Algorithm,
    Alias,
    Dataset,
    Explanation,
    Job,
    Model,
    ModelSummary,
    Status,
    Task,
    WarningMessage,
)
from woodlot_client.session import Session
from woodlot_client.wires import Wire

# How long the server holds each request for a job. It answers at once when the job ends.
WATCHED_POLL_SECONDS, POLL_SECONDS = 0.25, 20
PAGE_ITEMS = 1000

Destination = str | os.PathLike[str]


def warn(warning: WarningMessage) -> None:
    warnings.warn(warning["message"], WoodlotWarning, stacklevel=1)


def _index_of(table: Any) -> Any:
    return table.index if is_frame_of("pandas", table) else None


class Calls:
    """A `model` is a `Model`, or a reference: `name@3`, `name@alias` or `name`."""

    _wire: type[Wire]

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 600,
        retry_seconds: float = 60,
        progress: bool | None = None,
        on_warning: Callable[[WarningMessage], object] = warn,
        http_options: Mapping[str, Any] | None = None,
    ) -> None:
        is_shown = is_watched() if progress is None else progress
        self._session = Session(
            self._wire, url, api_key, timeout, retry_seconds, is_shown, http_options or {}
        )
        self._poll_seconds = min(WATCHED_POLL_SECONDS if is_shown else POLL_SECONDS, timeout / 2)
        self._on_warning = on_warning

    async def close(self) -> None:
        await self._session.wire.close()

    async def request(self, method: str, path: str, /, json: object = None, **query: Any) -> Any:
        """The JSON of any route under /api/v1. Only GET and POST are retried."""
        method, body = method.upper(), None if json is None else json_body(json)
        path = f"/{path.lstrip('/')}"
        reply = await self._session.send(method, path, body, query, may_retry=method in ("GET", "POST"))
        return reply.json() if reply.content else None

    # Datasets

    async def upload(
        self, /, table: Table, name: str | None = None, model: Model | str | None = None, **read_options: Any
    ) -> Dataset:
        """Store a table. Options such as `separator=";"` override what is guessed about a file.

        With a `model`, its columns are read as it reads them, the others stay text, and no row is left out.
        With `temporary=True` it expires, unless a version is trained on it.
        """
        read_options["model"] = None if model is None else _segment(model)
        if name is None and isinstance(table, str | os.PathLike):
            name = "".join(filter(str.isprintable, Path(table).name))
        body = await self._session.wire.compute(
            lambda: table_body(table if model is None else with_named_index(table))
        )
        dataset = Dataset(**await self._session.json("POST", "/datasets", body, name=name, **read_options))
        self._report(dataset.warnings)
        return dataset

    async def dataset(self, dataset_id: str) -> Dataset:
        return Dataset(**await self._session.json("GET", _path("datasets", dataset_id)))

    async def datasets(self, limit: int | None = None) -> list[Dataset]:
        """Newest first."""
        return [Dataset(**item) for item in await self._items("/datasets", limit)]

    async def delete_dataset(self, dataset: Dataset | str) -> None:
        await self._session.json("DELETE", _path("datasets", dataset))

    # Training

    async def train(
        self,
        /,
        table: Table | Dataset,
        target: str,
        *,
        name: str,
        algorithm: Algorithm = "boosting",
        task: Task | None = None,
        params: Mapping[str, Any] | None = None,
        read_options: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> Model:
        """Add the next version of `name`, and wait for it. An interrupt cancels the job.

        `fields` are the others of `POST /models`, such as `ignore`, `validation`, `tune` and `force`.
        As in the library, `early_stopping` may be a table, or `{"table": table, "patience": 50}`.
        """
        async with self._stored(table, read_options, stays=True) as dataset, AsyncExitStack() as stack:
            given = {"algorithm": algorithm, "task": task, "params": params and dict(params)} | fields
            if (stopping := fields.get("early_stopping")) is not None:
                stopping = dict(stopping) if isinstance(stopping, Mapping) else {"table": stopping}
                if (rows := stopping.pop("table", None)) is not None:
                    options = None if isinstance(rows, Dataset) else read_options
                    stored = await stack.enter_async_context(self._stored(rows, options, stays=True))
                    stopping["dataset_id"] = stored.id
                given["early_stopping"] = stopping
            result = await self._finish(await self.start_training(dataset, target, name=name, **given))
        model = await self.model("{model}@{version}".format_map(result))
        self._report(model.warnings)
        return model

    async def start_training(
        self, /, dataset: Dataset | str, target: str, *, name: str, **fields: Any
    ) -> Job:
        """Like `train`, for a stored dataset, without waiting."""
        if isinstance(parent := fields.get("continue_from"), Model):
            fields["continue_from"] = parent.reference
        return await self._start("/models", dataset, name=name, target=str(target), **fields)

    async def evaluate(
        self,
        /,
        model: Model | str,
        table: Table | Dataset,
        target: str | None = None,
        weight: str | None = None,
        **read_options: Any,
    ) -> dict[str, Any]:
        """The model's metrics and diagnostics on a table that has the true values.

        Rows that the model learnt from are left out, and counted in `n_training_rows`.
        """
        async with self._stored(table, read_options, stays=False, model=model) as dataset:
            job = await self._start(_path("models", model, "evaluate"), dataset, target=target, weight=weight)
            result = await self._finish(job)
        self._report(result["warnings"])
        return result

    # Predictions

    async def predict(
        self, /, model: Model | str, table: Table, *, interval: float | None = None, **read_options: Any
    ) -> Predictions:
        """`interval=0.9` adds a range, or a set of classes, that holds the truth nine times in ten."""
        reply = await self._send_rows(model, "predict", table, None, read_options | {"interval": interval})
        predictions = Predictions(reply, _index_of(table))
        self._report(predictions.warnings)
        return predictions

    async def predict_csv(
        self, /, model: Model | str, table: Table, *, interval: float | None = None, **read_options: Any
    ) -> bytes:
        """Like `predict`, as a CSV file in which a spreadsheet will find no formula."""
        reply = await self._send_rows(model, "predict", table, CSV, read_options | {"interval": interval})
        self._report(table_warnings(reply))
        return reply.content

    async def predict_batch(
        self,
        /,
        model: Model | str,
        table: Table | Dataset,
        path: Destination,
        *,
        keep: Sequence[str] = (),
        read_options: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> dict[str, Any]:
        """Predict a table of any size or format in a job, into a CSV file or one that ends in `.parquet`.

        The columns in `keep` are copied beside the predictions. Gives the job's result.
        """
        format = "parquet" if Path(path).suffix == ".parquet" else "csv"
        fields = {"keep": keep, "format": format, "temporary": True} | fields
        version = await self.model(model)  # A wrong name is found before a long upload.
        with replacing(path) as file:
            async with self._stored(table, read_options, stays=False, model=version) as dataset:
                job = await self._start(_path("models", version, "batch-predictions"), dataset, **fields)
                result = await self._finish(job)
                await self._session.send("GET", _path("jobs", job, "output"), accept="*/*", into=file)
                await self._tidy("DELETE", _path("jobs", job))
        self._report(result["warnings"])
        return result

    async def explain(self, /, model: Model | str, table: Table, **read_options: Any) -> Explanation:
        """SHAP values."""
        reply = await self._send_rows(model, "explain", table, JSON, read_options)
        explanation = Explanation(**reply.json())
        explanation._index = _index_of(table)
        self._report(explanation.warnings)
        return explanation

    # Models

    async def model(self, model: Model | str) -> Model:
        return Model(**await self._session.json("GET", _path("models", model)))

    async def update_model(
        self, model: Model | str, *, description: str | None = None, tags: Mapping[str, str] | None = None
    ) -> Model:
        """Change a version's description, or replace its tags."""
        body = json_body({"description": description, "tags": None if tags is None else dict(tags)})
        return Model(**await self._session.json("PATCH", _path("models", model), body))

    async def models(self) -> list[ModelSummary]:
        return [ModelSummary(**item) for item in await self._items("/models")]

    async def versions(self, name: str) -> list[Model]:
        """Oldest first."""
        return [Model(**item) for item in await self._items(_path("models", name, "versions"))]

    async def promote(self, model: Model | str, alias: str = "production", *, force: bool = False) -> Alias:
        """Point the alias at this version. A bare name stands for its newest version here.

        A version with another target or task than the one that is served needs `force`.
        """
        if isinstance(model, str) and "@" not in model:
            version = (await self.versions(model))[-1]
        else:
            version = await self.model(model)
        body = json_body({"version": version.version} | ({"force": True} if force else {}))
        reply = await self._session.json("PUT", _path("models", version.name, "aliases", alias), body)
        self._report(reply.get("warnings", []))
        return Alias(**reply)

    async def roll_back(self, name: str, alias: str = "production") -> Alias:
        """Undo the alias's last move."""
        return Alias(**await self._session.json("POST", _path("models", name, "aliases", alias, "rollback")))

    async def delete_model(self, model: Model | str) -> None:
        """Delete one version."""
        # By its number: a bare name that was sent twice would delete two versions.
        await self._session.json("DELETE", _path("models", await self.model(model)))

    async def export(
        self, model: Model | str, path: Destination, format: Literal["woodlot", "onnx"] | None = None
    ) -> Path:
        """Save a version: as ONNX if the path ends in `.onnx`, and else in Woodlot's format."""
        query = {"format": format or ("onnx" if Path(path).suffix == ".onnx" else "woodlot")}
        with replacing(path) as file:
            await self._session.send("GET", _path("models", model, "export"), None, query, OTHER, file)
        return Path(path)

    async def import_model(self, /, name: str, file: File | SupportsBytes, **options: Any) -> Model:
        """Add the next version of `name` from a `woodlot.Model`, or a Woodlot, LightGBM or XGBoost file."""
        body = await self._session.wire.compute(lambda: model_body(file))
        model = Model(**await self._session.json("POST", _path("models", name, "import"), body, **options))
        self._report(model.warnings)
        return model

    # Jobs

    async def job(self, job: Job | str) -> Job:
        return Job(**await self._session.json("GET", _path("jobs", job)))

    async def jobs(self, status: Status | None = None, limit: int | None = None) -> list[Job]:
        """Newest first."""
        return [Job(**item) for item in await self._items("/jobs", limit, status=status)]

    async def cancel(self, job: Job | str) -> Job:
        return Job(**await self._session.json("POST", _path("jobs", job, "cancel")))

    async def wait(self, job: Job | str, timeout: float = math.inf) -> Job:
        """The job once it has succeeded, or a `JobError`."""
        path, deadline = _path("jobs", job), time.monotonic() + timeout
        with progress_bar(self._session.shows_progress) as advance:
            while not (isinstance(job, Job) and job.has_ended):
                seconds = max(0, min(self._poll_seconds, deadline - time.monotonic()))
                job = Job(**await self._session.json("GET", path, wait=round(seconds, 3)))
                advance("Queued" if job.status == "queued" else job.kind.capitalize(), job.progress)
                if not job.has_ended and time.monotonic() >= deadline:
                    raise WaitTimeoutError.of(job, "wait_timeout", f"The job {job.id} is still {job.status}.")
        if job.status == "cancelled":
            raise JobCancelledError.of(job, "job_cancelled", f"The job {job.id} was cancelled.")
        if job.error:
            raise JobError.of(job, job.error["code"], job.error["detail"])
        return job

    # The steps that calls share

    async def _start(self, path: str, dataset: Dataset | str, /, **fields: Any) -> Job:
        given = {name: value for name, value in fields.items() if value is not None}
        body = json_body(given | {"dataset_id": _segment(dataset)})  # A version's request names its old one.
        return Job(**await self._session.json("POST", path, body))

    async def _finish(self, job: Job) -> dict[str, Any]:
        try:
            return (await self.wait(job)).result or {}
        except (KeyboardInterrupt, CancelledError):
            # Left to run, it would add a version that nobody expects.
            await self._tidy("POST", _path("jobs", job, "cancel"))
            raise

    @asynccontextmanager
    async def _stored(
        self,
        table: Table | Dataset,
        read_options: Mapping[str, Any] | None,
        stays: bool,
        model: Model | str | None = None,
    ) -> AsyncIterator[Dataset]:
        """A dataset that is uploaded here is deleted again, unless it `stays` and the work succeeds."""
        if isinstance(table, Dataset):
            if read_options:
                raise InvalidInputError("invalid_request", "Options for reading apply only to a file.")
            yield table
            return
        # Temporary, for the case that the key may not delete it or this process is killed.
        options = {"temporary": True, **(read_options or {})}
        dataset, is_wanted = await self.upload(table, model=model, **options), False
        try:
            yield dataset
            is_wanted = stays
        finally:
            if not is_wanted:
                await self._tidy("DELETE", _path("datasets", dataset))

    async def _tidy(self, method: str, path: str) -> None:
        """One try, whose failure must not hide the outcome of the call: only an admin key may delete."""
        with suppress(WoodlotError):
            await self._session.send(method, path, may_retry=False)

    async def _send_rows(
        self, model: Model | str, route: str, table: Table, accept: str | None, query: Mapping[str, Any]
    ) -> httpx.Response:
        body = await self._session.wire.compute(lambda: rows_body(with_named_index(table)))
        if body.media_type == OTHER:
            detail = "Rows are read from CSV, Parquet or Arrow. For xlsx, JSON and gzip, use `predict_batch`."
            raise InvalidInputError("unsupported_media_type", detail)
        reads_arrow = body.media_type == ARROW and not isinstance(table, str | os.PathLike | bytes)
        accept = accept or (ARROW if reads_arrow else JSON)
        return await self._session.send("POST", _path("models", model, route), body, query, accept)

    async def _items(self, path: str, limit: int | None = None, **query: Any) -> list[dict[str, Any]]:
        items: list[dict[str, Any]] = []
        while n_wanted := PAGE_ITEMS if limit is None else min(PAGE_ITEMS, limit - len(items)):
            page = await self._session.json("GET", path, limit=n_wanted, **query)
            items += page["items"]
            if page["next"] is None:
                break
            query["cursor"] = page["next"]
        return items

    def _report(self, messages: list[WarningMessage]) -> None:
        for message in messages:
            self._on_warning(message)


def _segment(part: Model | Dataset | Job | str) -> str:
    return part if isinstance(part, str) else part.reference if isinstance(part, Model) else part.id


def _path(*parts: Model | Dataset | Job | str) -> str:
    segments = list(map(_segment, parts))
    for segment in segments:
        # Even when escaped, these would lead to another route.
        if "/" in segment or not segment.strip(".") or not segment.isprintable():
            raise InvalidInputError("invalid_request", f"{segment!r} is not a name or an id.")
    return "".join(f"/{quote(segment, safe='@')}" for segment in segments)
