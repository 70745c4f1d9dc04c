"""An API process and a worker that share their stores, and that are started again when they are killed."""

import signal
import socket
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from threading import Event
from typing import Self

import httpx

from faults import forks
from harness.server import client_of, environment, eventually
from harness.stores import stores

# A short lease makes recovery quick. Orphans are swept in the midst of the kills, but only at an age that no
# live request reaches.
SETTINGS = {"job_lease_seconds": 2, "orphan_seconds": 60}


class Deployment:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.api = client_of(port)
        self.api_is_up = Event()
        self.settings = stores(folder) | SETTINGS
        self._folder = folder
        self._commands = {"API": ["serve", "--no-worker", "--port", str(port)], "worker": ["worker"]}
        self._processes: dict[str, BaseProcess] = {}

    def __enter__(self) -> Self:
        try:
            self._start("API")
            self._start("worker")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.api.close()
        for process in self._processes.values():
            process.kill()
            process.join()

    def kill(self, victim: str) -> None:
        """Also restarts it, as a supervisor would."""
        if victim == "API":
            self.api_is_up.clear()
        process = self._processes[victim]
        process.kill()
        process.join()
        try:
            assert process.exitcode == -signal.SIGKILL, f"the {victim} had ended by itself"
            self._start(victim)
        finally:  # If it cannot start, the callers are to fail rather than wait.
            self.api_is_up.set()

    def _start(self, name: str) -> None:
        log = self._folder / f"{name}.log"
        self._processes[name] = forks.start(self._commands[name], environment(**self.settings), log)
        eventually(self._is_ready)
        self.api_is_up.set()

    def _is_ready(self) -> bool:
        assert all(process.is_alive() for process in self._processes.values()), "a process ended by itself"
        with suppress(httpx.TransportError):
            return self.api.get(self.api.base_url.join("/health/ready")).is_success
        return False
