"""Finds the rows of a table that a model learnt from, in whatever file and order they come."""

import zlib
from collections.abc import Iterator
from math import ceil, log2, nan
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from woodlot.compute.jit import Array
from woodlot.features.encode import Encoder
from woodlot.features.schema import Column, Schema
from woodlot.io.infer import blank_markers
from woodlot.io.table import Table
from woodlot.io.zones import as_text
from woodlot.learn.copies import copies_among_equals, find_learnt, fingerprints

# A block is so many runs of equal rows at least, and so long that a million tables would not match by chance.
MIN_BLOCK_RUNS, CHANCE_BITS = 16, 20
_ODD = np.uint64(0x9E3779B97F4A7C15)


class LearntRows(NamedTuple):
    """It tells whether a person's row was in training, so it must never enter a model's file."""

    fingerprints: Array  # of features and target, in the order of the table
    copies: Array | None = None  # as `find_copies` gives them
    is_complete: bool = True  # False if the model continues one whose rows are not known

    @classmethod
    def of(cls, schema: Schema, table: Table, rows: Array, target: Array) -> Self:
        own = row_fingerprints(schema, table, rows, target)
        if pl.Series(own).n_unique() == len(own):
            return cls(own)
        return cls(own, copies_among_equals(table, [column.name for column in schema.columns], rows, target))

    def after(self, earlier: Self | None) -> Self:
        """Those of a model that learnt these rows on top of the `earlier` ones."""
        if earlier is None:
            return self._replace(is_complete=False)
        is_new = ~earlier.find(self.fingerprints)
        joined = np.concatenate([earlier.fingerprints, self.fingerprints[is_new]])
        if self.copies is None and earlier.copies is None:
            return type(self)(joined, None, earlier.is_complete)
        first, then = earlier._copy_numbers(), self._copy_numbers()[is_new]
        return type(self)(joined, np.concatenate([first, then + first.max() + 1]), earlier.is_complete)

    def find(self, new: Array) -> Array:
        """Which of these fingerprints to leave out. Those that remain are like a fresh sample."""
        if len(new) == len(self.fingerprints) and (np.sort(new) == np.sort(self.fingerprints)).all():
            return np.ones(len(new), bool)
        observations = self._observations()
        known, counts = np.unique(observations, return_counts=True)
        if len(known) == len(observations):  # Rows do not repeat by nature.
            return _is_in(new, self.fingerprints)
        is_learnt = _in_blocks(new, self.fingerprints)
        rest = new[~is_learnt]
        if len(rest) and find_learnt(rest, self.fingerprints, self.copies).any():
            whole = _whole_table(rest, self.fingerprints)
            is_learnt[~is_learnt] = _surplus(rest, known, counts) if whole is None else whole
        return is_learnt

    def _copy_numbers(self) -> Array:
        return np.arange(len(self.fingerprints)) if self.copies is None else self.copies

    def _observations(self) -> Array:
        if self.copies is None:
            return self.fingerprints
        return np.asarray(self.fingerprints[np.unique(self.copies, return_index=True)[1]])


def row_fingerprints(schema: Schema, table: Table, rows: Array, target: Array) -> Array:
    """`table` is as the model reads it. Levels count by their spelling, even those that the model forgot."""

    def columns() -> Iterator[Array]:
        yield target
        if values := [column for column in schema.columns if column.levels is None]:
            yield from (own for _, own in Encoder(schema.with_columns(values)).features(table, rows))
        for column in schema.columns:
            if column.levels is not None:
                distinct, codes = table.coded(column.name, rows)
                yield _level_numbers(column, blank_markers(distinct, schema.missing)).take(codes)

    return fingerprints(columns())


def _level_numbers(column: Column, levels: pl.Series) -> Array:
    """For each level, and then for a missing value."""
    if column.is_identifier:  # which another file may number anew
        return np.append(np.where(levels.is_null().to_numpy(), nan, 0), nan)
    if column.has_numeric_levels:
        return np.append(levels.cast(pl.Float64, strict=False).to_numpy(), nan)
    spelt = as_text(levels).to_list()
    return np.array([*(nan if level is None else zlib.crc32(level.encode()) for level in spelt), nan])


def _is_in(keys: Array, known: Array) -> Array:
    return pl.Series(keys).is_in(pl.Series(known).implode()).to_numpy(writable=True)


def _in_blocks(new: Array, learnt: Array) -> Array:
    """Rows that follow each other just as in training. A sorted table repeats rows, so runs are compared."""
    (new_runs, lengths), (runs, _) = _runs(new), _runs(learnt)
    shares = np.unique(runs, return_counts=True)[1] / len(runs)
    bits_per_run = max(-log2((shares**2).sum()), 0.1)
    width = max(MIN_BLOCK_RUNS, ceil((log2(len(runs) * len(new_runs)) + CHANCE_BITS) / bits_per_run))
    if min(len(runs), len(new_runs)) < width:
        return np.zeros(len(new), bool)
    starts_block = _is_in(_windows(new_runs, width), _windows(runs, width))
    return np.repeat(np.convolve(starts_block, np.ones(width)) > 0, lengths)


def _runs(keys: Array) -> tuple[Array, Array]:
    """A key for each run of equal keys, and its length."""
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    lengths = np.diff(starts, append=len(keys))
    return keys[starts] + lengths.astype(np.uint64), lengths


def _windows(keys: Array, width: int) -> Array:
    hashes = np.zeros(len(keys) - width + 1, np.uint64)
    for start in range(width):
        hashes *= _ODD
        hashes += keys[start : start + len(hashes)]
    return hashes


def _whole_table(new: Array, learnt: Array) -> Array | None:
    """If `new` holds every learnt row, as often as it was learnt: those rows."""
    frame = pl.DataFrame({"key": new}).with_columns(turn=pl.int_range(pl.len()).over("key"))
    found = _times_known(new, *np.unique(learnt, return_counts=True)) > frame["turn"].to_numpy()
    return found if np.count_nonzero(found) == len(learnt) else None


def _times_known(new: Array, known: Array, counts: Array) -> Array:
    place = np.searchsorted(known, new) % len(known)
    return np.where(known[place] == new, counts[place], 0)


def _surplus(new: Array, known: Array, counts: Array) -> Array:
    """The matches beyond those that fresh rows would have, drawn at random: equal rows cannot be told apart.

    Leaving all of them out would leave only the rare rows, which are the hardest. A fresh row has n equals
    among the learnt ones about as often as a learnt row has n others (Good-Turing).
    """
    times = _times_known(new, known, counts)
    # Grouped as 0, 1, 2 to 3, 4 to 7 and so on.
    group, natural = np.frexp(times)[1], np.bincount(np.frexp(counts - 1)[1], counts, 64)
    expected = natural * np.count_nonzero(times == 0) / max(natural[0], 1)
    share_kept = expected / np.maximum(np.bincount(group, minlength=64), 1)
    return np.asarray((times > 0) & (np.random.default_rng(0).random(len(new)) >= share_kept[group]))
