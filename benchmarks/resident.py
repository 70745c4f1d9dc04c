"""The memory that a process holds. Linux only."""

from pathlib import Path


def resident_bytes(pid: int | str = "self", at_peak: bool = True) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.split("VmHWM:" if at_peak else "VmRSS:")[1].split()[0])
