"""Steady mixed work, in which everything that is made is deleted again: memory must stay flat."""

import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from statistics import median

import psutil

from faults.clients import repeating
from faults.outcome import Outcome
from faults.tables import ROW, marked_table
from harness.server import PATIENCE_SECONDS, Server, ok

ALLOWED_GROWTH = 0.02
PREDICTION_PAUSE_SECONDS = 0.02
RELEASE_PAUSE_SECONDS = 2
# About 160,000 splits, in a file of 3 MB. A few that are never freed fail the trial.
N_ROWS = 10_000
FOREST = {"algorithm": "random_forest", "params": {"n_estimators": 30, "min_samples_leaf": 1}}


def levels(samples: list[float]) -> tuple[float, float]:
    """The medians of the second and the last fifth. In the first, caches and allocators fill."""
    fifth = len(samples) // 5
    return median(samples[fifth : 2 * fifth]), median(samples[-fifth:])


def is_flat(samples: list[float]) -> bool:
    early, late = levels(samples)
    return late <= early * (1 + ALLOWED_GROWTH)


def run(folder: Path, seconds: int, seed: int) -> Outcome:
    marks, predictions = count(1), count()
    batch = marked_table(0, seed).drop("y").write_csv()

    def release() -> None:
        """The life of a version: trained, put live, explained, scored and replaced."""
        mark = next(marks)
        dataset_id = api.upload(marked_table(mark, seed, N_ROWS).write_csv())
        reference = api.train(dataset_id, name="soaked", **FOREST)
        ok(api.put("/models/soaked/aliases/production", json={"version": mark}))
        ok(api.post(f"/models/{reference}/explain", json={"rows": [ROW]}))
        for work in ("evaluate", "batch-predictions"):
            body, wait = {"dataset_id": dataset_id}, {"wait": PATIENCE_SECONDS}
            job = ok(api.post(f"/models/{reference}/{work}", json=body, params=wait))
            assert job["status"] == "succeeded", job
            ok(api.delete(f"/jobs/{job['id']}"), 204)
        ok(api.delete(f"/datasets/{dataset_id}"), 204)
        if mark > 2:  # The one just replaced may still have a request on its way.
            ok(api.delete(f"/models/soaked@{mark - 2}"), 204)
        api.get(f"{server.url}/metrics").raise_for_status()

    def predict() -> None:
        turn = next(predictions) % 20
        if turn == 0:
            api.send_rows("soaked", batch, "text/csv", "text/csv").raise_for_status()
        elif turn == 1:
            ok(api.post("/models/soaked/predict", json={"rows": [ROW | {"a": "not a number"}]}), 422)
        else:
            api.predict("soaked", [ROW])

    with Server(folder) as server:
        api = server.api
        release()
        # A job process that has grown is replaced, so the one to measure is looked up each time.
        processes = {"server": lambda: psutil.Process(server.process.pid), "job process": server.job_process}
        job_pids = set()
        megabytes: dict[str, list[float]] = {name: [] for name in processes}
        descriptors: dict[str, list[float]] = {name: [] for name in processes}
        with (
            repeating(predict, pause=PREDICTION_PAUSE_SECONDS),
            repeating(release, pause=RELEASE_PAUSE_SECONDS),
        ):
            for _ in range(seconds):
                time.sleep(1)
                job_pids.update(process.pid for process in server.job_processes())
                for name, find in processes.items():
                    with suppress(psutil.NoSuchProcess):
                        # Without mapped files, whose pages come and go with the machine's other work.
                        memory = (process := find()).memory_info()
                        megabytes[name].append((memory.rss - memory.shared) / 1e6)
                        descriptors[name].append(process.num_fds())

    figures: dict[str, object] = {"predictions": next(predictions), "versions": next(marks) - 1}
    # One is enough for this work. Replacing it would hide a leak.
    faults = [f"{len(job_pids)} job processes were used"] if len(job_pids) > 1 else []
    for name in processes:
        few, many = levels(descriptors[name])
        figures[f"memory of the {name}"] = "{:.1f} MB early, {:.1f} MB late".format(*levels(megabytes[name]))
        figures[f"open files of the {name}"] = f"{few:.0f} early, {many:.0f} late"
        if not is_flat(megabytes[name]):
            faults.append(
                f"the {name} grew: {[round(size) for size in megabytes[name][:: seconds // 20]]} MB"
            )
        if many > few + 10:  # A pool may open a few more connections.
            faults.append(f"the {name} leaks open files")
    return Outcome(figures, faults)
