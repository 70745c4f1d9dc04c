"""The rows that a version learnt from."""

from woodlot.errors import InputError
from woodlot.evaluate.overlap import LearntRows
from woodlot.io.table import Table
from woodlot.model import Model
from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import ApiError
from woodlot_server.datasets.service import open_table
from woodlot_server.models.service import Stored, find_version, read_findings


def training_table(backend: Backend, version: Stored) -> Table | None:
    try:
        return open_table(backend, version.details.dataset_id) if version.details.dataset_id else None
    except ApiError as error:
        if error.status_code >= 500:
            raise
        return None  # It was deleted.


def learnt_rows(backend: Backend, version: Stored, model: Model) -> LearntRows | None:
    """Release 0.1 stored none, so its versions are known only while their datasets are there."""
    if stored := read_findings(backend, version.object_key).learnt:
        return stored
    if (table := training_table(backend, version)) is None:
        return None
    try:
        truth = model.with_card(version.details).read_truth(table, None, None)
    except InputError:
        return None
    own = LearntRows.of(model.schema, truth.table, truth.rows, truth.target)
    if not (parent := version.details.params.get("continue_from")):
        return own
    try:
        earlier = find_version(backend, parent)
    except ApiError:
        return own.after(None)
    return own.after(learnt_rows(backend, earlier, model))  # It has the same schema and classes.
