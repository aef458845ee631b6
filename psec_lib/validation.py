"""Check the columns of a batch, and name the row at fault."""

import operator
from typing import Any

import numpy as np
import pandas as pd

from .checks import Array, shown
from .labels import as_column, is_discrete


def validated(given: dict[str, Any], row_names: Any) -> list[Array]:
    """The columns of a batch, as private copies in their standard types."""

    def row(mask: Array) -> tuple[int, str]:
        position = int(np.argmax(mask))
        return position, f"row {position if row_names is None else row_names[position]}"

    lengths = {name: operator.length_hint(c) for name, c in given.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"Every column needs one entry per step, but the lengths are {lengths}.")
    if not lengths["states"]:
        raise ValueError("A batch needs at least one step: give each column as a list or array.")

    def flags(name: str) -> Array:
        column = np.asarray(given[name])
        if column.ndim != 1:
            raise ValueError(f"{name} needs one flag per step, not shape {column.shape}.")
        if column.dtype != bool and (bad := ~pd.Series(column).isin([0, 1]).to_numpy()).any():
            position, where = row(bad)
            raise ValueError(
                f"{name} must be true or false: {where} has {shown(column[position])}."
            )
        return column.astype(bool)

    def complete(name: str, column: Array) -> Array:
        if (bad := _missing(column)).any():
            raise ValueError(f"{name} is missing, NaN or infinite in {row(bad)[1]}. Fill it in.")
        return _narrowed(column)

    def numbers(name: str) -> Array:
        column = _column(name, given[name])
        if column.ndim != 1:
            raise ValueError(f"{name} needs one number per step, not shape {column.shape}.")
        if column.dtype == object:
            column = pd.to_numeric(column, errors="coerce")
        column = column.astype(float)
        if (bad := ~np.isfinite(column)).any():
            raise ValueError(f"{name} is missing or not a finite number in {row(bad)[1]}.")
        return column

    terminated = flags("terminated")
    truncated = flags("truncated") & ~terminated
    truncated[-1] = not terminated[-1]
    states = complete("states", _column("states", given["states"]))
    actions = complete("actions", _column("actions", given["actions"]))
    rewards, optional = numbers("rewards"), []
    if "propensities" in given:
        optional = [chances := numbers("propensities")]
        if (bad := (chances <= 0) | ((chances > 1) & is_discrete(actions))).any():
            raise ValueError(
                f"A propensity is the chance of the action that was taken, above 0 and at most 1, "
                f"but {row(bad)[1]} has {chances[row(bad)[0]]:g}."
            )

    for name, column in ("states", states), ("actions", actions):
        if (stray := _stray_text(column)).any():
            raise ValueError(
                f"{name} holds numbers, but {row(stray)[1]} has {shown(column[row(stray)[0]])}."
            )

    next_states = _column("next_states", given["next_states"])
    if next_states.ndim < states.ndim and pd.isna(next_states).all():
        next_states = np.full(states.shape, np.nan)
    if next_states.shape != states.shape:
        raise ValueError(
            f"states has shape {states.shape} but next_states has {next_states.shape}."
        )

    def filled(rows: Array) -> Array:
        """The next states, with each of these rows' own state in place of what it had."""
        mask = rows[:, None] if states.ndim > 1 else rows
        column = np.where(mask, states, next_states) if rows.any() else next_states
        return complete("next_states", column)

    next_states = filled(_missing(next_states) & terminated)
    if is_discrete(states) != is_discrete(next_states):
        # What stands after termination must not decide whether states are discrete.
        next_states = filled(terminated)
    if is_discrete(states) and next_states.dtype == float and (next_states % 1 == 0).all():
        next_states = next_states.astype(np.int64)
    if is_discrete(states) != is_discrete(next_states):
        if object in (states.dtype, next_states.dtype):
            states, next_states = states.astype(object), next_states.astype(object)
        else:
            states, next_states = states.astype(float), next_states.astype(float)

    differs = _any_in_row(next_states[:-1] != states[1:])
    if (broken := differs & ~(terminated | truncated)[:-1]).any():
        position, where = row(broken)
        raise ValueError(
            f"The episode breaks after {where}: it ends in {shown(next_states[position])}, but "
            f"the next step starts in {shown(states[position + 1])}. Check the spelling and the "
            "order of the rows, or mark that row as terminated or truncated."
        )
    return [states, actions, rewards, next_states, terminated, truncated, *optional]


def _column(name: str, values: Any) -> Array:
    try:
        column = as_column(_with_missing_vectors(values))
    except ValueError as error:
        raise ValueError(f"The entries of {name} must all have the same length.") from error
    return column.reshape(len(column), -1) if column.ndim > 2 else column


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
    if column.dtype != object or pd.api.types.infer_dtype(column.ravel()) == "string":
        return np.zeros(0, dtype=bool)
    fraction = np.vectorize(lambda cell: isinstance(cell, float) and cell % 1 != 0)(column)
    text = np.vectorize(lambda cell: isinstance(cell, str))(column)
    return _any_in_row(text & (fraction.sum(axis=0) > text.sum(axis=0)))


def _missing(column: Array) -> Array:
    if column.dtype.kind == "f":
        return _any_in_row(~np.isfinite(column))
    if pd.api.types.infer_dtype(column.ravel(), skipna=False) in ("string", "integer"):
        return np.zeros(len(column), dtype=bool)
    return _any_in_row(pd.isna(column))


def _any_in_row(mask: Array) -> Array:
    """Much faster than `mask.any(axis=1)` on long, narrow arrays with few true entries."""
    if mask.ndim == 1:
        return mask
    rows = np.zeros(len(mask), dtype=bool)
    rows[np.flatnonzero(mask) // mask.shape[1]] = True
    return rows


def _narrowed(column: Array) -> Array:
    """A private copy as int64, float64 or labels."""
    if column.dtype == object:
        kind = pd.api.types.infer_dtype(column.ravel())
        if kind not in ("integer", "floating", "mixed-integer-float"):
            return column.copy()
        column = np.array(column.tolist())
    if column.dtype.kind == "f":
        whole = column.ndim == 1 and (column == np.rint(column)).all()
        return column.astype(np.int64 if whole and np.abs(column).max() < 2**53 else float)
    fits = column.dtype.kind == "i" or (column.dtype.kind == "u" and column.max() < 2**63)
    return column.astype(np.int64 if fits else object)
