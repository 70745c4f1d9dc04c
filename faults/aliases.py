"""An alias moves while two hosts predict with it: every reply must be whole and from the version it names."""

import time
from functools import partial
from pathlib import Path
from random import Random

from faults.clients import repeating
from faults.outcome import Outcome
from faults.tables import ROW, TRAINING, marked_table
from harness.server import Api, Server, eventually, ok
from harness.stores import from_another_host

VERSIONS = (1, 2, 3, 4, 5)
CALLERS_PER_HOST = 3


def run(folder: Path, n_moves: int, seed: int) -> Outcome:
    random, faults, statuses, delays = Random(seed), [], [], []

    def predict(api: Api) -> int | None:
        reply = api.post("/models/moved@live/predict", json={"rows": [ROW]})
        statuses.append(reply.status_code)
        body = reply.json()
        if reply.status_code != 200 or round(body["predictions"][0]) != body["version"]:
            faults.append(f"a prediction gave {reply.status_code} {reply.text}")
        return body.get("version")

    def move(version: int) -> None:
        ok(near.api.put("/models/moved/aliases/live", json={"version": version}))

    with (
        Server(folder) as near,
        Server(folder, "--no-worker", **from_another_host(folder, folder / "far")) as far,
    ):
        for version in VERSIONS:
            near.api.train(near.api.upload(marked_table(version, seed).write_csv()), name="moved", **TRAINING)
        move(version)
        with repeating(*[partial(predict, host.api) for host in (near, far)] * CALLERS_PER_HOST):
            for _ in range(n_moves):
                time.sleep(random.uniform(0, 0.1))
                version = random.choice([other for other in VERSIONS if other != version])
                move(version)
                moved_at = time.monotonic()
                if predict(near.api) != version:
                    faults.append(f"the host that moved the alias to {version} answered from another version")
                eventually(lambda version=version: predict(far.api) == version)
                delays.append(time.monotonic() - moved_at)
    figures = {
        "moves": n_moves,
        "replies": f"{len(statuses)}, of which {len(statuses) - statuses.count(200)} failed",
        "longest until the other host followed": f"{max(delays):.2f} s",
    }
    return Outcome(figures, faults)
