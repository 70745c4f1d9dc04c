"""Woodlot's own model file: safetensors arrays, one of which is a JSON header. Loading runs no code."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, StrictBool, StrictFloat, StrictInt, StrictStr, ValidationError
from safetensors import SafetensorError
from safetensors import numpy as tensors

from woodlot.errors import InputError
from woodlot.features.schema import Schema
from woodlot.features.target_encoding import TargetEncoding
from woodlot.trees.model import Link, TreeModel
from woodlot.trees.packed import PackedTrees
from woodlot.trees.trees import Trees
from woodlot.trees.validate import validate

FORMAT_VERSION: Final = 2  # It adds packed trees, and fields whose defaults give format 1 its meaning.
EXTRA, TARGET_ENCODING = "extra/", "statistics/"


class Versioned(BaseModel):
    format_version: int


class ModelHeader(Versioned):
    table: Schema
    base: list[float]
    link: Link
    averaged: bool
    classes: tuple[StrictBool | StrictInt | StrictFloat | StrictStr, ...] | None


def dumps(model: TreeModel) -> bytes:
    return tensors.save(_arrays(model))


def dump(model: TreeModel, path: Path) -> None:
    """Unlike `dumps`, it makes no copy of the model in memory."""
    path.touch()
    mode = path.stat().st_mode  # safetensors ignores the umask, and a worker may run as another user.
    tensors.save_file(_arrays(model), path)
    path.chmod(mode)


def _arrays(model: TreeModel) -> dict[str, NDArray[Any]]:
    header = ModelHeader(
        format_version=FORMAT_VERSION,
        table=model.schema,
        base=model.base.tolist(),
        link=model.link,
        averaged=model.averaged,
        classes=model.classes,
    )
    # As an array, because safetensors limits its own header, and a schema may hold millions of levels.
    arrays = {"header": np.frombuffer(header.model_dump_json().encode(), np.uint8), **model.trees._asdict()}
    arrays |= {TARGET_ENCODING + name: array for name, array in model.target_encoding._asdict().items()}
    arrays |= {EXTRA + name: array for name, array in model.extras.items()}
    # safetensors copies memory as it lies, whatever the strides.
    return {name: np.asarray(array, order="C") for name, array in arrays.items()}


def loads(data: bytes) -> TreeModel:
    return _model(lambda: tensors.load(data))


def load(path: Path) -> TreeModel:
    return _model(lambda: tensors.load_file(path))


def _model(read: Callable[[], dict[str, NDArray[Any]]]) -> TreeModel:
    try:
        arrays = read()
        text = arrays["header"].tobytes()
        version = Versioned.model_validate_json(text).format_version
        if not 1 <= version <= FORMAT_VERSION:
            message = (
                f"The model has format {version}, and this Woodlot reads up to {FORMAT_VERSION}. Upgrade it."
            )
            raise InputError("unsupported_model", message)
        header = ModelHeader.model_validate_json(text)
        arrays = {name: np.require(array, requirements=["C", "A", "W"]) for name, array in arrays.items()}
        form = PackedTrees if "nodes" in arrays else Trees
        trees = form(*(arrays[name] for name in form._fields))
        target_encoding = TargetEncoding(*(arrays[TARGET_ENCODING + name] for name in TargetEncoding._fields))
    except (SafetensorError, KeyError, ValidationError) as error:
        raise InputError("invalid_model", f"This is not a Woodlot model, or it is damaged: {error}") from None
    extras = {name.removeprefix(EXTRA): array for name, array in arrays.items() if name.startswith(EXTRA)}
    base = np.array(header.base)
    model = TreeModel(
        header.table, trees, base, header.link, header.averaged, header.classes, extras, target_encoding
    )
    validate(model)
    return model
