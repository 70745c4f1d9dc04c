from contextlib import suppress
from threading import Event

from sqlalchemy.exc import OperationalError

from harness.server import eventually
from woodlot.errors import InputError
from woodlot_server.jobs import service
from woodlot_server.jobs.child import Tasks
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


TASKS = {task.__name__: task for task in (refuse, never_end, run_out_of_memory, meet_outages)}


def no_warm_up():
    pass


def test_each_way_that_a_job_can_end(backend):
    refused = service.submit(backend, "refuse", {"why": "Because."}, []).id
    greedy = service.submit(backend, "run_out_of_memory", {}, []).id
    unlucky = service.submit(backend, "meet_outages", {}, []).id
    endless = service.submit(backend, "never_end", {}, []).id
    worker = Worker(backend, Tasks(TASKS, no_warm_up))
    try:
        eventually(lambda: service.get_event(backend.database, endless).curve == [(1, 0.5)])
        assert service.get_job(backend.database, endless).progress == 0.25
    finally:
        worker.stop()
    job = service.get_job(backend.database, refused)
    assert (job.status, job.error.code, job.error.detail) == ("failed", "no_good", "Because.")
    assert service.get_job(backend.database, endless).status == "queued"
    assert service.get_job(backend.database, greedy).error.code == "out_of_memory"
    assert service.get_job(backend.database, unlucky).result == {"done": True}
