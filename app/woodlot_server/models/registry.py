"""References and loaded models, kept in memory so that a prediction touches no database."""

import asyncio
import time
from functools import cached_property, partial
from typing import Annotated

from cachetools import LRUCache, cached
from starlette.concurrency import run_in_threadpool

from woodlot.model import Model
from woodlot_server.core.backend import Backend
from woodlot_server.core.counters import Counters
from woodlot_server.core.effort import SMALL_BYTES, Effort
from woodlot_server.core.errors import ApiError
from woodlot_server.core.process import trim_heaps
from woodlot_server.core.routing import from_state
from woodlot_server.core.snapshots import REFRESH_SECONDS, SnapshotReader
from woodlot_server.models import service
from woodlot_server.models.catalogue import Entry, Target, count_changes, find, read_changed

# A predictor holds the trees again, in the layouts that its kernels read. The schema is Python objects.
BYTES_PER_TREE_BYTE = 2
BYTES_PER_COLUMN = 2000
BYTES_PER_LEVEL = 300
BYTES_PER_MODEL = 10_000


class Loaded:
    """A version with its model. A pickle leaves the model out, and a helper loads it at its first use."""

    def __init__(self, backend: Backend, target: Target, model: Model | None = None) -> None:
        self.name, self.version, self.object_key = target
        self._backend = backend
        if model:
            self.model = model

    @cached_property
    def model(self) -> Model:
        return _load_in_helper(self._backend, Target(self.name, self.version, self.object_key))

    @property
    def effort(self) -> Effort:
        """What the model adds to any work on it."""
        return Effort(model_bytes=loaded_bytes(self.model))

    def __reduce__(self) -> tuple[type["Loaded"], tuple[Backend, Target]]:
        return Loaded, (self._backend, Target(self.name, self.version, self.object_key))


def loaded_bytes(model: Model) -> int:
    columns = sum(BYTES_PER_COLUMN + BYTES_PER_LEVEL * len(c.levels or ()) for c in model.schema.columns)
    return BYTES_PER_MODEL + BYTES_PER_TREE_BYTE * model.tree_model.n_bytes + columns


def _read_model(backend: Backend, target: Target) -> Model:
    try:
        return service.load_model(backend, target.object_key)
    except ApiError:
        service.find_version(backend, f"{target.name}@{target.version}")  # A 404 if it was just deleted.
        raise


# A helper keeps small models, and lets go of a large one when the work on it ends.
_load_in_helper = cached(LRUCache(SMALL_BYTES, loaded_bytes))(_read_model)


class Registry:
    """Used only from the event loop. It remembers the references of each name that has a loaded version."""

    def __init__(
        self, backend: Backend, reader: SnapshotReader, kernels: asyncio.Task[None], counters: Counters
    ) -> None:
        self._backend = backend
        self._reader = reader
        self._kernels = kernels
        self._counters = counters
        self._entries: dict[str, Entry] = {}
        self._read_at = 0.0
        self._refreshing = asyncio.Lock()
        self._loading: dict[Target, asyncio.Task[Loaded]] = {}
        # A model larger than the whole bound still has to predict, so it takes the cache for itself.
        bound = backend.settings.model_cache_bytes
        self._loaded = LRUCache[Target, Loaded](bound, lambda loaded: min(bound, loaded_bytes(loaded.model)))

    async def get(self, reference: str) -> Loaded:
        if self._backend.changes.changed_since(self._read_at) and self._reader.database_is_up:
            await self._refresh()
        entry = self._entries.get(reference.partition("@")[0])
        target = (entry and entry.targets.get(reference)) or await self._look_up(reference)
        return self._loaded.get(target) or await self._load_once(target)

    def versions(self, name: str) -> list[int]:
        """The numbers of a loaded model's versions, as last read."""
        entry = self._entries.get(name)
        return sorted({target.version for target in entry.targets.values()}) if entry else []

    async def watch(self) -> None:
        """Follow the changes made on other hosts, which do not share our clock file."""
        seen = None
        while True:
            count = await self._reader.read(count_changes)
            if count is not None and count != seen and await self._refresh():
                seen = count
            await asyncio.sleep(REFRESH_SECONDS)

    async def _refresh(self) -> bool:
        """Whether the snapshot is now as new as this call. Callers that come together share one read."""
        asked_at = time.monotonic()
        async with self._refreshing:
            if self._read_at < asked_at and self._reader.database_is_up:
                started_at = time.monotonic()
                known = {name: entry.revision for name, entry in self._entries.items()}
                if (changed := await self._reader.read(partial(read_changed, known=known))) is not None:
                    self._absorb(changed)
                    self._read_at = started_at
        return self._read_at >= asked_at

    def _absorb(self, changed: dict[str, Entry]) -> None:
        """Also frees deleted versions, and forgets the names that the cache has let go of."""
        self._entries |= changed
        for target in [target for target in self._loaded if target.name in changed]:
            if f"{target.name}@{target.version}" not in changed[target.name].targets:
                del self._loaded[target]
                asyncio.get_running_loop().run_in_executor(None, trim_heaps)
        in_use = {target.name for target in (*self._loaded, *self._loading)}
        self._entries = {name: entry for name, entry in self._entries.items() if name in in_use}

    async def _look_up(self, reference: str) -> Target:
        target = await run_in_threadpool(self._resolve, reference)
        async with self._refreshing:  # Or a refresh that began without this name could outdate its entry.
            known = {target.name: entry.revision if (entry := self._entries.get(target.name)) else None}
            self._entries |= await self._reader.read(partial(read_changed, known=known)) or {}
        return target

    def _resolve(self, reference: str) -> Target:
        with self._backend.database.read() as session:
            return find(session, reference)

    async def _load_once(self, target: Target) -> Loaded:
        """Requests that arrive while a model loads share that one load."""
        if target not in self._loading:
            self._loading[target] = asyncio.create_task(self._load(target))
        return await asyncio.shield(self._loading[target])

    async def _load(self, target: Target) -> Loaded:
        try:
            await self._kernels  # Or the event loop would be the one to compile them.
            loaded = self._loaded[target] = await run_in_threadpool(self._read, target)
            self._counters.add("model_loads")
            return loaded
        finally:
            del self._loading[target]

    def _read(self, target: Target) -> Loaded:
        model = _read_model(self._backend, target)
        model.prepare()
        return Loaded(self._backend, target, model)


RegistryDep = Annotated[Registry, from_state("registry")]
