import polars as pl

from woodlot.evaluate.report import Report
from woodlot.evaluate.tuning import Tuning
from woodlot_server.core.backend import Backend
from woodlot_server.core.errors import ApiError
from woodlot_server.models.service import Stored, read_findings


def get_report(backend: Backend, version: Stored) -> Report:
    if report := read_findings(backend, version.object_key).report:
        return report
    cause = "No rows were held out for {}."
    if version.details.imported_from:
        cause = "{} was imported, and a model's file has no validation report."
    detail = f"{cause.format(version.reference)} Score it on a dataset with POST /evaluate."
    raise ApiError(404, "validation_not_found", detail)


def get_tuning(backend: Backend, version: Stored) -> Tuning:
    if tuning := read_findings(backend, version.object_key).tuning:
        return tuning
    raise ApiError(404, "trials_not_found", f"{version.reference} was not trained here with `tune`.")


def pruning_path_json(backend: Backend, version: Stored) -> str:
    """`PruningSteps`, written by columns: a path can have a step for every other row."""
    if path := read_findings(backend, version.object_key).pruning_path:
        return f'{{"steps":{pl.DataFrame(path._asdict(), nan_to_null=True).write_json()}}}'
    detail = f'{version.reference} has no pruning path. Only a model trained here as algorithm "tree" has.'
    raise ApiError(422, "no_pruning_path", detail)
