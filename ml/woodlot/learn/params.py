"""Each algorithm's parameters, with their limits, defaults and help text."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

MAX_TREES = 100_000

# Leaves a parameter to a search, the auto ensemble or the model that is continued. Learners never meet it,
# since they are given `Params.resolved()`, so the type checker is not made to rule it out at every use.
if TYPE_CHECKING:
    Auto = Any
else:
    Auto = Literal["auto"]

Algorithm = Literal["tree", "bagging", "random_forest", "boosting"]
Count = Annotated[int, Field(ge=1, lt=2**31)]
TwoOrMore = Annotated[int, Field(ge=2, lt=2**31)]
Share = Annotated[float, Field(gt=0, le=1)]
Fraction = Annotated[float, Field(gt=0, lt=1)]
LossName = Literal[
    "squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", "log_loss"
]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
NotNegative = Annotated[float, Field(ge=0)]
Bins = Annotated[int, Field(ge=2, le=65_535)] | Literal["exact"]
MaxFeatures = Count | Share | Literal["sqrt", "log2"] | None

BINS_HELP = 'The most bins a numeric feature is cut into, or "exact" to try every distinct value.'
LEAVES_HELP = "The most leaves in a tree, which then grows best split first; null for no limit."
LEAF_ROWS_HELP = "The fewest rows in a leaf: a count, or a share of the rows."
FEATURES_HELP = 'Features drawn afresh at each split: a count, a share, "sqrt", "log2", or null for all.'
SPLIT_ROWS_HELP = "The fewest rows in a node that may be split: a count, or a share of the rows."
SEED_HELP = "Seeds every random draw."
SEARCHED, INHERITED = "`tune` chooses it", "it is inherited"
CHOSEN = "it is inherited, or `tune` or the auto ensemble chooses it"


@dataclass(frozen=True)
class Fallback:
    """What "auto" means where nothing chooses."""

    value: object


def _auto(meaning: str, fallback: object, exception: str) -> Any:
    field: Any = Field("auto", description=f'{meaning} "auto" is {json.dumps(fallback)}, unless {exception}.')
    field.metadata.append(Fallback(fallback))
    return field


class Params(BaseModel):
    """What every algorithm accepts."""

    # Strict, because 1 (one feature) and 1.0 (all of them) mean different things.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    max_depth: Count | None = Field(
        None, description="The most splits from root to leaf; null sets no limit."
    )
    max_leaf_nodes: TwoOrMore | None = Field(None, description=LEAVES_HELP)
    min_samples_split: TwoOrMore | Share | Auto = _auto(SPLIT_ROWS_HELP, 2, SEARCHED)
    min_samples_leaf: Count | Fraction | Auto = _auto(LEAF_ROWS_HELP, 1, SEARCHED)
    max_features: MaxFeatures = Field(None, description=FEATURES_HELP)
    max_bins: Bins = Field(255, description=BINS_HELP)
    class_weight: Literal["balanced"] | dict[str, Annotated[float, Field(gt=0)]] | None = Field(
        None, description='A weight per class, or "balanced" to give every class the same total weight.'
    )
    monotonic_cst: dict[str, Literal[-1, 0, 1]] | None = Field(
        None,
        description="Numeric columns with which the prediction may only rise (1) or only fall (-1). "
        "With two classes it is the second one's probability.",
    )
    random_state: Seed = Field(0, description=SEED_HELP)

    def given(self) -> dict[str, Any]:
        """The parameters that differ from their defaults. Nothing else may choose these."""
        return self.model_dump(exclude_defaults=True)

    def changed(self, changes: dict[str, Any]) -> Self:
        return self.model_validate(self.model_dump() | changes)

    def resolved(self) -> Self:
        """With a value for each "auto" that nothing has chosen."""
        fields = type(self).model_fields
        fallbacks = {
            name: marker.value
            for name, field in fields.items()
            for marker in field.metadata
            if isinstance(marker, Fallback) and getattr(self, name) == "auto"
        }
        return self.model_copy(update=fallbacks)


class CartParams(Params):
    """What the algorithms that average the target in each leaf accept."""

    criterion: Literal["squared_error", "gini", "entropy", "log_loss"] | None = Field(
        None, description='"squared_error" for regression; "gini" (the default) or "entropy" for classes.'
    )
    ccp_alpha: NotNegative = Field(0.0, description="The cost of a leaf in cost-complexity pruning.")


class TreeParams(CartParams):
    """One decision tree."""

    max_bins: Bins = Field("exact", description=BINS_HELP)
    ccp_alpha: NotNegative | Literal["cv", "cv_1se"] = Field(  # type: ignore[assignment]
        "cv",
        description='The cost of a leaf in cost-complexity pruning. "cv" takes the cost with the least '
        'cross-validated error, "cv_1se" the smallest tree within one standard error of that.',
    )


class BaggingParams(CartParams):
    """Trees grown on bootstrap samples, and averaged."""

    n_estimators: int = Field(100, ge=1, le=MAX_TREES, description="The number of trees.")


class ForestParams(BaggingParams):
    """Bagged trees that see only some of the features at each split."""

    max_features: MaxFeatures | Literal["auto"] = Field(  # type: ignore[assignment]
        "auto", description=f'{FEATURES_HELP} "auto" is the square root for classes, else half, rounded up.'
    )


class BoostingParams(Params):
    """Trees fitted in turn to what the earlier ones left unexplained."""

    n_estimators: Annotated[int, Field(ge=1, le=MAX_TREES)] | None = Field(
        None,
        description="The number of rounds; null to have the auto ensemble choose it, and more.",
    )
    learning_rate: Share | Auto = _auto("The share of each tree that is added.", 0.1, CHOSEN)
    max_leaf_nodes: TwoOrMore | Auto | None = _auto(LEAVES_HELP, 31, CHOSEN)
    min_samples_split: TwoOrMore | Share | Auto = _auto(SPLIT_ROWS_HELP, 2, INHERITED)
    min_samples_leaf: Count | Fraction | Auto = _auto(LEAF_ROWS_HELP, 20, CHOSEN)
    max_bins: Bins | Auto = _auto(BINS_HELP, 255, INHERITED)
    random_state: Seed | Auto = _auto(SEED_HELP, 0, INHERITED)
    subsample: Share | Auto = _auto("The share of the rows that each round learns from.", 1.0, CHOSEN)
    l2_regularization: NotNegative | Auto = _auto("Shrinks leaf values towards zero.", 0.0, CHOSEN)
    l1_regularization: NotNegative | Auto = _auto("Zeroes weak leaves, and shrinks the rest.", 0.0, INHERITED)
    colsample_bytree: Share | Auto = _auto("The share of the features that a tree may use.", 1.0, INHERITED)
    time_limit: Annotated[float, Field(gt=0)] | None = Field(
        None, description="Seconds for the whole job, after which the best model so far is kept."
    )
    loss: LossName | None = Field(
        None, description='By default "squared_error" for regression. Classes always take "log_loss".'
    )
    quantile: Fraction | None = Field(None, description='What the "quantile" loss predicts; 0.5 by default.')
    alpha: Fraction | None = Field(
        None,
        description='The share of the residuals that the "huber" loss squares, 0.9 by default. '
        'With the "quantile" loss, another name for quantile.',
    )
    tweedie_variance_power: Annotated[float, Field(ge=1, le=2)] | None = Field(
        None, description='For the "tweedie" loss: 1 is Poisson, 2 is gamma, and 1.5 the default.'
    )
    init: Literal["prior", "zero"] | Auto = _auto(
        "Start from the best constant prediction, or from zero.", "prior", INHERITED
    )


class MemberParams(BoostingParams):
    """What the auto ensemble may set beside those."""

    grow_policy: Literal["leaf_wise", "symmetric"] = "leaf_wise"
    random_strength: float = 0.0  # noise in a symmetric tree's choices


PARAMS: dict[Algorithm, type[Params]] = {
    "tree": TreeParams,
    "bagging": BaggingParams,
    "random_forest": ForestParams,
    "boosting": BoostingParams,
}
