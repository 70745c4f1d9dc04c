"""Compare default forests and bagging with scikit-learn's defaults on every table of a folder."""

from pathlib import Path
from statistics import geometric_mean

from sklearn import ensemble

from benchmarks import entrants, tables
from benchmarks.race import print_header
from benchmarks.tables import Problem
from harness.server import Api

MAX_CELLS_BAGGED = 1_000_000  # scikit-learn takes many minutes to bag more


def main(folder: Path) -> None:
    print_header(("Table", "Forest's loss ÷ scikit-learn's", "Bagging's"))
    forests, baggings = [], []
    with entrants.serving() as server:
        for name in tables.names(folder):
            problem, cell = tables.published(folder, name), ""
            # scikit-learn's default forest tries every feature for regression.
            forests.append(
                _ratio(server.api, problem, "random_forest", None if problem.is_regression else "sqrt")
            )
            if problem.train.x.size <= MAX_CELLS_BAGGED:
                baggings.append(_ratio(server.api, problem, "bagging", None))
                cell = f"{baggings[-1]:.3f}"
            print(f"| {name} | {forests[-1]:.3f} | {cell} |", flush=True)
    print(f"| Geometric mean | {geometric_mean(forests):.3f} | {geometric_mean(baggings):.3f} |")


def _ratio(api: Api, problem: Problem, algorithm: str, max_features: str | None) -> float:
    ours, theirs = (
        entrants.woodlot(api, problem, algorithm, {}),
        entrants.forest(ensemble, problem, max_features),
    )
    return problem.loss(ours()()) / problem.loss(theirs()())
