"""What runs in the trial's other processes, so that the timed predictions share a GIL with nothing."""

import json
import os
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random
from typing import NamedTuple

from faults.overload.callers import Caller
from faults.overload.scene import Scene
from harness.server import client_of

PREDICTION_SECONDS = 0.005  # from one to the next
PAUSE_SECONDS = 2  # of a caller, on average
LOW_PRIORITY = 19  # As the jobs have. Any lower, and the long job would keep the callers from calling.


class Calls(NamedTuple):
    seconds: list[float]
    faults: list[str]
    own_seconds: list[float]  # of predictions, without the wait behind a late one


def keep_calling(scene: Scene, callers: list[Caller], until: float, seed: int, yields: bool) -> list[Calls]:
    """Each caller calls at least once, and ends the call that it is in when the time is up."""
    if yields:
        os.nice(LOW_PRIORITY)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def repeat(caller: Caller) -> Calls:
        random, calls = Random(f"{seed} {caller.__name__}"), Calls([], [], [])
        while not calls.seconds or time.monotonic() < until:
            started = time.monotonic()
            try:
                caller(scene, api, random)
            except Exception as error:
                calls.faults.append(f"{type(error).__name__}: {error}"[:400])
            calls.seconds.append(time.monotonic() - started)
            time.sleep(max(0, min(random.uniform(0, 2 * PAUSE_SECONDS), until - time.monotonic())))
        return calls

    with client_of(scene.port) as api, ThreadPoolExecutor(len(callers)) as pool:
        return list(pool.map(repeat, callers))


def keep_predicting(scene: Scene, until: float) -> Calls:
    """A late reply holds up the requests after it, and that wait counts as theirs."""
    body, expected, calls = (
        scene.file("row.json").read_bytes(),
        scene.expected["numbers"][:1],
        Calls([], [], []),
    )
    due = time.monotonic()
    with closing(scene.connection()) as connection:
        while (due := due + PREDICTION_SECONDS) < until:
            early = due - time.monotonic()
            time.sleep(max(0, early))
            started = time.monotonic()
            connection.request("POST", "/api/v1/models/numbers/predict", body)
            content = connection.getresponse().read()
            calls.own_seconds.append(time.monotonic() - started)
            calls.seconds.append(calls.own_seconds[-1] - min(0, early))
            if json.loads(content).get("predictions") != expected:
                calls.faults.append(content.decode())
    return calls
