from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from woodlot.evaluate.intervals import check_calibration
from woodlot.formats import native
from woodlot.formats.foreign import ImportOptions
from woodlot.formats.importing import Format, read_model, recognise
from woodlot.trees.model import TreeModel
from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import ApiError
from woodlot_server.models.schemas import Details, Version
from woodlot_server.models.service import add_version, get_version, store_model

# An exported file carries the version's description as an extra array of JSON, less what holds only here.
DETAILS = "details"
LOCAL = {"dataset_id", "imported_from"}
FROM_MODEL = {"task", "features", "classes", "n_trees"}


def import_model(
    backend: Backend, name: str, data: bytes, format: Format | None, options: ImportOptions
) -> Version:
    imported = read_model(data, format, options)
    check_calibration(imported.model)
    extras = dict(imported.model.extras)
    known: dict[str, Any] = {
        "algorithm": imported.algorithm,
        "params": imported.params,
        "warnings": imported.warnings,
    }
    try:
        if DETAILS in extras:
            stored = dict(orjson.loads(extras.pop(DETAILS).tobytes()))
            known |= {
                key: stored[key] for key in stored.keys() & Details.model_fields.keys() - LOCAL - FROM_MODEL
            }
        details = Details.of(imported.model, imported_from=recognise(data), **known)
    except (TypeError, ValueError):
        raise ApiError(422, "invalid_model", "The model is damaged: its description is not valid.") from None
    object_key = store_model(backend, replace(imported.model, extras=extras))
    with backend.database.write() as session:
        number = add_version(backend, session, name, object_key, details)
    return get_version(backend, f"{name}@{number}")


def export_native(backend: Backend, reference: str, model: TreeModel) -> bytes:
    kept = Details.model_fields.keys() - LOCAL - FROM_MODEL
    details = get_version(backend, reference).model_dump_json(include=kept).encode()
    return native.dumps(replace(model, extras={**model.extras, DETAILS: np.frombuffer(details, np.uint8)}))


def export_onnx(model: TreeModel) -> bytes:
    from woodlot.formats.onnx_export.writer import dumps  # onnx is slow to import

    return dumps(model)
