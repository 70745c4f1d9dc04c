"""Peers on threads of this process, joined by the real links over loopback."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from woodlot.distributed.links import connect_peers, listen
from woodlot.distributed.mesh import Mesh, partners_of

SECRET = b"secret"


def together(size, work, listeners=None):
    """What `work(peers)` gives on each."""
    listeners = listeners or [listen("127.0.0.1") for _ in range(size)]
    addresses = [listener.getsockname() for listener in listeners]

    def run(rank):
        links = connect_peers(listeners[rank], rank, partners_of(rank, size), addresses, SECRET, lambda: None)
        with closing(Mesh(rank, size, links)) as mesh:
            return work(mesh)

    with ThreadPoolExecutor(size) as pool:
        futures = [pool.submit(run, rank) for rank in range(size)]
    errors = [future.exception() for future in futures if future.exception()]
    if errors:  # One failure disconnects the others.
        raise min(errors, key=lambda error: isinstance(error, ConnectionError))
    return [future.result() for future in futures]
