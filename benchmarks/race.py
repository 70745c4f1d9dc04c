"""Time Woodlot and its peers in turn, and print a row of the results."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

REPEATS = 3
COLUMNS = "Work", "Woodlot", "Fastest peer", "Its time", "Speed-up", "Loss ÷ reference"


def print_header(columns: tuple[str, ...] = COLUMNS) -> None:
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")


def race(
    work: str, ours: Callable[[], Any], peers: Mapping[str, Callable[[], Any]], loss_ratio: float
) -> float:
    """The best of each side's runs. After the first round, only the fastest peer goes on."""
    own = timed(ours)[0]
    theirs, name = min((timed(run)[0], name) for name, run in peers.items())
    for _ in range(REPEATS - 1):
        own, theirs = min(own, timed(ours)[0]), min(theirs, timed(peers[name])[0])
    print(
        f"| {work} | {own:.3g} s | {name} | {theirs:.3g} s | {theirs / own:.1f}× | {loss_ratio:.3f} |",
        flush=True,
    )
    return theirs / own


def print_summary(speed_ups: list[float]) -> None:
    print(f"\nGeometric mean {statistics.geometric_mean(speed_ups):.1f}×, least {min(speed_ups):.1f}×.\n")


def seconds_per_call(call: Callable[[Any], Any], inputs: Sequence[Any]) -> float:
    """The best of a few passes. The inputs differ, or the CPU would learn their paths by heart."""
    passes: list[float] = []
    while len(passes) < 2 or (sum(passes) < 0.05 and len(passes) < 50):
        start = time.perf_counter()
        for each in inputs:
            call(each)
        passes.append(time.perf_counter() - start)
    return min(passes) / len(inputs)


def timed(run: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> tuple[float, Any]:
    time.sleep(0.1)  # the threads of whoever ran before spin for a while
    start = clock()
    result = run()
    return clock() - start, result
