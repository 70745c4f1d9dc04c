"""`kill -9` in the midst of uploads and training: nothing acknowledged may be lost, and nothing doubled."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from random import Random

import psutil
from sqlalchemy import select

from faults import forks
from faults.caller import Caller
from faults.clients import repeating
from faults.deployment import Deployment
from faults.interruption import deferred_interruption
from faults.ledger import Ledger
from faults.leftovers import after_sweeping, surviving
from faults.outcome import Outcome
from harness.server import PATIENCE_SECONDS, eventually
from harness.stores import open_backend, stores
from woodlot_server.jobs.orm import JobRow

FIRST, SECOND = "job process", "second job process"
# Drawn without replacement, so that ten kills include each.
VICTIMS = (*["API"] * 4, *["helper"] * 2, *[FIRST] * 2, SECOND, "worker")
CHILDREN = {"helper": (forks.HELPER, -1), FIRST: (forks.JOB_PROCESS, 0), SECOND: (forks.JOB_PROCESS, 1)}
N_TRAINERS = 2
LONGEST_DELAY_SECONDS = 0.15
# Of the rounds in which no helper is killed, so that helpers also lose their server.
SHARE_WITH_HELPER = 0.25
KILLS_PER_LINE = 50


class Trial:
    def __init__(self, deployment: Deployment, seed: int) -> None:
        self.deployment, self.random, self.kills = deployment, Random(seed), Counter[str]()
        # A job passes only those of other models.
        self.caller, self.blocker = self.callers = [
            Caller(deployment.api, deployment.api_is_up, Ledger(name, seed)) for name in ("killed", "passed")
        ]
        self.blocker.excuses = self.caller.excuses

    def kill(self, victim: str) -> None:
        """It returns when all its jobs have ended, so the next kill meets a warm worker."""
        caller, delay = self.caller, self.random.uniform(0, LONGEST_DELAY_SECONDS)
        upload = partial(caller.upload, self.random.random() < SHARE_WITH_HELPER or victim == "helper")
        with ExitStack() as callers, self._blocked() if victim == SECOND else ExitStack():
            caller.job_accepted.clear()
            trainers = callers.enter_context(repeating(*[caller.train] * N_TRAINERS))
            assert caller.job_accepted.wait(PATIENCE_SECONDS)
            if victim == SECOND:
                eventually(lambda: len(forks.named(forks.JOB_PROCESS)) == 2 and self._n_running() == 2)
            uploader = callers.enter_context(repeating(upload))
            if victim == "helper":
                eventually(lambda: forks.named(forks.HELPER))
                caller.excuses.release()
            time.sleep(delay)
            if victim in ("API", "worker"):
                trainers.set()  # More calls during the restart would only cost time.
                uploader.set()
                self.deployment.kill(victim)
            else:
                eventually(partial(self._kill_child, victim))
            self.kills[victim] += 1
        caller.excuses.acquire(blocking=False)

    def _kill_child(self, victim: str) -> bool:
        """Whether there was one. The worker and the API replace their children by themselves."""
        with suppress(IndexError, psutil.NoSuchProcess):
            name, place = CHILDREN[victim]
            (process := forks.named(name)[place]).kill()
            process.wait(PATIENCE_SECONDS)
            return True
        return False

    @contextmanager
    def _blocked(self) -> Iterator[None]:
        """The first job process is frozen with a job, so that others pass it in a second."""
        self._kill_child(SECOND)  # One may linger.
        self.blocker.train()  # No job passes one that is still waiting for its process to start.
        (first := forks.named(forks.JOB_PROCESS)[0]).suspend()
        try:
            mark = self.blocker.submit()
            eventually(self._n_running)
            yield
        finally:
            first.resume()
        self.blocker.wait(mark)

    def _n_running(self) -> int:
        return len(self.deployment.api.pages("/jobs", status="running"))

    def figures(self) -> dict[str, object]:
        cut_off = Counter(key.split()[0] for caller in self.callers for key in caller.cut_off)
        n_datasets = sum(len(caller.ledger.datasets) for caller in self.callers)
        return {
            "kills": f"{self.kills.total()}: {dict(self.kills)}",
            "uploads": f"{n_datasets}, of which {cut_off['upload']} were cut off",
            "submissions": f"{self.n_jobs()}, of which {cut_off['submission']} were cut off",
        }

    def n_jobs(self) -> int:
        return sum(len(caller.ledger.jobs) for caller in self.callers)

    def strays(self) -> list[str]:
        return [fault for caller in self.callers for fault in caller.faults]


def run(folder: Path, n_kills: int, seed: int) -> Outcome:
    """An interruption ends the kills, and what was done until then is audited. A second one ends that too."""
    figures, faults = {}, []
    with Deployment(folder) as deployment:
        trial = Trial(deployment, seed)
        victims = (victim for _ in count() for victim in trial.random.sample(VICTIMS, len(VICTIMS)))
        try:
            trial.caller.train()
            started = time.monotonic()
            with deferred_interruption() as interrupted:
                for number, victim in enumerate(islice(victims, n_kills), 1):
                    trial.kill(victim)
                    figures["rate"] = f"{60 * number / (time.monotonic() - started):.0f} kills a minute"
                    if interrupted.is_set() and number < n_kills:
                        faults.append(
                            f"it was interrupted after {number} of {n_kills} kills, which were audited"
                        )
                        break
                    if not number % KILLS_PER_LINE:
                        print(
                            f"  {number} kills, {figures['rate']}, {len(trial.strays())} strays", flush=True
                        )
            _audit(folder, trial, figures, faults)
        except (KeyboardInterrupt, Exception) as error:
            faults.append(f"it stopped before the end of its audit: {error!r}")
    faults += surviving(lambda: forks.named(forks.JOB_PROCESS) + forks.named(forks.HELPER))
    return Outcome(trial.figures() | figures, trial.strays() + faults)


def _audit(folder: Path, trial: Trial, figures: dict[str, object], faults: list[str]) -> None:
    deployment = trial.deployment
    deployment.settings["orphan_seconds"] = 1  # Nothing is being stored any more.
    deployment.kill("worker")
    for caller in trial.callers:
        faults += caller.ledger.audit(deployment.api)
    with open_backend(**stores(folder)) as backend:
        faults += after_sweeping(backend)
        with backend.database.read() as session:
            attempts = session.scalars(select(JobRow.attempt)).all()
    if len(attempts) != trial.n_jobs():
        faults.append(f"{trial.n_jobs()} jobs were accepted, and {len(attempts)} exist")
    figures["jobs that had to be run again"] = sum(attempt > 1 for attempt in attempts)
