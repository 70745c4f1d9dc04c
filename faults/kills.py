"""`kill -9` in the midst of uploads and training: nothing acknowledged may be lost, and nothing doubled."""

import time
from collections import Counter
from itertools import count, islice
from pathlib import Path
from random import Random
from threading import Event
from typing import Any

import httpx
from sqlalchemy import select

from faults.clients import repeating
from faults.deployment import Deployment
from faults.ledger import Ledger
from faults.leftovers import after_sweeping
from faults.outcome import Outcome
from faults.tables import TRAINING, marked_table
from harness.server import PATIENCE_SECONDS, ok
from harness.stores import open_backend, stores
from woodlot_server.jobs.orm import JobRow
from woodlot_server.jobs.schemas import ACTIVE

# Drawn without replacement, so that even a short run kills each.
VICTIMS = ("API", "API", "API", "API", "worker", "child")
N_TRAINERS = 3
LONGEST_DELAY_SECONDS = 0.2


class Caller:
    """Does as the documentation advises: repeats what got no answer, with the same Idempotency-Key."""

    def __init__(self, deployment: Deployment, ledger: Ledger) -> None:
        self.job_accepted = Event()
        self.cut_off: set[str] = set()
        self._deployment = deployment
        self._ledger = ledger
        self._marks = count()

    def upload(self) -> int:
        mark, ledger = next(self._marks), self._ledger
        table, name = marked_table(mark, ledger.seed).write_csv(), ledger.dataset_name(mark)
        reply = self._insist(f"upload {mark}", "POST", "/datasets", content=table, params={"name": name})
        ledger.datasets[mark] = ok(reply, 201)["id"]
        return mark

    def train(self) -> None:
        mark, ledger = self.upload(), self._ledger
        spec = TRAINING | {"name": ledger.model, "dataset_id": ledger.datasets[mark]}
        job = self._insist(f"submission {mark}", "POST", "/models", json=spec).raise_for_status().json()
        ledger.jobs[mark] = job["id"]
        self.job_accepted.set()
        reply = self._insist(f"wait {mark}", "GET", f"/jobs/{job['id']}", params={"wait": PATIENCE_SECONDS})
        assert ok(reply)["status"] not in ACTIVE, f"job {job['id']} was never finished"

    def _insist(self, key: str, method: str, path: str, **request: Any) -> httpx.Response:
        for _ in range(10):
            assert self._deployment.api_is_up.wait(PATIENCE_SECONDS)
            try:
                headers = {"Idempotency-Key": key}
                reply = self._deployment.api.request(method, path, headers=headers, **request)
                # Orphans are swept within seconds here, so a slow store can lose its race. Callers retry.
                if reply.status_code != 503:
                    return reply
                self.cut_off.add(key)
            except httpx.TransportError:
                self.cut_off.add(key)
        raise AssertionError(f"{key} never got an answer")


def run(folder: Path, n_kills: int, seed: int) -> Outcome:
    random, ledger = Random(seed), Ledger("killed", seed)
    victims = list(
        islice((victim for _ in count() for victim in random.sample(VICTIMS, len(VICTIMS))), n_kills)
    )
    with Deployment(folder) as deployment:
        caller = Caller(deployment, ledger)
        caller.train()
        for victim in victims:
            caller.job_accepted.clear()
            # The block ends when all its jobs have, so the next kill meets a warm worker.
            with repeating(caller.upload, *[caller.train] * N_TRAINERS):
                assert caller.job_accepted.wait(PATIENCE_SECONDS)
                time.sleep(random.uniform(0, LONGEST_DELAY_SECONDS))
                deployment.kill(victim)
        faults = ledger.audit(deployment.api)
        with open_backend(**stores(folder)) as backend:
            faults += after_sweeping(backend)
            with backend.database.read() as session:
                attempts = session.scalars(select(JobRow.attempt)).all()
    if len(attempts) != len(ledger.jobs):
        faults.append(f"{len(ledger.jobs)} jobs were accepted, and {len(attempts)} exist")
    cut_off = Counter(key.split()[0] for key in caller.cut_off)
    figures = {
        "kills": dict(Counter(victims)),
        "uploads": f"{len(ledger.datasets)}, of which {cut_off['upload']} were cut off",
        "submissions": f"{len(ledger.jobs)}, of which {cut_off['submission']} were cut off",
        "jobs that had to be run again": sum(attempt > 1 for attempt in attempts),
    }
    return Outcome(figures, faults)
