from threading import Event

from app.jobs import service
from app.jobs.child import Tasks
from app.jobs.worker import Worker
from ml.errors import InputError
from tests.api.server import eventually


def refuse(backend, payload, report):
    raise InputError("no_good", payload["why"])


def never_end(backend, payload, report):
    report(0.25)
    Event().wait()


def no_warm_up():
    pass


def test_a_refusal_fails_its_job_and_stopping_hands_the_next_one_back(backend):
    refused = service.submit(backend, "refuse", {"why": "Because."}, []).id
    endless = service.submit(backend, "never_end", {}, []).id
    worker = Worker(backend, Tasks({"refuse": refuse, "never_end": never_end}, no_warm_up), lambda: None)
    try:
        eventually(lambda: service.get_job(backend.database, endless).progress == 0.25)
    finally:
        worker.stop()
    job = service.get_job(backend.database, refused)
    assert (job.status, job.error.code, job.error.detail) == ("failed", "no_good", "Because.")
    assert service.get_job(backend.database, endless).status == "queued"
