"""How a fit runs: on which threads and machines, for how long, and who hears of its progress."""

from dataclasses import dataclass, replace
from typing import Protocol

from woodlot.compute.peers import ALONE, Peers
from woodlot.learn.budget import UNLIMITED, Budget


class Progress(Protocol):
    def __call__(self, fraction: float, point: tuple[int, float] | None = None) -> None:
        """`point` is a round, and the held-out loss after it."""


def no_progress(fraction: float, point: tuple[int, float] | None = None) -> None:
    pass


@dataclass(frozen=True)
class Context:
    n_threads: int
    report: Progress = no_progress
    peers: Peers = ALONE  # the machines that fit together
    budget: Budget = UNLIMITED
    wants_estimate: bool = False  # predict rows that were not learnt from, in the cheapest way

    def stage(self, start: float, stop: float) -> "Context":
        """The same, for the part of the work between these two fractions."""
        return replace(
            self, report=lambda fraction, point=None: self.report(start + fraction * (stop - start), point)
        )

    def at_most(self, seconds: float) -> "Context":
        return replace(self, budget=self.budget.at_most(seconds))

    def alone(self) -> "Context":
        """The same, for work that one machine does by itself, and so by its own clock."""
        return replace(self, peers=ALONE, budget=UNLIMITED.limited(self.budget.seconds, ALONE))
