from concurrent.futures import ThreadPoolExecutor
from ctypes import c_double
from itertools import pairwise

import pytest
from sqlalchemy import update

from woodlot_server.core.database import now
from woodlot_server.core.errors import ApiError
from woodlot_server.jobs import service
from woodlot_server.jobs.orm import JobRow
from woodlot_server.jobs.queue import MAX_LOST_LEASES, Queue
from woodlot_server.jobs.report import MAX_POINTS, Report
from woodlot_server.jobs.scheduling import Scheduling


@pytest.fixture
def queue(backend):
    return Queue(backend)


@pytest.fixture
def job(backend):
    """Reads the one queued job afresh."""
    job_id = service.submit(backend, "test", {}, []).id
    return lambda: service.get_job(backend.database, job_id)


def end_leases(backend):
    with backend.database.write() as session:
        session.execute(update(JobRow).values(lease_ends_at=now()))


def test_each_job_is_claimed_once(backend, queue):
    ids = [service.submit(backend, "test", {}, []).id for _ in range(20)]
    with ThreadPoolExecutor(8) as pool:
        claims = pool.map(lambda _: queue.claim(), range(40))
    assert sorted(claim.job_id for claim in claims if claim) == ids


def test_short_jobs_pass_shortest_first_but_none_of_their_own_series(backend, queue):
    jobs = {
        "long": Scheduling(1000, "a"),
        "of the long one's series": Scheduling(0.1, "a"),
        "unknown": Scheduling(),
        "first of b": Scheduling(3, "b"),
        "second of b": Scheduling(1, "b"),
        "shortest": Scheduling(2),
    }
    for name, scheduling in jobs.items():
        service.submit(backend, name, {}, [], scheduling)
    ours, passed = [queue.claim()], []
    while claim := queue.claim_shorter(10, ours):
        passed.append(claim.kind)
        queue.succeed(claim, lambda _: {})
    assert passed == ["shortest", "first of b", "second of b"]
    assert queue.claim(before=ours[0].job_id) is None


def test_a_worker_that_lost_its_lease_cannot_publish(backend, queue, job):
    first = queue.claim()
    end_leases(backend)
    second = queue.claim()
    assert not queue.heartbeat(first, 0.9)
    queue.succeed(first, lambda _: {"by": "first"})
    assert job().status == "running"
    queue.succeed(second, lambda _: {"by": "second"})
    assert job().result == {"by": "second"}


def test_a_heartbeat_keeps_the_lease(backend, queue, job):
    claim = queue.claim()
    end_leases(backend)
    assert queue.heartbeat(claim, 0.5)
    assert queue.claim() is None
    assert job().progress == 0.5


def test_a_cancelled_job_cannot_publish(backend, queue, job):
    claim = queue.claim()
    service.cancel(backend.database, claim.job_id)
    queue.succeed(claim, lambda _: {})
    assert (job().status, job().result) == ("cancelled", None)


def test_a_job_is_not_taken_over_for_ever(backend, queue, job):
    for _ in range(MAX_LOST_LEASES):
        assert queue.claim()
        end_leases(backend)
    assert queue.claim() is None
    assert job().error.code == "worker_lost"


def test_shutting_down_counts_against_no_job(queue, job):
    for _ in range(2 * MAX_LOST_LEASES):
        queue.hand_back(queue.claim())
    assert job().status == "queued"


def test_outages_do_not_requeue_a_job_for_ever(queue, job):
    for _ in range(MAX_LOST_LEASES):
        queue.interrupt(queue.claim(), ApiError(503, "storage_unavailable", "Down."))
    assert job().error.code == "storage_unavailable"


def test_a_long_curve_is_thinned_evenly_and_a_new_one_replaces_it():
    report = Report(c_double(), lambda _: None)
    for index in range(10_001):
        report(0.5, (index, 1 / (1 + index)))
    rounds = [index for index, _ in report.curve]
    assert MAX_POINTS // 2 <= len(rounds) <= MAX_POINTS
    assert (rounds[0], rounds[-1]) == (0, 10_000)
    assert max(later - earlier for earlier, later in pairwise(rounds)) <= 4 * 10_000 / MAX_POINTS
    report(0.6, (0, 2.0))
    report(0.7, (1, float("nan")))
    assert report.curve == [(0, 2.0)]
