"""Each algorithm's parameters, with their limits, defaults and help text."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_TREES = 100_000

Algorithm = Literal["tree", "bagging", "random_forest", "boosting"]
Count = Annotated[int, Field(ge=1, lt=2**31)]
TwoOrMore = Annotated[int, Field(ge=2, lt=2**31)]
Share = Annotated[float, Field(gt=0, le=1)]
NotNegative = Annotated[float, Field(ge=0)]
Bins = Annotated[int, Field(ge=2, le=65_535)] | Literal["exact"]
MaxFeatures = Count | Share | Literal["sqrt", "log2"] | None

BINS_HELP = 'The most bins a numeric feature is cut into, or "exact" to try every distinct value.'
LEAVES_HELP = "The most leaves in a tree, which then grows best split first; null for no limit."
LEAF_ROWS_HELP = "The fewest rows in a leaf: a count, or a share of the rows."
FEATURES_HELP = 'Features drawn afresh at each split: a count, a share, "sqrt", "log2", or null for all.'


class Params(BaseModel):
    """What every algorithm accepts."""

    # Strict, because 1 (one feature) and 1.0 (all of them) mean different things.
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    max_depth: Count | None = Field(None, description="The most splits from root to leaf; null for no limit.")
    max_leaf_nodes: TwoOrMore | None = Field(None, description=LEAVES_HELP)
    min_samples_split: TwoOrMore | Share = Field(
        2, description="The fewest rows in a node that may be split: a count, or a share of the rows."
    )
    min_samples_leaf: Count | Annotated[float, Field(gt=0, lt=1)] = Field(1, description=LEAF_ROWS_HELP)
    max_features: MaxFeatures = Field(None, description=FEATURES_HELP)
    max_bins: Bins = Field(255, description=BINS_HELP)
    class_weight: Literal["balanced"] | dict[str, Annotated[float, Field(gt=0)]] | None = Field(
        None, description='A weight per class, or "balanced" to give every class the same total weight.'
    )
    random_state: int = Field(0, ge=0, lt=2**63, description="Seeds every random draw.")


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
        "auto", description=f'{FEATURES_HELP} "auto" is the square root for classes and half for regression.'
    )


class BoostingParams(Params):
    """Trees fitted in turn to what the earlier ones left unexplained."""

    n_estimators: Annotated[int, Field(ge=1, le=MAX_TREES)] | None = Field(
        None, description="The number of rounds. When absent, early stopping on held-back rows chooses it."
    )
    learning_rate: float = Field(0.1, gt=0, le=1, description="The share of each tree that is added.")
    max_leaf_nodes: TwoOrMore | None = Field(31, description=LEAVES_HELP)
    min_samples_leaf: Count | Annotated[float, Field(gt=0, lt=1)] = Field(20, description=LEAF_ROWS_HELP)
    subsample: Share = Field(1.0, description="The share of the rows that each round learns from.")
    l2_regularization: NotNegative = Field(0.0, description="Shrinks leaf values towards zero.")
    loss: Literal["squared_error", "log_loss"] | None = Field(
        None, description='"squared_error" for regression, "log_loss" for classes.'
    )
    init: Literal["prior", "zero"] = Field(
        "prior", description="Start from the best constant prediction, or from zero."
    )


PARAMS: dict[Algorithm, type[Params]] = {
    "tree": TreeParams,
    "bagging": BaggingParams,
    "random_forest": ForestParams,
    "boosting": BoostingParams,
}
