"""Time forests and boosting on real tables, by the library and through the API, beside the fastest peer.

`python -m benchmarks.real --help` lists the options for running a part of it.
"""

import statistics
import time
import warnings
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import entrants, r_tables, tables
from benchmarks.boosting import HEAT_SHARE, LOSS_MARGIN, peer_settings
from benchmarks.entrants import Train
from benchmarks.race import REPEATS, print_header, timed
from benchmarks.tables import Problem
from harness.server import Api

N_TREES = {"random_forest": 100, "boosting": 300}
N_LEAVES = 31
INTERFACES = ("library", "API")
REFERENCE = "LightGBM by rows"


class Options(NamedTuple):
    only: Sequence[str] = ()  # names of tables
    held_back: bool = True
    algorithms: Sequence[str] = tuple(N_TREES)
    interfaces: Sequence[str] = INTERFACES
    threads: int = entrants.N_THREADS
    trees: int | None = None
    repeats: int = REPEATS
    clock: Callable[[], float] = time.perf_counter


class Result(NamedTuple):
    speed_ups: list[float]  # by interface
    loss_ratio: float


class Peer(NamedTuple):
    name: str
    train: Train
    seconds: float
    reference_loss: float  # oneDAL's, or plain LightGBM's


def main(folder: Path | None = None, options: Options | None = None) -> None:
    options = options or Options()
    entrants.N_THREADS = options.threads
    warnings.simplefilter("ignore")  # about the tables' columns
    names = options.only or [
        *(tables.names(folder) if folder else ()),
        *r_tables.OPEN,
        *(r_tables.HELD_BACK if options.held_back else ()),
    ]
    is_in_r = r_tables.OPEN | r_tables.HELD_BACK
    problems = [
        tables.published(folder, name) if folder and name not in is_in_r else r_tables.read(name)
        for name in names
    ]
    with (
        entrants.serving(threads=options.threads) if "API" in options.interfaces else nullcontext() as server
    ):
        for algorithm in options.algorithms:
            if algorithm == "boosting" or find_spec("sklearnex"):  # oneDAL runs only on x86 Linux
                _compare(server and server.api, problems, algorithm, options)


def _compare(api: Api | None, problems: list[Problem], algorithm: str, options: Options) -> None:
    print(f"### {algorithm}\n")
    times = (cell for interface in options.interfaces for cell in (f"By the {interface}", "Speed-up"))
    print_header(("Table", "Shape", "Fastest peer", "Its time", *times, "Loss", "Reference's loss"))
    _measure(api, tables.mixed(300), algorithm, options._replace(trees=HEAT_SHARE, repeats=1))  # a warm-up
    results = {}
    for problem in problems:
        results[problem.name], cells = _measure(api, problem, algorithm, options)
        print("|", " | ".join(cells), "|", flush=True)
    _summarise("All tables", results, options)
    if held_back := {name: result for name, result in results.items() if name in r_tables.HELD_BACK}:
        _summarise("Held back from tuning", held_back, options)


def _measure(api: Api | None, problem: Problem, algorithm: str, options: Options) -> tuple[Result, list[str]]:
    """The best of each side's runs, which take turns."""
    params: dict[str, Any] = {"n_estimators": options.trees or N_TREES[algorithm]}
    if algorithm == "boosting":
        peer = _fastest_booster(problem, params["n_estimators"], options)
        params["max_leaf_nodes"] = N_LEAVES
    else:
        params["max_features"] = max(1, problem.train.x.shape[1] // 3)
        train = entrants.onedal(problem, **params)
        peer = Peer("oneDAL", train, *_run(problem, train, options))
    ours = [
        entrants.woodlot(api, problem, algorithm, params)
        if api and interface == "API"
        else entrants.library(problem, algorithm, params)
        for interface in options.interfaces
    ]
    seconds, loss = _run(problem, ours[0], options)
    best = [peer.seconds, seconds, *(timed(train, options.clock)[0] for train in ours[1:])]
    for _ in range(options.repeats - 1):
        again = [timed(train, options.clock)[0] for train in (peer.train, *ours)]
        best = list(map(min, best, again))
    theirs, *own = best
    cells = [problem.name, "{:,} × {:,}".format(*problem.train.x.shape), peer.name, f"{theirs:.3g} s"]
    cells += [cell for each in own for cell in (f"{each:.3g} s", f"{theirs / each:.2f}×")]
    cells += [f"{loss:.4g}", f"{peer.reference_loss:.4g}"]
    return Result([theirs / each for each in own], loss / peer.reference_loss), cells


def _run(problem: Problem, train: Train, options: Options) -> tuple[float, float]:
    """The seconds that it takes, and its test loss."""
    seconds, predict = timed(train, options.clock)
    return seconds, problem.loss(predict())


def _fastest_booster(problem: Problem, n_rounds: int, options: Options) -> Peer:
    """Short runs rank the peers. The first that is as good as the reference races it in full."""
    heats, peers = (peer_settings(problem, n, N_LEAVES) for n in (max(1, n_rounds // HEAT_SHARE), n_rounds))
    reference = Peer(REFERENCE, peers[REFERENCE], *_run(problem, peers[REFERENCE], options))
    for name in sorted(heats, key=lambda name: timed(heats[name], options.clock)[0]):
        if name == REFERENCE:
            continue
        seconds, loss = _run(problem, peers[name], options)
        if seconds >= reference.seconds:
            break
        if loss <= LOSS_MARGIN * reference.reference_loss:
            return Peer(name, peers[name], seconds, reference.reference_loss)
    return reference


def _summarise(title: str, results: dict[str, Result], options: Options) -> None:
    print(f"\n{title}:\n")
    for index, interface in enumerate(options.interfaces):
        speed_ups = {name: result.speed_ups[index] for name, result in results.items()}
        mean, worst = statistics.geometric_mean(speed_ups.values()), min(speed_ups, key=speed_ups.__getitem__)
        print(f"- By the {interface}: geometric mean {mean:.2f}×, least {speed_ups[worst]:.2f}× ({worst}).")
    losses = {name: result.loss_ratio for name, result in results.items()}
    mean, worst = statistics.geometric_mean(losses.values()), max(losses, key=losses.__getitem__)
    print(f"- Loss ÷ reference: geometric mean {mean:.3f}, most {losses[worst]:.3f} ({worst}).\n")


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks.real")
    parser.add_argument("--tables", type=Path, help="a folder of tables with a manifest.json")
    parser.add_argument("--only", nargs="+", default=(), metavar="TABLE", help="the names of some tables")
    parser.add_argument("--held-back", action="store_true", help="add the tables that are not for tuning")
    parser.add_argument("--algorithms", nargs="+", choices=N_TREES, default=tuple(N_TREES))
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--threads", type=int, default=entrants.N_THREADS)
    parser.add_argument("--trees", type=int, help="trees or rounds; by default 100 and 300")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    parser.add_argument(
        "--cpu-time",
        dest="clock",
        action="store_const",
        const=time.process_time,
        default=time.perf_counter,
        help="count this process's CPU time, for a busy machine; only with --interfaces library",
    )
    arguments = vars(parser.parse_args())
    if arguments["clock"] is time.process_time and "API" in arguments["interfaces"]:
        parser.error("--cpu-time does not count the server's time. Add --interfaces library.")
    main(arguments.pop("tables"), Options(**arguments))
