"""The one way in for a model's file, whoever wrote it. Nothing here runs code from the file."""

import re
from typing import Literal

import numpy as np
from pydantic import ValidationError

from woodlot.errors import InputError
from woodlot.features.schema import Schema
from woodlot.formats import lightgbm_text, native, xgboost_json
from woodlot.formats.foreign import Imported, ImportOptions
from woodlot.trees.model import TreeModel
from woodlot.trees.validate import validate

Format = Literal["woodlot", "lightgbm", "xgboost"]

SIGNATURES: dict[Format, bytes] = {
    "woodlot": rb"(?s).{4}\0{4}\{",
    "lightgbm": rb"tree\r?\n",
    "xgboost": rb'\s*\{(\s*"|[iUIlL])',
}
PICKLE = rb"\x80[\x02-\x05]"
HOW_TO_SAVE = "Save it with LightGBM's save_model('model.txt') or XGBoost's save_model('model.ubj')."
NO_OPTIONS = ImportOptions()


def recognise(data: bytes) -> Format:
    for format, signature in SIGNATURES.items():
        if re.match(signature, data):
            return format
    if re.match(PICKLE, data):
        message = f"The file is a pickle, which is never loaded because it can run code. {HOW_TO_SAVE}"
        raise InputError("unsupported_model", message)
    raise InputError("invalid_model", f"The file is no model that Woodlot reads. {HOW_TO_SAVE}")


def read_model(data: bytes, format: Format | None = None, options: ImportOptions = NO_OPTIONS) -> Imported:
    found = recognise(data)
    if format not in (None, found):
        raise InputError("invalid_model", f"The file looks like the format {found}, not {format}.")
    if found == "woodlot":
        options.allow_only(found)
        return from_native(native.loads(data))
    # The readers trust the file's structure and run no kernel, so damage shows as an ordinary exception.
    try:
        with np.errstate(all="ignore"):
            imported = (lightgbm_text.read if found == "lightgbm" else xgboost_json.read)(data, options)
        # Python's JSON takes half a character or Infinity as a name, which our own file could not give back.
        Schema.from_json(imported.model.schema.to_json())
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        message = f"This is not a whole {found} model: {_fault(error)[:200]}. {HOW_TO_SAVE}"
        raise InputError("invalid_model", message) from None
    validate(imported.model)
    return imported


def from_native(model: TreeModel) -> Imported:
    return Imported(
        model, "tree" if model.n_trees == 1 else "random_forest" if model.averaged else "boosting"
    )


def _fault(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return error.errors()[0]["msg"]
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)
