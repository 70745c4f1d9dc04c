"""Try a few presets of booster on held-out rows, grow each again on all the rows, and blend them."""

import math
from typing import Any

import numpy as np

from woodlot.learn.auto.blend import choose_shares
from woodlot.learn.auto.candidate import Candidate, Scorer
from woodlot.learn.auto.presets import MANY_ROWS, Preset, choose_presets
from woodlot.learn.auto.trainer import Trainer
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


def fit_auto_ensemble(examples: Examples, given: BoostingParams, context: Context) -> Fit:
    params = given.resolved()
    started, limit = examples.peers.now(), params.time_limit or math.inf
    trainer, folds = (
        Trainer(examples, params, context.n_threads),
        _choose_folds(examples, params.random_state),
    )
    loss, presets = trainer.loss, choose_presets(examples, given, trainer.loss)
    if not folds:
        booster = trainer.booster(trainer.problem(None), presets[0], None)
        booster.advance(1)
        members = [booster.snapshot()]
        return Fit(trainer.model(members, [1.0]), _chosen(presets[:1], members, [1.0]) | {"loss": loss.name})

    scorer = Scorer(loss, examples.target, examples.fitting_weight(params), folds, examples.peers)
    problems = [(trainer.problem(fold), fold) for fold in folds]
    candidates = [
        Candidate(preset, [trainer.booster(own, preset, fold) for own, fold in problems], scorer)
        for preset in presets
    ]
    # With many rows, the few that were held out are not worth starting again for: the fold's booster goes on.
    continues = len(examples) >= MANY_ROWS and examples.time is None
    search_share = 0.85 if continues else len(folds) / (len(folds) + 1.3)
    _run_candidates(candidates, trainer, context.stage(0, search_share), started + limit * search_share)
    all_shares, scores = choose_shares(candidates, scorer)
    order = [index for index in np.argsort(-all_shares, kind="stable") if all_shares[index]]
    candidates, shares = [candidates[index] for index in order], all_shares[order].tolist()
    for candidate in candidates:
        candidate.boosters.clear()

    problem = problems[0][0] if continues else trainer.problem(None)
    boosters = [
        trainer.booster(problem, t.preset, None, t.best_booster if continues else None) for t in candidates
    ]
    members = _refit(candidates, boosters, trainer, context.stage(search_share, 1), started + limit)
    held_out = [
        HeldOut(fold.test, to_predictions(own, loss.link, examples.classes))
        for fold, own in zip(folds, scores, strict=True)
    ]
    curve = np.array(
        [candidates[0].curve.get(index + 1, np.nan) for index in range(max(candidates[0].curve))]
    )
    chosen = _chosen([candidate.preset for candidate in candidates], members, shares) | {"loss": loss.name}
    return Fit(trainer.model(members, shares), chosen, held_out, loss_curve=curve)


def _choose_folds(examples: Examples, seed: int) -> list[Fold]:
    if len(examples) >= MANY_ROWS:
        return holdout(examples, min(0.1, MAX_HELD_OUT / len(examples)), seed)
    return k_fold(examples, N_FOLDS, seed)[-math.ceil(N_FOLDS * ENOUGH_HELD_OUT / len(examples)) :]


def _run_candidates(candidates: list[Candidate], trainer: Trainer, context: Context, deadline: float) -> None:
    running, n_rounds, progress = candidates, 0, 0.0
    while running:
        n_rounds += next(
            step for below, step in ((6, 1), (10, 2), (30, 5), (300, 10), (math.inf, 25)) if n_rounds < below
        )
        trainer.advance([(each, min(n_rounds, t.preset.max_rounds)) for t in running for each in t.boosters])
        for candidate in running:
            candidate.update()
        # The end is not known, so progress approaches it.
        progress = max(progress, n_rounds / min(n_rounds + 300, candidates[0].preset.max_rounds + 25))
        context.report(
            progress, (n_rounds, min(candidate.curve[candidate.n_rounds] for candidate in candidates))
        )
        has_time = trainer.peers.now() < deadline
        running = [t for t in running if t.n_rounds < t.last_round and has_time]


def _refit(
    candidates: list[Candidate], boosters: list[Booster], trainer: Trainer, context: Context, deadline: float
) -> list[Snapshot]:
    firsts = [booster.n_rounds for booster in boosters]
    lasts = [
        min(math.ceil(t.best_rounds * (1 + MORE_ROUNDS)), max(t.preset.max_rounds, first + 25))
        for t, first in zip(candidates, firsts, strict=True)
    ]
    for stage in range(1, REFIT_STAGES + 1):
        goals = [
            first + math.ceil((last - first) * stage / REFIT_STAGES)
            for first, last in zip(firsts, lasts, strict=True)
        ]
        trainer.advance(list(zip(boosters, goals, strict=True)))
        context.report(stage / REFIT_STAGES)
        if trainer.peers.now() >= deadline:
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
