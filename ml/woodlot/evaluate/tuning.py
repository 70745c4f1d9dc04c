"""Search for the parameters with the least loss on held-out rows."""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Annotated, Any, NamedTuple, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from woodlot.compute.peers import ALONE, Peers
from woodlot.errors import InputError, did_you_mean
from woodlot.evaluate.metrics import LossMetric, Scores
from woodlot.learn.params import BaggingParams, BoostingParams, ForestParams, Params, TreeParams

MAX_TRIALS = 200
RANDOM_TRIALS = 6  # before the sampler starts to learn from the earlier ones

SomeParams = TypeVar("SomeParams", bound=Params)
Changes = dict[str, Any]


class Tune(BaseModel):
    """Choose parameters by held-out loss. Give either `grid` or `trials`. Those in `params` stay as given."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] | None = Field(
        None, min_length=1, description=f"Values to try, in every combination: at most {MAX_TRIALS}."
    )
    trials: int | None = Field(
        None, ge=1, le=MAX_TRIALS, description="The number of settings to try, the defaults first."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.grid is None) == (self.trials is None):
            raise ValueError("give either grid or trials")
        return self

    @property
    def n_trials(self) -> int:
        return self.trials or math.prod(map(len, (self.grid or {}).values()))


class Trial(BaseModel):
    params: Changes = Field(description="What this trial set, beyond the request's own `params`.")
    loss: float | None = Field(description="Null if no row could be held out.")
    scores: Scores | None


class Tuning(BaseModel):
    """The winner's scores here are flattered by its having won. The version's `metrics` are not."""

    loss: LossMetric
    best: int = Field(description="The index of the first trial with the least loss.")
    trials: list[Trial]


class Range(NamedTuple):
    """Whole numbers if its ends are."""

    low: float
    high: float
    log: bool = True


# The number of trees is in no space: more never harm a forest, and the auto ensemble finds a booster's.
# Likewise a tree searches every ccp_alpha at once.
SIZES = {"max_depth": Range(2, 40), "min_samples_split": Range(2, 50), "min_samples_leaf": Range(1, 30)}
FEATURES = {"max_features": Range(0.1, 1.0, log=False)}
SPACES: dict[type[Params], dict[str, Range]] = {
    TreeParams: SIZES,
    BaggingParams: SIZES,
    ForestParams: SIZES | FEATURES,
    BoostingParams: {
        "learning_rate": Range(0.02, 0.3),
        "max_depth": Range(1, 16),
        "max_leaf_nodes": Range(4, 128),
        "min_samples_leaf": Range(1, 100),
        "l2_regularization": Range(0.01, 30.0),
        "subsample": Range(0.5, 1.0, log=False),
    }
    | FEATURES,
}


def check_tune(tune: Tune, params: SomeParams) -> list[SomeParams]:
    """The settings that are known in advance."""
    if tune.grid is None:
        if not _space(params):
            message = "Every parameter that trials would search is fixed in params. Leave some out."
            raise InputError("bad_tuning", message)
        return [params]
    if tune.n_trials > MAX_TRIALS:
        message = f"The grid has more than {MAX_TRIALS} combinations. Try fewer values, or use trials."
        raise InputError("bad_tuning", message)
    for name, values in tune.grid.items():
        _check_values(name, values, params)
    return [params.changed(changes) for changes in _combinations(tune.grid)]


def _check_values(name: str, values: list[Any], params: Params) -> None:
    if name not in (known := type(params).model_fields):
        message = f"tune.grid names {name!r}, which this algorithm does not have.{did_you_mean(name, known)}"
        raise InputError("bad_tuning", message)
    if name in params.given():
        raise InputError("bad_tuning", f"{name} is in both params and tune.grid. Leave one out.")
    for value in values:
        try:
            params.changed({name: value})
        except ValidationError as error:
            reasons = "; ".join(dict.fromkeys(fault["msg"] for fault in error.errors()))
            raise InputError(
                "bad_tuning", f"tune.grid.{name} cannot hold {value!r:.60}: {reasons}."
            ) from None


def searched_names(tune: Tune, params: Params) -> list[str]:
    return list(tune.grid or _space(params))


def search(
    tune: Tune, params: Params, run: Callable[[int, Changes], Trial], peers: Peers = ALONE
) -> Iterator[Trial]:
    """`run` is given each trial's index and changes. A trial runs only when it is asked for.

    A grid's trials do not depend on each other, and are dealt to the machines of `peers`.
    """
    if tune.grid:
        yield from peers.map(lambda trial: run(*trial), list(enumerate(_combinations(tune.grid))), 1)
        return
    yield run(0, {})
    import optuna  # slow to import, and most jobs never need it

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=RANDOM_TRIALS, seed=params.resolved().random_state % 2**32
    )
    study = optuna.create_study(sampler=sampler)
    for index in range(1, tune.n_trials):
        asked, changes = study.ask(), {}
        for name, (low, high, log) in _space(params).items():
            suggest: Callable[..., float] = asked.suggest_int if isinstance(low, int) else asked.suggest_float
            changes[name] = round(suggest(name, low, high, log=log), 3)
        yield (trial := run(index, changes))
        study.tell(asked, _rank(trial))


def best_index(trials: list[Trial]) -> int:
    return trials.index(min(trials, key=_rank))


def _rank(trial: Trial) -> float:
    return math.inf if trial.loss is None else trial.loss


def _space(params: Params) -> dict[str, Range]:
    return {name: own for name, own in SPACES[type(params)].items() if name not in params.given()}


def _combinations(grid: dict[str, list[Any]]) -> Iterator[Changes]:
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
