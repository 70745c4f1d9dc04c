"""What a server takes, with every process that it has started."""

import time
from contextlib import suppress

import psutil

from harness.server import Server


class Usage:
    def __init__(self, server: Server) -> None:
        self._server, self.process = server, psutil.Process(server.process.pid)
        self.peak: dict[str, int] = {}  # bytes, by process
        self._most_unshared = 0

    def sample(self) -> None:
        """PSS counts a shared page once. It is read only near a peak, as reading it holds up the process."""
        with suppress(psutil.Error):  # One has just ended.
            processes = [self.process, *self._server.descendants()]
            unshared = sum(each.rss - each.shared for each in map(psutil.Process.memory_info, processes))
            if unshared > 0.95 * self._most_unshared:
                sizes = {f"{_role(each)} {each.pid}": each.memory_full_info().pss for each in processes}
                self.peak = max(self.peak, sizes, key=lambda sizes: sum(sizes.values()))
                self._most_unshared = max(self._most_unshared, unshared)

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
