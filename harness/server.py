"""A real `woodlot serve` process, and shorthand for calling it."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx
import psutil

from harness.stores import stores

PATIENCE_SECONDS = 300  # The first start compiles the kernels.
WOODLOT = Path(sys.executable).with_name("woodlot")
FULL_TREE = {"algorithm": "tree", "params": {"ccp_alpha": 0}, "validation": {"method": "none"}}

_numbers = count()


def new_name():
    return f"model-{next(_numbers)}"


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def environment(**settings):
    settings = {"job_niceness": 0} | settings  # Or jobs would crawl on a busy machine.
    ours = {f"WOODLOT_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return {name: value for name, value in os.environ.items() if not name.startswith("WOODLOT_")} | ours


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def ok(reply, status=200):
    assert reply.status_code == status, reply.text
    return reply.json() if reply.content else None


def problem(reply, status, code=None):
    """Check that the reply is the expected problem, and give its detail."""
    body = ok(reply, status)
    assert reply.headers["content-type"] == "application/problem+json"
    assert body["status"] == status
    assert body["code"] == code if code else body["code"]
    return body["detail"]


class Api(httpx.Client):
    def upload(self, table):
        return ok(self.post("/datasets", content=table), 201)["id"]

    def submit(self, dataset_id, wait=0, **spec):
        body = {"name": new_name(), "dataset_id": dataset_id, "target": "y"} | spec
        return self.post("/models", params={"wait": wait}, json=body)

    def train(self, dataset_id, **spec):
        """Give the new version's reference."""
        job = ok(self.submit(dataset_id, PATIENCE_SECONDS, **spec))
        assert job["status"] == "succeeded", job
        return "{model}@{version}".format(**job["result"])

    def fit(self, table, **spec):
        """One unpruned tree for the column y."""
        return self.train(self.upload(table), **FULL_TREE | spec)

    def job(self, job_id, wait=0):
        return ok(self.get(f"/jobs/{job_id}", params={"wait": wait}))

    def predict(self, reference, rows):
        return ok(self.post(f"/models/{reference}/predict", json={"rows": rows}))

    def send_rows(self, reference, body, content_type, accept="*/*"):
        headers = {"Content-Type": content_type, "Accept": accept}
        return self.post(f"/models/{reference}/predict", content=body, headers=headers)

    def pages(self, path, **params):
        page = ok(self.get(path, params=params))
        rest = self.pages(path, **params | {"cursor": page["next"]}) if page["next"] else []
        return page["items"] + rest


def client_of(port):
    return Api(base_url=f"http://127.0.0.1:{port}/api/v1", timeout=2 * PATIENCE_SECONDS, trust_env=False)


class Server:
    def __init__(self, folder, *arguments, **settings):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder = folder
        self.data_dir = folder / "data"
        self.log = folder / f"server-{self.port}.log"
        self._command = [WOODLOT, "serve", "--port", str(self.port), *arguments]
        self.environment = environment(**stores(folder) | settings)

    def __enter__(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, env=self.environment, cwd=self.log.parent, stdout=log, stderr=log
            )
        self.api = self.client()
        try:
            eventually(self._is_ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.api.close()
        self.process.send_signal(signal.SIGTERM)
        self.process.wait(PATIENCE_SECONDS)

    def client(self):
        return client_of(self.port)

    def readiness(self):
        return self.api.get(f"{self.url}/health/ready").json()

    def log_lines(self):
        return [json.loads(line) for line in self.log.read_text().split("\n")[:-1]]

    def stored_files(self):
        """The names of the objects on this server's disk; with S3, of its copies."""
        return {path.name for kind in ("objects", "copies") for path in self.data_dir.glob(f"{kind}/*.*")}

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def job_processes(self):
        """The live processes that run this one-worker server's jobs, the older first."""

        def find():
            with suppress(psutil.Error):
                children = [child for child in self.descendants() if "spawn_main" in str(child.cmdline())]
                return sorted(children, key=psutil.Process.create_time)

        return eventually(find)

    def job_process(self):
        return self.job_processes()[0]

    @contextmanager
    def frozen_jobs(self):
        """A job that is submitted in this block does not end in it."""
        processes = self.job_processes()
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield processes
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.readiness()["ready"]
