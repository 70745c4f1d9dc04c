"""A worker's side of a job."""

import hashlib
import socket
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from cachetools import TTLCache
from distributed import Worker, get_worker, secede

from woodlot.compute.peers import Peers
from woodlot.distributed.links import CONNECT_SECONDS, Address, connect_peers, listen
from woodlot.distributed.mesh import Mesh, partners_of
from woodlot.errors import ClusterError
from woodlot.learn.context import Progress

TOPIC = "woodlot-progress"

Work = Callable[[Peers, int, Progress], Any]  # is given the number of threads

# By job. If its coordinator dies before it sends the tasks, the listener expires.
_listeners: TTLCache[tuple[str, str], socket.socket] = TTLCache(1000, CONNECT_SECONDS)


@dataclass(frozen=True)
class Assignment:
    """Dask may log a task's arguments, so neither the secret nor the work has a repr."""

    job: str
    fingerprint: str
    addresses: list[Address]
    secret: bytes = field(repr=False)
    work: Work = field(repr=False)


class Interrupted(NamedTuple):
    """The outcome of a worker that was not at fault."""

    reason: str


@cache
def fingerprint() -> str:
    """Two builds of one version number may differ, and would then grow different trees from the same sums."""
    root = Path(__file__).parents[1]
    sources = sorted((path.relative_to(root).parts, path.read_bytes()) for path in root.rglob("*.py"))
    return hashlib.sha256(b"".join(source for _, source in sources)).hexdigest()[:12]


def open_listener(job: str, dask_worker: Worker) -> Address:
    """Listen only where the worker already does."""
    _listeners[job, dask_worker.address] = listener = listen(dask_worker.ip)
    return dask_worker.ip, listener.getsockname()[1]


def run_rank(assignment: Assignment, rank: int) -> Any:
    """The first worker returns the result of the work, and the others None."""
    _require_build(assignment.fingerprint)
    worker, size = get_worker(), len(assignment.addresses)
    task = worker.state.tasks[worker.get_current_task()]
    secede()  # Two jobs that each held one worker's only thread would wait for each other.

    def check() -> None:
        if task.state not in ("executing", "long-running") or worker.status.name.startswith("clos"):
            raise ConnectionError("The job was cancelled, or the worker is closing.")

    def report(fraction: float, point: tuple[int, float] | None = None) -> None:
        check()
        if rank == 0:
            numbers = point and (int(point[0]), float(point[1]))
            worker.log_event(TOPIC, (assignment.job, float(fraction), numbers))

    if (listener := _listeners.pop((assignment.job, worker.address), None)) is None:
        return Interrupted("A worker started its part too late.")
    try:
        links = connect_peers(
            listener, rank, partners_of(rank, size), assignment.addresses, assignment.secret, check
        )
    except OSError as error:
        return Interrupted(f"The workers could not connect to each other: {error}")
    with closing(Mesh(rank, size, links)) as mesh:
        try:
            result = assignment.work(mesh, worker.state.nthreads, report)
        except ConnectionError as error:
            if mesh.failure and not isinstance(mesh.failure, OSError):
                raise mesh.failure from None
            return Interrupted(str(mesh.failure or error))
    return None if rank else result


def do_alone(expected: str, work: Callable[[Any], Any], item: Any) -> Any:
    _require_build(expected)
    return work(item)


def _require_build(expected: str) -> None:
    """This worker may have joined since the cluster was checked, or have been too busy to answer."""
    if fingerprint() != expected:
        raise mismatch(get_worker().address, f"build {fingerprint()}", f"build {expected}")


def mismatch(worker: str, theirs: str, ours: str) -> ClusterError:
    fault = f"The Dask worker {worker} has {theirs}, and this server has {ours}."
    return ClusterError("cluster_version_mismatch", f"{fault} Install the same Woodlot on both.")
