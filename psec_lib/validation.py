"""Check the columns of a batch, and name the row at fault."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from .checks import Array, detached, shown
from .labels import as_column, flat_rows, is_discrete


def validated(row_names: Any = None, copy: bool = True, **given: Any) -> list[Array]:
    """The columns of a batch in their standard types. Those that nobody else holds need no copy."""
    given = {name: detached(column) for name, column in given.items()}
    if given.get("truncated") is None:
        given["truncated"] = np.zeros(np.shape(given["terminated"]), dtype=bool)
    if given.get("propensities") is None:
        given.pop("propensities", None)
    lengths = {name: operator.length_hint(column) for name, column in given.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"Every column needs one entry per step, but the lengths are {lengths}.")
    if not lengths["states"]:
        raise ValueError("A batch needs at least one step: give each column as a list or array.")

    read = _Reader(given, range(lengths["states"]) if row_names is None else row_names, copy)
    terminated = read.flags("terminated")
    truncated = read.flags("truncated") & ~terminated
    truncated[-1] = not terminated[-1]
    states, actions = (read.complete(name, read.column(name)) for name in ("states", "actions"))
    rewards = read.numbers("rewards")
    optional = [read.propensities(actions)] if "propensities" in given else []
    states, next_states = read.both_states(states, terminated)

    differs = _any_in_row(next_states[:-1] != states[1:])
    if (broken := differs & ~(terminated | truncated)[:-1]).any():
        position = np.argmax(broken)
        raise ValueError(
            f"The episode breaks after {read.row(broken)}: it ends in "
            f"{shown(next_states[position])}, but the next step starts in "
            f"{shown(states[position + 1])}. Check the spelling and the order of the rows, or "
            "mark that row as terminated or truncated."
        )
    return [states, actions, rewards, next_states, terminated, truncated, *optional]


@dataclass(frozen=True)
class _Reader:
    given: dict[str, Any]
    row_names: Any
    copy: bool

    def row(self, bad: Array, column: Array | None = None) -> str:
        """The first bad row, and what the column has there."""
        where = f"row {self.row_names[int(np.argmax(bad))]}"
        return where if column is None else f"{where} has {shown(column[np.argmax(bad)])}"

    def column(self, name: str) -> Array:
        try:
            column = as_column(_with_missing_vectors(self.given[name]))
        except ValueError as error:
            raise ValueError(f"The entries of {name} must all have the same length.") from error
        return flat_rows(column)

    def flags(self, name: str) -> Array:
        if (column := np.asarray(self.given[name])).ndim != 1:
            raise ValueError(f"{name} needs one flag per step, not shape {column.shape}.")
        if column.dtype != bool and (bad := ~pd.Series(column).isin([0, 1]).to_numpy()).any():
            raise ValueError(f"{name} must be true or false: {self.row(bad, column)}.")
        return column.astype(bool)

    def numbers(self, name: str) -> Array:
        if (column := self.column(name)).ndim != 1:
            raise ValueError(f"{name} needs one number per step, not shape {column.shape}.")
        if column.dtype == object:
            column = pd.to_numeric(column, errors="coerce")
        if not (finite := np.isfinite(column := column.astype(float, copy=self.copy))).all():
            raise ValueError(f"{name} is missing or not a finite number in {self.row(~finite)}.")
        return column

    def propensities(self, actions: Array) -> Array:
        chances = self.numbers("propensities")
        if (bad := (chances <= 0) | ((chances > 1) & is_discrete(actions))).any():
            raise ValueError(
                "A propensity is the chance of the action that was taken, above 0 and at most 1, "
                f"but {self.row(bad)} has {chances[bad][0]:g}."
            )
        return chances

    def complete(self, name: str, column: Array) -> Array:
        """The column as int64, float64 or labels, with nothing missing."""
        kind = infer_dtype(column.ravel("K"), skipna=False)
        if kind not in ("string", "integer") and (bad := _missing(column)).any():
            raise ValueError(f"{name} is missing, NaN or infinite in {self.row(bad)}. Fill it in.")
        if column.dtype == object and kind in ("integer", "floating", "mixed-integer-float"):
            column = as_column(column.tolist())
        mixed = (
            column.dtype == object and kind not in ("string", "integer") and name != "next_states"
        )
        if mixed and (stray := _stray_text(column)).any():
            raise ValueError(f"{name} holds numbers, but {self.row(stray, column)}.")
        return column.astype(_standard_type(column), copy=self.copy)

    def both_states(self, states: Array, terminated: Array) -> tuple[Array, Array]:
        """The states and next states, of one kind. After termination anything may stand."""
        given = self.column("next_states")
        if given.ndim < states.ndim and pd.isna(given).all():
            given = np.full(states.shape, np.nan)
        if given.shape != states.shape:
            raise ValueError(f"states has shape {states.shape} but next_states has {given.shape}.")

        def filled(column: Array, rows: Array) -> Array:
            if len(rows):
                kinds = (column.dtype, states.dtype)
                column = column.astype(object if object in kinds else np.result_type(*kinds))
                column[rows] = states[rows]
            return self.complete("next_states", column)

        ends = np.flatnonzero(terminated)
        following = filled(given, ends[_missing(given[ends])])
        if is_discrete(states) != is_discrete(following):
            # What stands after termination must not decide whether states are discrete.
            following = filled(following, ends)
        if is_discrete(states) == is_discrete(following):
            return states, following
        if is_discrete(states) and ((following % 1 == 0) & (abs(following) < 2**63)).all():
            return states, following.astype(np.int64)
        common = object if object in (states.dtype, following.dtype) else float
        return states.astype(common), following.astype(common)


def _with_missing_vectors(values: Any) -> Any:
    """Among vectors, a missing one may be written as a single None, NaN or word."""
    if getattr(values, "ndim", 1) > 1 or getattr(values, "dtype", np.dtype(object)).kind != "O":
        return values
    cells = values.to_numpy() if isinstance(values, pd.Series) else values
    example: Any = next((cell for cell in cells if np.ndim(cell) or not pd.isna(cell)), None)
    if not np.ndim(example):
        return values
    absent = np.full(np.shape(example), np.nan)
    return [cell if np.ndim(cell) else absent for cell in cells]


def _stray_text(column: Array) -> Array:
    """Rows with text in a column of fractions, which must not turn them all into labels."""
    fraction = np.vectorize(lambda cell: isinstance(cell, float) and cell % 1 != 0)(column)
    text = np.vectorize(lambda cell: isinstance(cell, str))(column)
    return _any_in_row(text & (fraction.sum(axis=0) > text.sum(axis=0)))


def _missing(column: Array) -> Array:
    if column.dtype != object:
        return _any_in_row(~np.isfinite(column))
    infinite = pd.Series(column.ravel(), dtype=object).isin([np.inf, -np.inf]).to_numpy()
    return _any_in_row(pd.isna(column) | infinite.reshape(column.shape))


def _any_in_row(mask: Array) -> Array:
    """Much faster than `mask.any(axis=1)` on long, narrow arrays with few true entries."""
    if mask.ndim == 1 or mask.flags.f_contiguous:
        return mask if mask.ndim == 1 else np.asarray(mask.any(axis=1))
    rows = np.zeros(len(mask), dtype=bool)
    rows[np.flatnonzero(mask) // mask.shape[1]] = True
    return rows


def _standard_type(column: Array) -> type:
    if column.dtype.kind == "f":
        whole = column.ndim == 1 and (column == np.rint(column)).all()
        return np.int64 if whole and float(np.abs(column).max()) < 2**53 else float
    fits = column.dtype.kind == "i" or (column.dtype.kind == "u" and column.max() < 2**63)
    return np.int64 if fits else object
