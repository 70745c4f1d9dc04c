"""Train from a request, without the service."""

import polars as pl
import pytest

from tests.ml.engine import SPEC
from woodlot.errors import InputError
from woodlot.io.table import Table
from woodlot.learn.context import no_progress
from woodlot.training.plan import plan_training
from woodlot.training.train import train


def _inputs(frame, request):
    spec = SPEC.validate_python({"target": "y", "algorithm": "tree"} | request)
    return Table.from_frame(pl.DataFrame(frame)), spec


def trained(frame, n_threads=1, report=no_progress, **request):
    return train(*_inputs(frame, request), n_threads, report)


def examples_of(frame, **request):
    return plan_training(*_inputs(frame, request)).examples


def refusal(frame, **request):
    """Why the request is refused at submission."""
    with pytest.raises(InputError) as caught:
        examples_of(frame, **request)
    return caught.value.message


def as_classes(frame, n_classes):
    return frame.with_columns(y=(pl.col("y").rank("ordinal") - 1) * n_classes // len(frame)).cast({"y": str})
