"""Test loss on published tables beside scikit-learn's and LightGBM's, and whether it outlives `kill -9`."""

from pathlib import Path

import numpy as np
from sklearn import ensemble

from benchmarks import entrants, tables
from benchmarks.entrants import Train
from benchmarks.tables import Problem

TABLES = ("adult", "california_housing", "letter", "flights")
SETTINGS: dict[str, dict[str, float]] = {
    "tree": {"ccp_alpha": 0.0},
    "bagging": {"n_estimators": 100},
    "random_forest": {"n_estimators": 100},
    "boosting": {"n_estimators": 100, "max_leaf_nodes": 31},
}


def main(folder: Path) -> None:
    print("| Table | " + " | ".join(SETTINGS) + " |\n" + "|---" * (len(SETTINGS) + 1) + "|")
    answers = []
    with entrants.serving() as server:
        for name in TABLES:
            problem, cells = tables.published(folder, name), []
            dataset_id = entrants.upload(server.api, problem)
            for algorithm, params in SETTINGS.items():
                reference = entrants.submit(server.api, dataset_id, problem, algorithm, params)
                predictions = entrants.served_predictions(server.api, reference, problem)
                answers.append((reference, problem, predictions))
                loss = problem.loss(predictions)
                cells.append(f"{loss:.4g} ({loss / problem.loss(_peer(algorithm, problem)()()):.3f})")
            print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
        server.process.kill()
        server.process.wait()
        with server:
            n_same = sum(
                np.array_equal(entrants.served_predictions(server.api, reference, problem), predictions)
                for reference, problem, predictions in answers
            )
    print(f"\nAfter kill -9 and a restart, {n_same} of {len(answers)} models gave identical predictions.")


def _peer(algorithm: str, problem: Problem) -> Train:
    params = SETTINGS[algorithm]
    if algorithm == "tree":
        return entrants.tree(problem, **params)
    if algorithm == "boosting":
        return entrants.lightgbm(problem, **params)
    return entrants.forest(ensemble, problem, None if algorithm == "bagging" else "auto", **params)
