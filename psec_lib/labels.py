"""Number the distinct states or actions of a batch, and look them up again."""

from collections.abc import Iterator, Set, ValuesView
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .checks import Array, detached


def as_column(values: Any) -> Array:
    """States or actions as an array, in the one form that batches, queries and policies share.

    Tuples become rows, and true and false become 1 and 0. In a mixed list, 1 and "1" stay apart.
    """
    if isinstance(values, Iterator | Set | ValuesView):
        values = list(values)
    column = np.asarray(values := detached(values))
    if column.dtype == object and column.ndim == 1 and len(column) and np.ndim(column[0]):
        return as_column(column.tolist())
    if column.dtype.kind in "Mm":
        return pd.Index(column.ravel()).to_numpy(dtype=object).reshape(column.shape)
    if column.dtype.kind in "US" or _rounds_ids(values, column):
        return np.array(values, dtype=object)
    return column.astype(np.int64) if column.dtype == bool else column


def _rounds_ids(values: Any, column: Array) -> bool:
    """numpy makes floats of integers that have gaps among them, or lie on both sides of 2⁶³."""
    if column.dtype != float or isinstance(values, np.ndarray) or not (abs(column) >= 2**53).any():
        return False
    return infer_dtype(np.array(values, dtype=object).ravel()) == "integer"


def flat_rows(column: Array) -> Array:
    """A state that is a matrix, or a tuple of tuples, is kept as one row."""
    return column.reshape(len(column), -1) if column.ndim > 2 else column


def is_discrete(column: Array) -> bool:
    return column.dtype.kind != "f"


def id_range(column: Array) -> int:
    """The size of an array that these values can index, or 0 if it would dwarf the column."""
    if column.ndim != 1 or column.dtype != np.int64 or not len(column):
        return 0
    # Read as unsigned, a negative id is huge, so one pass checks both ends.
    size = int(column.view(np.uint64).max()) + 1
    return size if size <= len(column) + 1024 else 0


def encode(column: Array) -> tuple[Array, Array]:
    """The distinct entries in sorted order, and each entry's position among them."""
    if size := id_range(column):
        present = np.zeros(size, dtype=bool)
        present[column] = True
        codes = column if present.all() else (np.cumsum(present) - 1)[column]
        return np.flatnonzero(present), codes
    if column.ndim > 1:
        if _is_wide(column):
            ranks = pd.factorize(_as_bytes(column), sort=True)[0]
        else:
            parts = [encode(part)[1] if part.dtype == object else part for part in column.T]
            ranks = pd.DataFrame(index=range(len(column))).groupby(parts).ngroup().to_numpy()
        rows, codes = examples(ranks)
        return column[rows], codes
    bits = len(column).bit_length()
    if column.dtype == np.int64 and bits > 17 and not column.view(np.uint64).max() >> (63 - bits):
        distinct, firsts, rows = sorted_with_rows(codes := column.copy())
        codes[rows] = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(rows)))
        return distinct, codes
    try:
        codes, distinct = pd.factorize(column, sort=True, size_hint=min(len(column), 1024))
    except TypeError:  # labels with no order, such as the members of an Enum
        codes, distinct = pd.factorize(column)
        order = np.argsort(list(map(repr, distinct)))
        codes, distinct = np.argsort(order)[codes], distinct[order]
    return distinct, codes


def sorted_with_rows(keys: Array) -> tuple[Array, Array, Array]:
    """Sort keys in place. It gives the distinct ones, where each begins, and where all came from.

    With each row's number in its key's low bits, a plain sort beats hashing and `argsort`.
    """
    bits = len(keys).bit_length()
    keys <<= bits
    keys |= (rows := np.arange(len(keys)))
    keys.sort()
    np.bitwise_and(keys, 2**bits - 1, out=rows)
    keys >>= bits
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return keys[firsts], firsts, rows


def examples(keys: Array) -> tuple[Array, Array]:
    """A row that holds each distinct key, and each row's position among those keys."""
    distinct, codes = encode(keys)
    rows = np.empty(len(distinct), dtype=int)
    rows[codes] = np.arange(len(codes))
    return rows, codes


def _is_wide(column: Array) -> bool:
    """pandas works a column at a time, which is slow for a state such as a picture."""
    return column.ndim == 2 and column.shape[1] > 32 and column.dtype.kind == "i"


def _as_bytes(rows: Array) -> Array:
    """One key for each row of integers, which sorts as the row does."""
    unsigned = (rows.astype(np.int64) ^ np.iinfo(np.int64).min).astype(">i8")
    return np.array([row.tobytes() for row in unsigned], dtype=object)


def grouped(keys: Array) -> Array:
    """Small numbers that are equal where these integer keys are: `encode` without the sorting."""
    return keys if id_range(keys) else pd.factorize(keys)[0]


def as_index(labels: Array) -> pd.Index:
    if labels.ndim > 1:
        return pd.MultiIndex.from_arrays(list(labels.T))
    return pd.Index(labels, dtype=labels.dtype, tupleize_cols=False)


def find(known: Array, queries: Array) -> Array:
    """The position of each query among the distinct labels `known`, or -1."""
    if not len(queries) or not len(known):
        return np.full(len(queries), -1)
    if queries.shape[1:] != known.shape[1:]:
        raise ValueError(
            f"Each state must have shape {known.shape[1:]}, as in the batch, "
            f"not {queries.shape[1:]}."
        )
    if known.ndim == 1 and known.dtype.kind == queries.dtype.kind == "i":
        position = np.minimum(np.searchsorted(known, queries), len(known) - 1)
        return np.where(known[position] == queries, position, -1)
    if _is_wide(known) and _is_wide(queries):
        known, queries = _as_bytes(known), _as_bytes(queries)
    return as_index(known).get_indexer(as_index(queries))


def find_as_text(names: pd.Index, labels: Array, positions: Array) -> Array:
    """Look again, by spelling, where `positions` is -1. A file may hold a number as text."""
    if (positions < 0).any() and names.nlevels == labels.ndim == 1 and names.map(str).is_unique:
        return np.where(positions < 0, names.map(str).get_indexer(labels.astype(str)), positions)
    return positions


@dataclass(frozen=True)
class Lookup:
    """A table of values, as a function. A state that is not in it has the value NaN."""

    states: Array
    values: Array

    def __call__(self, states: Array) -> Array:
        position = find(self.states, states)
        if self.states.dtype == object and states.dtype != object:
            position = find_as_text(as_index(self.states), states, position)
        return np.append(self.values, np.nan)[position]
