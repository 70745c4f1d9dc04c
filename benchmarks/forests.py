"""Time forests and bagging beside oneDAL, and one tree beside scikit-learn, from submit to `succeeded`."""

from collections.abc import Iterator
from importlib.util import find_spec

import numpy as np

from benchmarks import entrants, tables
from benchmarks.entrants import Train
from benchmarks.race import print_header, print_summary, race
from benchmarks.tables import Problem
from harness.server import Api

N_ALPHAS = 10  # that scikit-learn tries, growing every fold again for each; Woodlot tries them all


def main() -> None:
    print_header()
    with entrants.serving() as server:
        if find_spec("sklearnex"):  # oneDAL runs only on x86 Linux
            print_summary([measure_forest(server.api, *shape) for shape in _shapes()])
            print_header()
        problem = tables.mixed(100_000)
        _measure(
            server.api,
            "Exact tree",
            problem,
            "tree",
            {"ccp_alpha": 0},
            "scikit-learn",
            entrants.tree(problem),
        )
        problem = tables.smooth(5000)
        _measure(server.api, "Pruned by 10 folds", problem, "tree", {}, "scikit-learn", _pruned(problem))


def _shapes() -> Iterator[tuple[Problem, str]]:
    for problem in (
        tables.smooth(100_000),
        tables.mixed(30_000),
        tables.mixed(300_000),
        tables.many_classes(20_000),
        tables.smooth(10_000, 1000),
    ):
        yield problem, "random_forest"
    yield tables.smooth(20_000), "bagging"


def measure_forest(api: Api, problem: Problem, algorithm: str) -> float:
    work, max_features = ("Bagging", None) if algorithm == "bagging" else ("Forest", "auto")
    return _measure(api, work, problem, algorithm, {}, "oneDAL", entrants.onedal(problem, max_features))


def _measure(
    api: Api, work: str, problem: Problem, algorithm: str, params: dict[str, float], name: str, peer: Train
) -> float:
    ours = entrants.woodlot(api, problem, algorithm, params)
    return race(
        f"{work}, {problem.name}", ours, {name: peer}, problem.loss(ours()()) / problem.loss(peer()())
    )


def _pruned(problem: Problem) -> Train:
    from sklearn.model_selection import GridSearchCV
    from sklearn.tree import DecisionTreeClassifier

    def train() -> entrants.Predict:
        tree = DecisionTreeClassifier(random_state=0)
        alphas = tree.cost_complexity_pruning_path(problem.train.x, problem.train.y).ccp_alphas
        grid = {"ccp_alpha": np.geomspace(np.median(alphas), alphas[-2], N_ALPHAS)}
        search = GridSearchCV(tree, grid, scoring="neg_brier_score", cv=10, n_jobs=entrants.N_THREADS)
        return entrants.peer(search, problem)()

    return train
