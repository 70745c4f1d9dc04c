"""The kill trial's caller."""

import io
from itertools import count
from threading import Event, Semaphore
from typing import Any

import httpx

from faults.ledger import Ledger
from faults.tables import TRAINING, marked_table
from harness.server import PATIENCE_SECONDS, Api, ok
from woodlot_server.datasets.upload import SMALL_FILE_BYTES
from woodlot_server.jobs.schemas import ACTIVE

# It makes a file large enough for a helper, and no slower to read.
PADDING = {"padding": " " * SMALL_FILE_BYTES}


class Caller:
    """Does as the documentation advises: repeats what got no answer, with the same Idempotency-Key."""

    def __init__(self, api: Api, api_is_up: Event, ledger: Ledger) -> None:
        self.job_accepted = Event()
        self.cut_off: set[str] = set()
        self.faults: list[str] = []
        # Each killed helper may fail the one request that it was working on.
        self.excuses = Semaphore(0)
        self.ledger = ledger
        self._api, self._api_is_up = api, api_is_up
        self._marks = count()

    def upload(self, is_large: bool = False) -> int:
        mark, ledger, file = next(self._marks), self.ledger, io.BytesIO()
        table, params = marked_table(mark, ledger.seed), {"name": ledger.dataset_name(mark)}
        table.write_parquet(file, metadata=PADDING) if is_large else table.write_csv(file)
        reply = self.insist(f"upload {mark}", "POST", "/datasets", content=file.getvalue(), params=params)
        ledger.datasets[mark] = ok(reply, 201)["id"]
        return mark

    def submit(self) -> int:
        mark, ledger = self.upload(), self.ledger
        spec = TRAINING | {"name": ledger.model, "dataset_id": ledger.datasets[mark]}
        job = self.insist(f"submission {mark}", "POST", "/models", json=spec).raise_for_status().json()
        ledger.jobs[mark] = job["id"]
        self.job_accepted.set()
        return mark

    def wait(self, mark: int) -> None:
        job_id = self.ledger.jobs[mark]
        reply = self.insist(f"wait {mark}", "GET", f"/jobs/{job_id}", params={"wait": PATIENCE_SECONDS})
        assert ok(reply)["status"] not in ACTIVE, f"job {job_id} was never finished"

    def train(self) -> None:
        self.wait(self.submit())

    def insist(self, key: str, method: str, path: str, **request: Any) -> httpx.Response:
        headers = {"Idempotency-Key": f"{self.ledger.model} {key}"}
        for _ in range(10):
            assert self._api_is_up.wait(PATIENCE_SECONDS)
            try:
                reply = self._api.request(method, path, headers=headers, **request)
                if reply.status_code < 500:
                    return reply
                if '"helper_crashed"' not in reply.text or not self.excuses.acquire(blocking=False):
                    self.faults.append(f"{key} got a stray {reply.status_code}: {reply.text}")
            except httpx.TransportError:
                pass
            self.cut_off.add(key)
        raise AssertionError(f"{key} never got an answer")
