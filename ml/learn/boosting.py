"""Gradient boosting: a given number of rounds, or as many as held-back rows ask for."""

import numpy as np

from ml.compute.draws import random_below, random_fraction, stream_key
from ml.compute.jit import Array, kernel
from ml.compute.threads import over_ranges
from ml.grow.dense import lay_out_blocks
from ml.learn.examples import Context, Examples, Fit, HeldOut
from ml.learn.folds import Fold, cheap_folds
from ml.learn.losses import LINKS, MULTICLASS_LOG_LOSS, SQUARED_ERROR, best_constant, loss_for, mean_loss
from ml.learn.newton import Problem, Stepper
from ml.learn.params import MAX_TREES, BoostingParams
from ml.model.model import Model
from ml.model.trees import Trees, join
from ml.predict.links import softmax_columns, to_predictions

MAX_CHOSEN_ROUNDS = 2000
PATIENCE = 3.0  # in rounds × learning rate
MIN_IMPROVEMENT = 1e-5  # of the first round's loss
MAX_ROWS_TREE_PER_THREAD = 500_000  # beyond it, threads share a tree rather than each hold a copy of the rows


def fit_boosting(examples: Examples, params: BoostingParams, context: Context) -> Fit:
    n_rounds, stopping = params.n_estimators, None
    if n_rounds is None and "min_samples_leaf" not in params.model_fields_set:
        # The usual leaf would leave a small table no split at all.
        params = params.model_copy(update={"min_samples_leaf": max(1, min(20, len(examples) // 20))})
    problem = _pose(examples, params, context.n_threads)
    if n_rounds is None:
        stopping = EarlyStopping(examples, problem, cheap_folds(examples, params.random_state))
        share = len(stopping.folds) / (len(stopping.folds) + 1)
        n_rounds, context = stopping.run(context.stage(0, share)), context.stage(share, 1)

    booster, trees = Boosters(problem, [np.arange(len(examples))], context.n_threads), []
    for index in range(n_rounds):
        trees += booster.advance(index)
        context.report((index + 1) / n_rounds)
    model = Model(
        examples.schema, join(trees), booster.bases[0], LINKS[problem.loss], False, examples.classes
    )
    loss = "squared_error" if problem.loss == SQUARED_ERROR else "log_loss"
    chosen = {"n_estimators": n_rounds, "loss": loss, "min_samples_leaf": params.min_samples_leaf}
    if stopping is None or not stopping.folds:
        return Fit(model, chosen)
    return Fit(model, chosen, stopping.held_out, loss_curve=np.array(stopping.curve))


def _pose(examples: Examples, params: BoostingParams, n_threads: int) -> Problem:
    codes, weight = examples.bin(params, n_threads), examples.fitting_weight(params)
    is_dense = ~codes.features["is_wide"] & (params.max_bins != "exact")
    n_classes = len(examples.classes or ())
    return Problem(
        codes=codes,
        blocks=lay_out_blocks(codes, np.flatnonzero(is_dense), n_threads),
        limits=examples.limits(params),
        params=params,
        loss=loss_for(n_classes),
        n_outputs=n_classes if n_classes > 2 else 1,
        target=examples.target,
        weight=np.empty(0) if weight is None else weight,
    )


class Boosters:
    """Boosters that learn from different rows of one problem, a round at a time. Each scores every row."""

    def __init__(self, problem: Problem, learners: list[Array], n_threads: int) -> None:
        self.problem, self.learners, self.n_threads = problem, learners, n_threads
        n_rows, n_trees = len(problem.target), len(learners) * problem.n_outputs
        self.bases = np.array([self._base(rows) for rows in learners])
        self.raw_scores = np.repeat(self.bases[:, :, None], n_rows, axis=2)  # [booster, output, row]
        is_multiclass = problem.loss == MULTICLASS_LOG_LOSS
        self.scores = np.empty_like(self.raw_scores) if is_multiclass else self.raw_scores
        self.in_sample = np.zeros((len(learners), n_rows), np.uint8)
        for in_sample, rows in zip(self.in_sample, learners, strict=True):
            in_sample[rows] = 1
        # A round's trees are independent, and a thread for each needs no teamwork.
        takes_turns = n_trees >= 2 * n_threads and n_rows <= MAX_ROWS_TREE_PER_THREAD
        self.steppers = (
            [Stepper(problem, 1) for _ in range(n_threads)] if takes_turns else [Stepper(problem, n_threads)]
        )
        self.key = stream_key(problem.params.random_state)

    def _base(self, rows: Array) -> Array:
        problem = self.problem
        if problem.params.init == "zero":
            return np.zeros(problem.n_outputs)
        n_classes = 0 if problem.loss == SQUARED_ERROR else max(2, problem.n_outputs)
        return best_constant(
            problem.target[rows], problem.weight[rows] if len(problem.weight) else None, n_classes
        )

    def advance(self, index: int) -> list[Trees]:
        """Run round `index`, and return its trees by booster and output."""
        problem, n_outputs = self.problem, self.problem.n_outputs
        for booster, rows in enumerate(self.learners):
            if problem.params.subsample < 1:
                key = stream_key(problem.params.random_state, index, 1)
                _draw_subsample(key, rows, problem.params.subsample, self.in_sample[booster])
            if problem.loss == MULTICLASS_LOG_LOSS:
                softmax_columns(self.raw_scores[booster], self.scores[booster], self.n_threads)
        waiting, trees = list(range(len(self.learners) * n_outputs)), {}

        def work(thread: int, _: int) -> None:
            while (task := _take(waiting)) is not None:
                booster, output = divmod(task, n_outputs)
                scores, raw_score = self.scores[booster, output], self.raw_scores[booster, output]
                key = self.key ^ (index * n_outputs + output)
                trees[task] = self.steppers[thread].step(
                    key, self.in_sample[booster], output, scores, raw_score
                )

        over_ranges(work, len(self.steppers), len(self.steppers))
        return [trees[task] for task in sorted(trees)]


def _take(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


@kernel
def _draw_subsample(key: int, rows: Array, share: float, in_sample: Array) -> None:
    for i in range(len(rows)):
        in_sample[rows[i]] = random_fraction(key, rows[i]) < share
    in_sample[rows[random_below(key, -1, len(rows))]] = 1  # never empty


class EarlyStopping:
    """Boost on each fold in step until the loss on their held-back rows stops falling."""

    def __init__(self, examples: Examples, problem: Problem, folds: list[Fold]) -> None:
        self.examples, self.problem, self.folds = examples, problem, folds
        self.curve: list[float] = []
        self.held_out: list[HeldOut] = []

    def run(self, context: Context) -> int:
        """The best number of rounds."""
        problem, folds = self.problem, self.folds
        if not folds:
            return 1
        boosters = Boosters(problem, [fold.learn for fold in folds], context.n_threads)
        weights = [
            problem.weight[fold.test] if len(problem.weight) else np.ones(len(fold.test)) for fold in folds
        ]
        targets = [problem.target[fold.test] for fold in folds]
        shares = np.array([weight.sum() for weight in weights]) / sum(weight.sum() for weight in weights)
        best_round, best_by_others, best_scores = 0, np.full(len(folds), np.inf), {}
        for index in range(min(MAX_CHOSEN_ROUNDS, MAX_TREES // problem.n_outputs)):
            boosters.advance(index)
            scores = [
                raw.take(fold.test, axis=1) for raw, fold in zip(boosters.raw_scores, folds, strict=True)
            ]
            losses = shares * [
                mean_loss(problem.loss, *own) for own in zip(scores, targets, weights, strict=True)
            ]
            self.curve.append(float(losses.sum()))
            # A fold is scored at the round that the other folds favour, so picking does not flatter it.
            by_others = losses.sum() - losses if len(folds) > 1 else losses
            for fold in np.flatnonzero(by_others < best_by_others).tolist():
                best_by_others[fold], best_scores[fold] = by_others[fold], scores[fold]
            if self.curve[index] < self.curve[best_round] - MIN_IMPROVEMENT * self.curve[0]:
                best_round = index
            if (index - best_round) * problem.params.learning_rate >= PATIENCE:
                break
            context.report(index / (index + 200))  # the end is not known, so approach it
        self.held_out = [
            HeldOut(fold.test, to_predictions(best_scores[index], LINKS[problem.loss], self.examples.classes))
            for index, fold in enumerate(folds)
        ]
        return best_round + 1
