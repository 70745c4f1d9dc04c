import os

import proclimits
import pytest
from proclimits import _cgroup

from woodlot.compute.resources import available_memory, available_threads

UNIT = "system.slice/woodlot.service"
GIB = 2**30


@pytest.fixture
def limit(tmp_path, monkeypatch):
    """Puts this process in a systemd unit on a made-up machine of 64 CPUs, and gives a way to limit it."""
    root = tmp_path / "groups"
    (root / UNIT).mkdir(parents=True)
    (root / "cgroup.controllers").write_text("cpu memory\n")
    unlimited = {"cpu.max": "max 100000", "memory.max": "max", "memory.current": "0"}
    for group in (root / UNIT, root / "system.slice"):
        for name, text in (unlimited | {"memory.stat": "inactive_file 0"}).items():
            (group / name).write_text(f"{text}\n")
    for name, text in {
        "_PROC_SELF_CGROUP": f"0::/{UNIT}\n",
        "_PROC_SELF_MOUNTINFO": f"30 20 0:26 / {root} rw - cgroup2 cgroup2 rw\n",
        "_SYS_CPU_ONLINE": "0-63\n",
    }.items():
        (tmp_path / name).write_text(text)
        monkeypatch.setattr(_cgroup, name, tmp_path / name)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    proclimits.clear_cache()
    yield lambda group, name, text: (root / group / name).write_text(f"{text}\n")
    proclimits.clear_cache()


def test_the_tightest_cpu_quota_of_the_unit_and_its_ancestors_holds(limit):
    assert available_threads() == 64
    limit(UNIT, "cpu.max", "250000 100000")
    assert available_threads() == 3
    limit("system.slice", "cpu.max", "50000 100000")
    assert available_threads() == 1


def test_the_tightest_memory_limit_of_the_unit_and_its_ancestors_holds(limit):
    assert available_memory() > GIB
    limit(UNIT, "memory.max", GIB)
    assert available_memory() == GIB
    limit("system.slice", "memory.max", GIB // 2)
    assert available_memory() == GIB // 2
