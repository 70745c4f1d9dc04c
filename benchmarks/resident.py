"""The memory that a process holds. Linux only."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil


def resident_bytes(pid: int | str = "self", at_peak: bool = True) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:" if at_peak else "VmRSS:")[1].split()[0])


def reset_peaks(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(FileNotFoundError, ProcessLookupError):  # An idle job process may be replaced.
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")


def highest_peak(processes: Iterable[psutil.Process]) -> int:
    """Call it as soon as a job has ended, before its process can be replaced."""
    return max(resident_bytes(process.pid) for process in processes)
