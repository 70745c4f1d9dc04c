"""Quick ways to the encoder for arrays, and for dicts and frames that hold only the usual values."""

from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from woodlot.compute.jit import Array
from woodlot.errors import InputError
from woodlot.features.encode import FEW_ROWS, Encoded, Encoder
from woodlot.io.frames import is_pandas, plain_records

FEW_PANDAS_ROWS = 8 * FEW_ROWS
_PLAIN_TYPES = frozenset(np.dtype(code) for code in "?bBhHiIlLfd")


def encode_plain(table: Any, encoder: Encoder) -> Encoded | None:
    """None for a table that needs the general rules, which also explain whatever is wrong with it."""
    kind = type(table)
    if kind is list:
        return encoder.usual_records(table) if set(map(type, table)) == {dict} else None
    if kind is pl.DataFrame:
        return _few_polars_rows(table, encoder)
    return _plain_pandas(table, encoder) if is_pandas(table) else None


def encode_array(array: Array, encoder: Encoder) -> Encoded:
    if array.ndim != 2 or array.shape[1] != len(encoder.names):
        message = (
            f"The array has the shape {array.shape}. It needs a row for each prediction, and "
            f"{len(encoder.names):,} columns in the order of `model.features`."
        )
        raise InputError("bad_shape", message)
    if isinstance(array, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(array), np.array(None), array.data)
    array = np.asarray(array)
    if array.dtype in _PLAIN_TYPES:
        return encoder.array(array)
    usual = encoder.usual_cells(array.ravel().tolist()) if array.dtype.kind in "OUT" else None
    return usual or encoder.records(
        plain_records([dict(zip(encoder.names, row, strict=True)) for row in array])
    )


def _few_polars_rows(frame: pl.DataFrame, encoder: Encoder) -> Encoded | None:
    if frame.height > FEW_ROWS or not encoder.has_usual:
        return None
    if (names := frame.columns) != encoder.names:
        if not set(names).issuperset(encoder.names):
            return None
        frame = frame[:, encoder.names]
    try:
        return encoder.usual_cells(list(chain.from_iterable(frame.rows())))
    except (ValueError, OverflowError, pl.exceptions.PanicException):  # Python has no such date.
        return None


def _plain_pandas(frame: Any, encoder: Encoder) -> Encoded | None:
    """pandas takes long to hand over each column, but not to make one array of them all."""
    if not encoder.has_usual:
        return None
    own: slice | list[int] = slice(None)
    if (names := frame.columns.tolist()) != encoder.names:
        places = {name: place for place, name in enumerate(names)}
        if len(places) < len(names) or not places.keys() >= set(encoder.names):
            return None
        own = [places[name] for name in encoder.names]
    if len(frame) > FEW_PANDAS_ROWS and not (encoder.takes_only_numbers and _has_plain_types(frame)):
        return None
    # Beside floats, the long codes of a category would be rounded.
    array = frame.to_numpy(None if encoder.takes_only_numbers else object)[:, own]
    if array.dtype in _PLAIN_TYPES:
        return encoder.array(array)
    return encoder.usual_cells(array.ravel().tolist()) if array.dtype == object else None


def _has_plain_types(frame: Any) -> bool:
    """Whether its array holds numbers. pandas makes objects of booleans that stand beside them."""
    return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.dtypes.tolist())
