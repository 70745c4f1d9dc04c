"""What the readers of other libraries' files share: the caller's options, the result, and refusals."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NoReturn

import numpy as np
from pydantic import BaseModel, Field

from woodlot.compute.jit import Array
from woodlot.errors import InputError, WarningMessage
from woodlot.features.schema import Column
from woodlot.features.target import MAX_CLASSES
from woodlot.io.cells import Label, normalise_cell
from woodlot.trees.model import TreeModel

MAX_FEATURES = 100_000
# Explanations divide by a node's cover, and both libraries can write a leaf that has none.
MIN_COVER = 1e-12


class ImportOptions(BaseModel, frozen=True, extra="forbid"):
    """What a LightGBM or XGBoost file does not say. Repeat a parameter to give a list."""

    features: list[str] = Field([], description="Names for all the features, in the file's order.")
    classes: list[str] = Field([], description="Names for the classes 0, 1, … of a classifier.")
    category_columns: list[str] = Field(
        [], description="LightGBM: the features that had pandas' `category` type, when the file is unclear."
    )
    rounds: int | None = Field(None, ge=1, description="XGBoost: use only this many rounds.")
    missing: float | None = Field(
        None, allow_inf_nan=False, description="XGBoost: the number that stood for missing in training."
    )

    def allow_only(self, format: str, *names: str) -> None:
        for name in self.model_dump(exclude_defaults=True).keys() - names:
            raise InputError("bad_option", f"The option `{name}` does not apply to the format {format}.")

    def name_features(self, own: Sequence[str]) -> list[str]:
        return _rename("features", own, self.features)

    def name_classes(self, n_classes: int, saved: Sequence[Label] = ()) -> tuple[Label, ...] | None:
        if n_classes > MAX_CLASSES:
            unsupported(f"{n_classes:,} classes", f"The limit is {MAX_CLASSES:,}.")
        if saved and len(saved) != n_classes and not self.classes:
            unsupported(
                f"names for {len(saved):,} of its {n_classes:,} classes", "Give all in the option `classes`."
            )
        own = saved if len(saved) == n_classes else range(n_classes)
        return tuple(_rename("classes", own, self.classes)) or None


@dataclass(frozen=True)
class Imported:
    model: TreeModel
    algorithm: Literal["tree", "random_forest", "boosting"]
    params: dict[str, Any] = field(default_factory=dict)
    warnings: list[WarningMessage] = field(default_factory=list)


def unsupported(construct: str, remedy: str = "") -> NoReturn:
    raise InputError("unsupported_model", f"Woodlot cannot import a model with {construct}. {remedy}".strip())


def require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def require_known(
    found: Iterable[Any], known: Collection[Any], tested: str, kind: str, path: str = ""
) -> None:
    """What a later release adds may change predictions, so it cannot be skipped."""
    for name in found:
        if name not in known:
            remedy = f"It may change predictions. Upgrade Woodlot, or train with {tested} or earlier."
            unsupported(f"the unknown {kind} `{path}{str(name)[:100]}`", remedy)


def named_column(name: str, levels: Sequence[Label], warnings: list[WarningMessage], **rules: Any) -> Column:
    """Requests are normalised before they are looked up, so the levels must be too."""
    normalised = [
        str(level).lower()
        if isinstance(level, bool)
        else normalise_cell(level)
        if isinstance(level, str)
        else level
        for level in levels
    ]
    if len({isinstance(level, str) for level in normalised}) > 1:
        unsupported(f"both text and numbers among the categories of {name!r}")
    if len(set(normalised)) < len(normalised):
        unsupported(
            f"categories of {name!r} that differ only in padding or accents", "Merge them and retrain."
        )
    if "" in normalised:
        message = f"A category of {name!r} is blank. Only JSON can send it: elsewhere a blank is missing."
        warnings.append(WarningMessage("blank_level", message, name))
    return Column(name=name, type="categorical", levels=tuple(normalised), **rules)


def coded_column(name: str, codes: Array | None, warnings: list[WarningMessage], **rules: Any) -> Column:
    """`codes` is None where the trees split the codes as numbers."""
    message = f"The file has no names for the categories of {name!r}. Send the numbers used in training."
    warnings.append(WarningMessage("category_codes", message, name))
    if codes is None:
        return Column(name=name, type="numeric")
    return Column(name=name, type="categorical", levels=tuple(codes.tolist()), **rules)


def level_lists(n_splits: int, lists: dict[int, Array]) -> dict[str, Array]:
    """The fields `level_start` and `levels` of a tree, from the ascending levels of some of its splits."""
    sizes = np.zeros(n_splits + 1, np.int64)
    sizes[[split + 1 for split in lists]] = [len(levels) for levels in lists.values()]
    levels = np.concatenate([np.zeros(0, np.int32), *(lists[split] for split in sorted(lists))])
    return {"level_start": np.cumsum(sizes), "levels": levels.astype(np.int32)}


def _rename(option: str, own: Sequence[Any], given: list[str]) -> list[Any]:
    if given and (len(given) != len(own) or len(set(given) - {""}) < len(given)):
        message = (
            f"The model has {len(own):,} {option}, so the option `{option}` needs as many distinct names."
        )
        raise InputError("bad_option", message)
    return given or list(own)
