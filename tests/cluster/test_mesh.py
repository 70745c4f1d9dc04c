import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from harness.peers import SECRET, together
from woodlot.compute.peers import ADD, MAXIMUM
from woodlot.distributed import links
from woodlot.distributed.mesh import HOOK


def reduce(peers, words, operation):
    """As a kernel does."""
    return HOOK(peers.hook)(words.ctypes.data, words.size, operation)


@pytest.mark.parametrize("size", [2, 3, 4, 7, 8])
def test_every_peer_gets_the_sum_the_maximum_and_the_list(size):
    # More than a socket's buffers hold, so two peers that both only sent would wait for ever.
    given = np.random.default_rng(size).integers(-(2**50), 2**50, (size, 1_500_000 if size < 4 else 100))

    def work(peers):
        sums, largest = given[peers.rank].copy(), given[peers.rank].copy()
        assert reduce(peers, sums, ADD) == reduce(peers, largest, MAXIMUM) == 0
        return sums, largest, peers.gather(f"from {peers.rank}"), peers.once(lambda: peers.rank)

    for sums, largest, gathered, first in together(size, work):
        assert (sums == given.sum(axis=0)).all()
        assert (largest == given.max(axis=0)).all()
        assert gathered == [f"from {rank}" for rank in range(size)]
        assert first == 0


def test_items_are_done_once_each_and_shared_by_threads():
    done = []

    def work(peers):
        def square(item):
            done.append((item, peers.rank))
            return item**2

        return list(peers.map(square, range(25), n_threads=1 + peers.rank)), peers.divide(list, "ab")

    assert together(3, work) == [([item**2 for item in range(25)], ["a", "b"])] * 3
    assert sorted(item for item, _ in done) == list(range(25))
    assert np.bincount([rank for _, rank in done]).tolist() == [5, 8, 12]


def test_peers_that_are_out_of_step_fail():
    def work(peers):
        return reduce(peers, np.zeros(3 + peers.rank, np.int64), ADD), str(peers.failure)

    assert together(2, work) == [(1, "The workers are out of step.")] * 2


def test_a_peer_that_leaves_ends_the_wait():
    with pytest.raises(ConnectionError):
        together(3, lambda peers: peers.rank == 1 or peers.gather(0))


def test_a_caller_without_the_secret_is_turned_away():
    listeners = [links.listen("127.0.0.1") for _ in range(2)]
    with socket.create_connection(listeners[0].getsockname()) as stray:
        stray.sendall(links.NUMBER.pack(1) + bytes(32))
        assert together(2, lambda peers: peers.gather(peers.rank), listeners) == [[0, 1]] * 2
        assert stray.recv(100) == b""


def test_peers_of_different_jobs_do_not_meet(monkeypatch):
    monkeypatch.setattr(links, "CONNECT_SECONDS", 0.5)
    listeners = [links.listen("127.0.0.1") for _ in range(2)]
    addresses = [listener.getsockname() for listener in listeners]
    with ThreadPoolExecutor(2) as pool:
        connecting = [
            pool.submit(
                links.connect_peers, listeners[rank], rank, [1 - rank], addresses, secret, lambda: None
            )
            for rank, secret in enumerate([SECRET, b"another"])
        ]
    assert all(isinstance(meeting.exception(), OSError) for meeting in connecting)
