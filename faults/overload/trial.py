import multiprocessing
import shutil
import time
from pathlib import Path

import numpy as np

from faults.outcome import Outcome
from faults.overload import inputs, verdicts
from faults.overload.callers import CALLERS, damaged_paths
from faults.overload.scene import Scene
from faults.overload.traffic import Calls, keep_calling, keep_predicting
from faults.overload.usage import Usage
from harness.server import Server, eventually, ok
from woodlot_server.core.settings import MODELS_SHARE, REQUESTS_SHARE, share_of_memory

N_SENDERS = 2
SAMPLE_SECONDS = 0.1
REST_SECONDS = 30  # within which the server must come to rest


def run(folder: Path, seconds: int, seed: int, is_timed: bool) -> Outcome:
    """Untimed, nothing has low priority, since it would never get its turn on a busy machine."""
    settings = {
        "request_memory_bytes": int(share_of_memory(REQUESTS_SHARE, verdicts.CAP_BYTES)),
        "model_cache_bytes": int(share_of_memory(MODELS_SHARE, verdicts.CAP_BYTES)),
        "stall_seconds": min(30, max(10, seconds / 4)),
    }
    with Server(folder) as builder:  # Another server, so that this one's helpers start cold.
        scene = inputs.prepare(builder, seed)
    try:
        with Server(folder, job_niceness=None if is_timed else 0, **settings) as server:
            scene.port = server.port
            return _overload(server, scene, seconds, seed, is_timed)
    finally:
        shutil.rmtree(scene.folder)


def _overload(server: Server, scene: Scene, seconds: int, seed: int, is_timed: bool) -> Outcome:
    api, usage, spawn = server.api, Usage(server), multiprocessing.get_context("spawn")
    with spawn.Pool(1) as timer, spawn.Pool(N_SENDERS) as senders:
        eventually(lambda: server.readiness()["training"] == "ready")
        ok(api.post("/models/numbers/predict", content=scene.file("row.json").read_bytes()))
        timer.apply(keep_predicting, (scene, 0))  # It has started.
        n_files = usage.process.num_fds()
        idle = timer.apply(keep_predicting, (scene, time.monotonic() + seconds / 8))
        inputs.start_long_training(api, scene)
        until = time.monotonic() + seconds
        shares = [CALLERS[first::N_SENDERS] for first in range(N_SENDERS)]
        sending = senders.starmap_async(keep_calling, [(scene, s, until, seed, is_timed) for s in shares], 1)
        timing = timer.apply_async(keep_predicting, (scene, until))
        while not (sending.ready() and timing.ready()):
            assert server.process.poll() is None, "the server has died"
            usage.sample()
            time.sleep(SAMPLE_SECONDS)
        busy, calls = timing.get(), {"one JSON row": timing.get()}
        for share, outcomes in zip(shares, sending.get(), strict=True):
            calls |= {each.__name__.replace("_", " "): one for each, one in zip(share, outcomes, strict=True)}
    long_job = ok(api.post(f"/jobs/{scene.ids['long job']}/cancel"))
    faults = [f"{name}: {fault}" for name, each in calls.items() for fault in dict.fromkeys(each.faults)]
    faults += verdicts.of_memory(peak := sum(usage.peak.values()))
    faults += verdicts.of_latency(idle.seconds, busy.seconds) if is_timed else ()
    faults += _until_at_rest(usage, n_files)
    faults += verdicts.of_log(server.log_lines(), damaged_paths(scene))
    assert long_job["started_at"], "the long job never ran"
    figures: dict[str, object] = {name: _summary(each) for name, each in calls.items()}
    figures |= {
        "cap": "no cgroup; the server has the memory settings that a limit of 2 GB gives, and is sampled",
        "peak of the summed PSS": f"{peak / 1e6:,.0f} MB",
        "of that": ", ".join(f"{name.rpartition(' ')[0]} {n / 1e6:.0f}" for name, n in usage.peak.items()),
        "idle": _percentiles(idle.seconds),
        "overloaded": _percentiles(busy.seconds),
        "overloaded, without the wait behind late ones": _percentiles(busy.own_seconds),
        "ratio of the p99s": f"{verdicts.p99_ratio(idle.seconds, busy.seconds):.1f}"
        + ("" if is_timed else ", not judged"),
    }
    return Outcome(figures, faults)


def _until_at_rest(usage: Usage, n_files: int) -> list[str]:
    for _ in range(REST_SECONDS // 2):
        if not (faults := list(verdicts.of_rest(usage.cores(2), usage.process.num_fds() - n_files))):
            break
    return faults


def _summary(calls: Calls) -> str:
    return f"{len(calls.seconds):,} calls, {len(calls.faults)} wrong, the longest {max(calls.seconds):.2f} s"


def _percentiles(seconds: list[float]) -> str:
    milliseconds = 1000 * np.percentile(seconds, [50, 90, 99, 99.9])
    return "p50 {:.2f} ms, p90 {:.2f} ms, p99 {:.2f} ms, p99.9 {:.2f} ms".format(*milliseconds)
