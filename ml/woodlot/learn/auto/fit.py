"""Try a few styles of booster on held-out rows, grow each again on all the rows, and blend them."""

import math
from typing import Any

import numpy as np

from woodlot.learn.auto.blend import choose_shares
from woodlot.learn.auto.styles import MANY_ROWS, Style, choose_styles
from woodlot.learn.auto.trial import Judge, Trial
from woodlot.learn.auto.workshop import Workshop
from woodlot.learn.boost.booster import Booster, Snapshot
from woodlot.learn.examples import Context, Examples, Fit, HeldOut
from woodlot.learn.folds import Fold, holdout, k_fold
from woodlot.learn.params import BoostingParams
from woodlot.predict.links import to_predictions

N_FOLDS = 5
ENOUGH_HELD_OUT = 8000  # rows; only as many folds are run as it takes to reach them
MAX_HELD_OUT = 50_000
MORE_ROUNDS = 0.15  # for all the rows, beyond the best number for a fold's
REFIT_STAGES = 10
REPORTED = ("grow_policy", "max_depth", "max_leaf_nodes", "min_samples_leaf", "max_features", "learning_rate")


def fit_recipe(examples: Examples, params: BoostingParams, context: Context) -> Fit:
    started, limit = examples.peers.now(), params.time_limit or math.inf
    workshop, folds = (
        Workshop(examples, params, context.n_threads),
        _choose_folds(examples, params.random_state),
    )
    loss, styles = workshop.loss, choose_styles(examples, params, workshop.loss)
    if not folds:
        booster = workshop.booster(workshop.pose(None), styles[0], None)
        booster.advance(1)
        members = [booster.snapshot()]
        return Fit(workshop.model(members, [1.0]), _chosen(styles[:1], members, [1.0]) | {"loss": loss.name})

    judge = Judge(loss, examples.target, examples.fitting_weight(params), folds, examples.peers)
    posed = [(workshop.pose(fold), fold) for fold in folds]
    trials = [
        Trial(style, [workshop.booster(own, style, fold) for own, fold in posed], judge) for style in styles
    ]
    # With many rows, the few that were held out are not worth starting again for: the fold's booster goes on.
    goes_on = len(examples) >= MANY_ROWS and examples.time is None
    trial_share = 0.85 if goes_on else len(folds) / (len(folds) + 1.3)
    _run_trials(trials, workshop, context.stage(0, trial_share), started + limit * trial_share)
    all_shares, scores = choose_shares(trials, judge)
    order = [index for index in np.argsort(-all_shares, kind="stable") if all_shares[index]]
    trials, shares = [trials[index] for index in order], all_shares[order].tolist()
    for trial in trials:
        trial.boosters.clear()

    problem = posed[0][0] if goes_on else workshop.pose(None)
    boosters = [workshop.booster(problem, t.style, None, t.best_booster if goes_on else None) for t in trials]
    members = _refit(trials, boosters, workshop, context.stage(trial_share, 1), started + limit)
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
        has_time = workshop.peers.now() < deadline
        running = [t for t in running if t.n_rounds < t.last_round and has_time]


def _refit(
    trials: list[Trial], boosters: list[Booster], workshop: Workshop, context: Context, deadline: float
) -> list[Snapshot]:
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
        if workshop.peers.now() >= deadline:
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
