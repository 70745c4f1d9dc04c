import os
from contextlib import suppress
from threading import Event

import psutil
import pytest
from sqlalchemy.exc import OperationalError

from harness.server import eventually
from woodlot.errors import InputError
from woodlot_server.jobs import service
from woodlot_server.jobs import worker as workers
from woodlot_server.jobs.child import MAX_GROWTH_BYTES, Tasks
from woodlot_server.jobs.scheduling import Scheduling
from woodlot_server.jobs.worker import Worker


def refuse(backend, payload, report):
    raise InputError("no_good", payload["why"])


def never_end(backend, payload, report):
    report(0.25, (1, 0.5))
    Event().wait()


def run_out_of_memory(backend, payload, report):
    raise MemoryError


def meet_outages(backend, payload, report):
    """The database fails once during the work, and then once as the result is published."""

    def fail_once(moment):
        with suppress(FileExistsError):
            (backend.settings.data_dir / moment).touch(exist_ok=False)
            raise OperationalError("", None, OSError())

    def publish(session):
        fail_once("publishing")
        return {"done": True}

    fail_once("working")
    return publish


def tell_pid(backend, payload, report):
    return lambda _: {"pid": os.getpid()}


HOARD = []


def leak(backend, payload, report):
    HOARD.append(b"!" * (MAX_GROWTH_BYTES + 2**24))
    return tell_pid(backend, payload, report)


def fragment(backend, payload, report):
    """Frees nearly all that it took, but not the last block of the heap."""
    blocks = [b"!" * payload["bytes"] for _ in range(2 * MAX_GROWTH_BYTES // payload["bytes"])]
    HOARD.append(blocks[-1])
    return tell_pid(backend, payload, report)


TASKS = {
    task.__name__: task
    for task in (refuse, never_end, run_out_of_memory, meet_outages, tell_pid, leak, fragment)
}


def no_warm_up():
    pass


def test_each_way_that_a_job_can_end(backend):
    refused = service.submit(backend, "refuse", {"why": "Because."}, []).id
    greedy = service.submit(backend, "run_out_of_memory", {}, []).id
    unlucky = service.submit(backend, "meet_outages", {}, []).id
    endless = service.submit(backend, "never_end", {}, []).id
    worker = Worker(backend, Tasks(TASKS, no_warm_up))
    try:
        eventually(lambda: service.read_news(backend.database, {endless}, set())[endless].curve == [(1, 0.5)])
        assert service.get_job(backend.database, endless).progress == 0.25
    finally:
        worker.stop()
    job = service.get_job(backend.database, refused)
    assert (job.status, job.error.code, job.error.detail) == ("failed", "no_good", "Because.")
    assert service.get_job(backend.database, endless).status == "queued"
    assert service.get_job(backend.database, greedy).error.code == "out_of_memory"
    assert service.get_job(backend.database, unlucky).result == {"done": True}


@pytest.fixture
def worker(backend):
    worker = Worker(backend, Tasks(TASKS, no_warm_up), poll_seconds=0.05)
    yield worker
    worker.stop()


def pid_that_runs(backend, kind, **payload):
    job_id = service.submit(backend, kind, payload, [], Scheduling(0.01)).id
    return eventually(lambda: service.get_job(backend.database, job_id).result)["pid"]


@pytest.mark.slow
def test_a_job_that_was_taken_for_short_gives_way_and_the_second_child_goes(backend, worker, monkeypatch):
    def job(job_id):
        return service.get_job(backend.database, job_id)

    monkeypatch.setattr(workers, "TURN_SECONDS", 0.5)
    monkeypatch.setattr(workers, "LINGER_SECONDS", 0)
    first_child = pid_that_runs(backend, "tell_pid")
    long = service.submit(backend, "never_end", {}, []).id
    wrong = service.submit(backend, "never_end", {}, [], Scheduling(0.6 * workers.SHORT_SECONDS)).id
    eventually(lambda: job(wrong).progress)
    started_at = job(long).started_at
    second_child = pid_that_runs(backend, "tell_pid")
    assert (job(wrong).status, job(long).status, job(long).started_at) == ("queued", "running", started_at)
    assert second_child != first_child
    assert pid_that_runs(backend, "tell_pid") == second_child  # The wrong guess is not tried again.

    service.cancel(backend.database, wrong)
    service.cancel(backend.database, long)
    eventually(lambda: not psutil.pid_exists(first_child))
    assert pid_that_runs(backend, "tell_pid") == second_child


@pytest.mark.slow
@pytest.mark.skipif(not psutil.LINUX, reason="is about glibc")
def test_an_idle_child_gives_its_memory_back_or_is_replaced(backend, worker):
    child = psutil.Process(pid_that_runs(backend, "tell_pid"))
    resting = child.memory_info().rss
    pid_that_runs(backend, "fragment", bytes=50_000)
    eventually(lambda: child.memory_info().rss < resting + 2**24)
    assert pid_that_runs(backend, "leak") == child.pid
    eventually(lambda: not child.is_running())
    assert worker.is_warm
