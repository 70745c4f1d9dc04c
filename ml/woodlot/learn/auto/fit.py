"""Try a few presets of booster on held-out rows, grow each again on all the rows, and blend them."""

import math
from typing import Any

import numpy as np

from woodlot.learn.auto.blend import choose_shares
from woodlot.learn.auto.candidate import Candidate
from woodlot.learn.auto.presets import MANY_ROWS, Preset, choose_presets
from woodlot.learn.auto.trainer import Trainer
from woodlot.learn.boost.booster import Booster, Snapshot
from woodlot.learn.context import Context
from woodlot.learn.dataset import Dataset
from woodlot.learn.fit import Fit, HeldOut
from woodlot.learn.folds import Fold, forward_folds, holdout, k_fold
from woodlot.learn.params import BoostingParams
from woodlot.learn.stopping import Scorer
from woodlot.predict.links import to_predictions

N_FOLDS = 5
ENOUGH_HELD_OUT = 8000  # rows; only as many folds are run as it takes to reach them
MAX_HELD_OUT = 50_000
MORE_ROUNDS = 0.15  # for all the rows, beyond the best number for a fold's
REFIT_STAGES = 10
REPORTED = ("grow_policy", "max_depth", "max_leaf_nodes", "min_samples_leaf", "max_features", "learning_rate")


def fit_auto_ensemble(data: Dataset, given: BoostingParams, context: Context) -> Fit:
    params, seconds = given.resolved(), context.budget.seconds
    trainer, folds = Trainer(data, params, context), _choose_folds(data, params.random_state)
    loss, presets = trainer.loss, choose_presets(data, given, trainer.loss)
    if not folds:
        booster = trainer.booster(trainer.problem(None), presets[0], None)
        booster.advance(1)
        members = [booster.snapshot()]
        return Fit(trainer.model(members, [1.0]), _chosen(presets[:1], members, [1.0]) | {"loss": loss.name})

    scorer = Scorer(loss, data.target, data.scoring_weight(params), folds, context.peers)
    problems = [(trainer.problem(fold), fold) for fold in folds]
    candidates = [
        Candidate(preset, [trainer.booster(own, preset, fold) for own, fold in problems], scorer)
        for preset in presets
    ]
    # With many rows, the few that were held out are not worth starting again for: the fold's booster goes on.
    continues = len(data) >= MANY_ROWS and data.time is None
    search_share = 0.85 if continues else len(folds) / (len(folds) + 1.3)
    _run_candidates(candidates, trainer, context.stage(0, search_share).at_most(seconds * search_share))
    all_shares, scores = choose_shares(candidates, scorer)
    order = [index for index in np.argsort(-all_shares, kind="stable") if all_shares[index]]
    candidates, shares = [candidates[index] for index in order], all_shares[order].tolist()
    for candidate in candidates:
        candidate.boosters.clear()

    problem = problems[0][0] if continues else trainer.problem(None)
    boosters = [
        trainer.booster(problem, one.preset, None, one.best_booster if continues else None)
        for one in candidates
    ]
    members = _refit(candidates, boosters, trainer, context.stage(search_share, 1))
    held_out = [
        HeldOut(fold.test, to_predictions(own, loss.link, data.task.classes))
        for fold, own in zip(folds, scores, strict=True)
    ]
    curve = candidates[0].stopper.loss_curve()
    chosen = _chosen([candidate.preset for candidate in candidates], members, shares) | {"loss": loss.name}
    return Fit(trainer.model(members, shares), chosen, held_out, loss_curve=curve)


def _choose_folds(data: Dataset, seed: int) -> list[Fold]:
    if data.time is not None:
        return forward_folds(data)
    if len(data) >= MANY_ROWS:
        return holdout(data, min(0.1, MAX_HELD_OUT / len(data)), seed)
    return k_fold(data, N_FOLDS, seed)[-math.ceil(N_FOLDS * ENOUGH_HELD_OUT / len(data)) :]


def _run_candidates(candidates: list[Candidate], trainer: Trainer, context: Context) -> None:
    running, n_rounds, progress = candidates, 0, 0.0
    while running:
        n_rounds += next(
            step for below, step in ((6, 1), (10, 2), (30, 5), (300, 10), (math.inf, 25)) if n_rounds < below
        )
        trainer.advance(
            [(each, min(n_rounds, one.preset.max_rounds)) for one in running for each in one.boosters]
        )
        for candidate in running:
            candidate.update()
        # The end is not known, so progress approaches it.
        progress = max(progress, n_rounds / min(n_rounds + 300, candidates[0].preset.max_rounds + 25))
        context.report(progress, (n_rounds, min(each.stopper.curve[each.n_rounds] for each in candidates)))
        has_time = not context.budget.is_spent
        running = [one for one in running if one.n_rounds < one.last_round and has_time]


def _refit(
    candidates: list[Candidate], boosters: list[Booster], trainer: Trainer, context: Context
) -> list[Snapshot]:
    firsts = [booster.n_rounds for booster in boosters]
    lasts = [
        min(math.ceil(one.stopper.best_rounds * (1 + MORE_ROUNDS)), max(one.preset.max_rounds, first + 25))
        for one, first in zip(candidates, firsts, strict=True)
    ]
    for stage in range(1, REFIT_STAGES + 1):
        goals = [
            first + math.ceil((last - first) * stage / REFIT_STAGES)
            for first, last in zip(firsts, lasts, strict=True)
        ]
        trainer.advance(list(zip(boosters, goals, strict=True)))
        context.report(stage / REFIT_STAGES)
        if context.budget.is_spent:
            break
    return [booster.snapshot() for booster in boosters]


def _chosen(presets: list[Preset], members: list[Snapshot], shares: list[float]) -> dict[str, Any]:
    """The parameters of the member with the largest share, and under "members" how they all differ."""
    described = [
        {"share": round(share, 6), "n_estimators": member.n_rounds}
        | preset.params.model_dump(include={*REPORTED, "l2_regularization"})
        for preset, member, share in zip(presets, members, shares, strict=True)
    ]
    first = presets[0].params.model_dump(include=set(BoostingParams.model_fields))
    return first | {"n_estimators": sum(member.n_rounds for member in members), "members": described}
