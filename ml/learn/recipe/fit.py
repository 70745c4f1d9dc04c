"""Try a few styles of booster on held-out rows, grow each again on all the rows, and blend them."""

import math
import time
from typing import Any

import numpy as np

from ml.compute.jit import Array
from ml.compute.threads import in_order
from ml.learn.boost.booster import Booster, Snapshot, pose
from ml.learn.boost.losses import loss_for
from ml.learn.examples import Context, Examples, Fit, HeldOut
from ml.learn.folds import Fold, holdout, k_fold
from ml.learn.params import BoostingParams
from ml.learn.recipe.blend import choose_shares
from ml.learn.recipe.styles import MANY_ROWS, Style, choose_styles
from ml.learn.recipe.trial import Judge, Trial
from ml.model.model import Model
from ml.model.trees import join
from ml.predict.links import to_predictions

N_FOLDS = 5
ENOUGH_HELD_OUT = 8000  # rows; only as many folds are run as it takes to reach them
MAX_HELD_OUT = 50_000
MORE_ROUNDS = 0.15  # for all the rows, beyond the best number for a fold's
MAX_ROWS_BOOSTER_PER_THREAD = 40_000  # beyond it, the threads share each tree
REFIT_STAGES = 10
REPORTED = ("grow_policy", "max_depth", "max_leaf_nodes", "min_samples_leaf", "max_features", "learning_rate")


def fit_recipe(examples: Examples, params: BoostingParams, context: Context) -> Fit:
    started, limit = time.monotonic(), params.time_limit or math.inf
    loss, folds = loss_for(params, len(examples.classes or ())), _choose_folds(examples, params.random_state)
    styles, workshop = choose_styles(examples, params, loss), Workshop(examples, params, context.n_threads)
    if not folds:
        booster = workshop.booster(styles[0], None)
        booster.advance(1)
        return Fit(
            workshop.model([booster.snapshot()], [1.0]), _chosen(styles[:1], [booster.snapshot()], [1.0])
        )

    judge = Judge(loss, examples.target, examples.fitting_weight(params), folds)
    trials = [Trial(style, [workshop.booster(style, fold) for fold in folds], judge) for style in styles]
    # With many rows, the few that were held out are not worth starting again for: the fold's booster goes on.
    goes_on = len(examples) >= MANY_ROWS and examples.time is None
    trial_share = 0.85 if goes_on else len(folds) / (len(folds) + 1.3)
    _run_trials(trials, workshop, context.stage(0, trial_share), started + limit * trial_share)
    all_shares, scores = choose_shares(trials, judge)
    order = [index for index in np.argsort(-all_shares, kind="stable") if all_shares[index]]
    trials, shares = [trials[index] for index in order], all_shares[order].tolist()
    for trial in trials:
        trial.boosters.clear()

    members = _refit(trials, workshop, goes_on, context.stage(trial_share, 1), started + limit)
    held_out = [
        HeldOut(fold.test, to_predictions(own, loss.link, examples.classes))
        for fold, own in zip(folds, scores, strict=True)
    ]
    curve = np.array([trials[0].curve.get(index + 1, np.nan) for index in range(max(trials[0].curve))])
    chosen = _chosen([trial.style for trial in trials], members, shares) | {"loss": loss.name}
    return Fit(workshop.model(members, shares), chosen, held_out, loss_curve=curve)


def _choose_folds(examples: Examples, seed: int) -> list[Fold]:
    if len(examples) >= MANY_ROWS:
        return holdout(examples, min(0.1, MAX_HELD_OUT / len(examples)), seed)
    return k_fold(examples, N_FOLDS, seed)[-math.ceil(N_FOLDS * ENOUGH_HELD_OUT / len(examples)) :]


class Workshop:
    """Makes and advances the boosters. They share the table's bins, which know nothing of the target."""

    def __init__(self, examples: Examples, params: BoostingParams, n_threads: int) -> None:
        self._examples, self._n_made = examples, 0
        self._problem = pose(examples, examples.bin(params, n_threads), params, n_threads)
        self._at_once = n_threads if len(examples) <= MAX_ROWS_BOOSTER_PER_THREAD else 1
        self._n_threads = n_threads // self._at_once

    def booster(self, style: Style, fold: Fold | None, after: Snapshot | None = None) -> Booster:
        self._n_made += 1
        problem = self._problem._replace(params=style.params, limits=self._examples.limits(style.params))
        return Booster(problem, self._n_threads, fold.learn if fold else slice(None), [self._n_made], after)

    def advance(self, goals: list[tuple[Booster, int]]) -> None:
        """Bring each booster to its number of rounds."""
        for _ in in_order(lambda goal: goal[0].advance(goal[1] - goal[0].n_rounds), goals, self._at_once):
            pass

    def model(self, members: list[Snapshot], shares: list[float]) -> Model:
        pairs = list(zip(members, shares, strict=True))
        trees = [
            part._replace(value=part.value * share, gain=part.gain * share)
            for member, share in pairs
            for part in member.parts
        ]
        # As offsets, so that bases that agree give that very number.
        base: Array = members[0].base + sum(
            share * (member.base - members[0].base) for member, share in pairs
        )
        return Model(
            self._examples.schema, join(trees), base, self._problem.loss.link, False, self._examples.classes
        )


def _run_trials(trials: list[Trial], workshop: Workshop, context: Context, deadline: float) -> None:
    running, n_rounds, progress = trials, 0, 0.0
    while running:
        n_rounds += next(
            step for below, step in ((6, 1), (10, 2), (30, 5), (300, 10), (math.inf, 25)) if n_rounds < below
        )
        workshop.advance([(each, min(n_rounds, t.style.max_rounds)) for t in running for each in t.boosters])
        for trial in running:
            trial.take_stock()
        # The end is not known, so progress approaches it.
        progress = max(progress, n_rounds / min(n_rounds + 300, trials[0].style.max_rounds + 25))
        context.report(progress, (n_rounds, min(trial.curve[trial.n_rounds] for trial in trials)))
        running = [t for t in running if t.n_rounds < t.last_round and time.monotonic() < deadline]


def _refit(
    trials: list[Trial], workshop: Workshop, goes_on: bool, context: Context, deadline: float
) -> list[Snapshot]:
    boosters = [workshop.booster(t.style, None, t.best_booster if goes_on else None) for t in trials]
    firsts = [booster.n_rounds for booster in boosters]
    lasts = [
        min(math.ceil(t.best_rounds * (1 + MORE_ROUNDS)), max(t.style.max_rounds, first + 25))
        for t, first in zip(trials, firsts, strict=True)
    ]
    for stage in range(1, REFIT_STAGES + 1):
        goals = [
            first + math.ceil((last - first) * stage / REFIT_STAGES)
            for first, last in zip(firsts, lasts, strict=True)
        ]
        workshop.advance(list(zip(boosters, goals, strict=True)))
        context.report(stage / REFIT_STAGES)
        if time.monotonic() >= deadline:
            break
    return [booster.snapshot() for booster in boosters]


def _chosen(styles: list[Style], members: list[Snapshot], shares: list[float]) -> dict[str, Any]:
    """The parameters of the member with the largest share, and under "members" how they all differ."""
    described = [
        {"share": round(share, 6), "n_estimators": member.n_rounds}
        | style.params.model_dump(include={*REPORTED, "l2_regularization"})
        for style, member, share in zip(styles, members, shares, strict=True)
    ]
    first = styles[0].params.model_dump(include=set(BoostingParams.model_fields))
    return first | {"n_estimators": sum(member.n_rounds for member in members), "members": described}
