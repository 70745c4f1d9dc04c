"""Real `dask scheduler` and `dask worker` processes on loopback."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from distributed import Client

from harness.server import PATIENCE_SECONDS, environment, eventually

DASK = Path(sys.executable).with_name("dask")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    def __init__(self, folder):
        self.folder, self.log, self.workers = folder, folder / "dask.log", []

    def __enter__(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._start(["scheduler", "--port", "0", "--scheduler-file", file])

        def address():
            assert self.scheduler.poll() is None, self.log.read_text()
            with suppress(FileNotFoundError, ValueError):
                return json.loads(file.read_text())["address"]

        self.address = eventually(address)
        self.client = Client(self.address, timeout=PATIENCE_SECONDS, set_as_default=False)
        return self

    def __exit__(self, *_):
        self.client.close()
        for process in (*self.workers, self.scheduler):
            _kill(process)

    def add_workers(self, count, *options, prefix=(), **variables):
        """One thread each, and none of Woodlot's settings."""
        command = ["worker", self.address, "--nthreads", "1", "--local-directory", self.folder]
        self.workers += [self._start([*command, *options], prefix, variables) for _ in range(count)]
        eventually(lambda: len(self.client.nthreads()) == len(self.workers))

    def kill_worker(self):
        _kill(self.workers.pop())
        eventually(lambda: len(self.client.nthreads()) == len(self.workers))

    def n_running(self):
        """Counted by the workers, since a cancelled task runs on until it returns."""
        return sum(self.client.run(lambda dask_worker: len(dask_worker.state.all_running_tasks)).values())

    def _start(self, arguments, prefix=(), variables=None):
        with self.log.open("a") as log:
            return subprocess.Popen(
                [*prefix, DASK, *arguments, *LOOPBACK],
                env=environment() | (variables or {}),
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )


def _kill(process):
    with suppress(psutil.NoSuchProcess):
        children = psutil.Process(process.pid).children(recursive=True)
        for each in (process, *children):
            each.kill()
    process.wait()
