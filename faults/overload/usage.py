"""What a server takes, with every process that it has started."""

import time
from contextlib import suppress

import psutil

from harness.server import Server

LISTING_SECONDS = 1  # A new process takes longer than this over its imports.
STEP_BYTES = 10**7


class Usage:
    def __init__(self, server: Server) -> None:
        self._server, self.process = server, psutil.Process(server.process.pid)
        self.peak: dict[str, int] = {}  # bytes, by process
        self._most_unshared, self._listed_at = 0, 0.0
        self._processes = [self.process]

    def sample(self) -> None:
        """PSS counts a shared page once. Reading it holds up the process, so it is read only at new highs."""
        if time.monotonic() > self._listed_at + LISTING_SECONDS or not all(
            map(psutil.Process.is_running, self._processes)
        ):
            self._processes, self._listed_at = [self.process, *self._server.descendants()], time.monotonic()
        processes = self._processes
        with suppress(psutil.Error):  # One has just ended.
            unshared = sum(each.rss - each.shared for each in map(psutil.Process.memory_info, processes))
            if unshared > self._most_unshared + STEP_BYTES:
                sizes = {f"{_role(each)} {each.pid}": each.memory_full_info().pss for each in processes}
                self.peak = max(self.peak, sizes, key=lambda sizes: sum(sizes.values()))
                self._most_unshared = unshared

    def cores(self, seconds: float) -> float:
        before = self._cpu_seconds()
        time.sleep(seconds)
        return (self._cpu_seconds() - before) / seconds

    def _cpu_seconds(self) -> float:
        total = 0.0
        for process in (self.process, *self._server.descendants()):
            with suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])  # With the children that have ended.
        return total


def _role(process: psutil.Process) -> str:
    command = str(process.cmdline())
    roles = {"helper_process": "helper", "spawn_main": "job process", "resource_tracker": "tracker"}
    return next((role for word, role in roles.items() if word in command), "server")
