"""An API process and a worker that share their stores, and that are started again when they are killed."""

import subprocess
from pathlib import Path
from threading import Event
from typing import Self

import psutil

from tests.api.server import PATIENCE_SECONDS, WOODLOT, Server, environment, eventually
from tests.api.stores import stores

# Short, so that recovery is quick and the sweeper works in the midst of the kills.
SETTINGS = {"job_lease_seconds": 2, "orphan_seconds": 5}


class Deployment:
    def __init__(self, folder: Path) -> None:
        self.server = Server(folder, "--no-worker", **SETTINGS)
        self.api_is_up = Event()

    def __enter__(self) -> Self:
        self._start_worker()
        try:
            self.server.__enter__()
        except BaseException:
            self.kill_worker()
            raise
        self.api_is_up.set()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill_worker()
        self.server.__exit__()

    def kill_api(self) -> None:
        self.api_is_up.clear()
        self.server.process.kill()

    def kill_worker(self) -> None:
        self._worker.kill()
        self._worker.wait(PATIENCE_SECONDS)

    def kill_child(self) -> None:
        children = psutil.Process(self._worker.pid).children
        eventually(lambda: [each for each in children() if "spawn_main" in str(each.cmdline())])[0].kill()

    def restart_the_dead(self) -> None:
        """As a supervisor would. The worker replaces its child by itself."""
        if self._worker.poll() is not None:
            assert self._worker.returncode == -9, "the worker ended by itself"
            self._start_worker()
        if not self.api_is_up.is_set():
            self.server.__exit__()
            self.server.__enter__()
            self.api_is_up.set()

    def _start_worker(self) -> None:
        folder = self.server.folder
        settings = environment(**stores(folder) | SETTINGS)
        with (folder / "worker.log").open("a") as log:
            self._worker = subprocess.Popen(
                [WOODLOT, "worker"], env=settings, cwd=folder, stdout=log, stderr=log
            )
