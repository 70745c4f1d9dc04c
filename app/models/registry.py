"""References and loaded models, kept in memory so that a prediction touches no database."""

import asyncio
import time
from typing import Annotated, NamedTuple

from cachetools import LRUCache
from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool

from app.core.backend import Backend
from app.core.errors import ApiError
from app.core.routing import from_state
from app.models import service
from ml.formats import native
from ml.model.model import Model
from ml.predict.predictor import Predictor
from ml.table.encode import Encoder

WATCH_SECONDS = 0.5
# A predictor holds the trees again, in the layouts that its kernels read.
LOADED_BYTES_PER_MODEL_BYTE = 2


class Resolved(NamedTuple):
    name: str
    version: int
    object_key: str
    read_at: float


class Loaded(NamedTuple):
    name: str
    version: int
    model: Model
    encoder: Encoder
    predictor: Predictor


class Registry:
    """Used only from the event loop, so it needs no lock."""

    def __init__(self, backend: Backend, kernels: asyncio.Task[None]) -> None:
        self.database_is_up = True
        self._backend = backend
        self._kernels = kernels
        self._resolved: dict[str, Resolved] = {}
        self._loading: dict[str, asyncio.Task[Loaded]] = {}
        # A model larger than the whole bound still has to predict, so it takes the cache for itself.
        bound = backend.settings.model_cache_bytes
        self._loaded = LRUCache[str, Loaded](
            bound, lambda loaded: min(bound, LOADED_BYTES_PER_MODEL_BYTE * loaded.model.n_bytes)
        )

    async def get(self, reference: str) -> Loaded:
        resolved = self._resolved.get(reference)
        if resolved is None or self._backend.changes.changed_since(resolved.read_at):
            resolved = await self._resolve_again(reference, resolved)
        return self._loaded.get(resolved.object_key) or await self._load_once(resolved)

    async def watch(self) -> None:
        """Follow the changes made on other hosts, which do not share our clock file."""
        seen = None
        while True:
            try:
                count = await run_in_threadpool(service.count_changes, self._backend)
            except SQLAlchemyError:
                self.database_is_up = False
            else:
                if count != seen:
                    self._backend.changes.mark()
                self.database_is_up, seen = True, count
            await asyncio.sleep(WATCH_SECONDS)

    async def _resolve_again(self, reference: str, last: Resolved | None) -> Resolved:
        if last and not self.database_is_up:
            return last
        try:
            resolved = self._resolved[reference] = await run_in_threadpool(self._resolve, reference)
        except ApiError:
            self._resolved.pop(reference, None)
            raise
        return resolved

    def _resolve(self, reference: str) -> Resolved:
        read_at = time.monotonic()
        with self._backend.database.read() as session:
            row = service.resolve(session, reference)
            return Resolved(row.name, row.number, row.object_key, read_at)

    async def _load_once(self, resolved: Resolved) -> Loaded:
        """Requests that arrive while a model loads share that one load."""
        if resolved.object_key not in self._loading:
            self._loading[resolved.object_key] = asyncio.create_task(self._load(resolved))
        return await asyncio.shield(self._loading[resolved.object_key])

    async def _load(self, resolved: Resolved) -> Loaded:
        try:
            await self._kernels  # Or the event loop would be the one to compile them.
            loaded = self._loaded[resolved.object_key] = await run_in_threadpool(self._read, resolved)
            return loaded
        finally:
            del self._loading[resolved.object_key]

    def _read(self, resolved: Resolved) -> Loaded:
        try:
            model = native.loads(self._backend.storage.path(resolved.object_key).read_bytes())
        except FileNotFoundError:
            self._resolve(f"{resolved.name}@{resolved.version}")  # A 404 if it was deleted a moment ago.
            raise
        return Loaded(resolved.name, resolved.version, model, Encoder(model.schema), Predictor(model))


RegistryDep = Annotated[Registry, from_state("registry")]
