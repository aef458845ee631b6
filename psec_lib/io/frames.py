"""Turn a table with one row per step into the columns of a batch, and back."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..checks import Array, shown
from ..labels import as_column, encode
from .cells import Text, entries
from .roles import (
    REQUIRED,
    VECTORS,
    Columns,
    Labels,
    Roles,
    check_roles,
    label_roles,
    locate,
    plain,
)

FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True)
FLAGS |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False)


def read_frame(
    frame: pd.DataFrame, columns: Columns | None, labels: Labels, one_step: bool
) -> dict[str, Any]:
    """The arguments of `Batch`. Errors name rows by the frame's index."""
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"Expected a DataFrame, not a {type(frame).__name__}.")
    names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if names:  # an index of episode and step is data too
        frame = frame.assign(**{str(name): frame.index.get_level_values(name) for name in names})
    roles = locate(frame.columns, columns, one_step)
    check_roles(roles, frame.columns, columns, one_step)
    if frame.iloc[:, roles["reward"][0]].hasnans:
        frame = frame.dropna(how="all")
    if frame.empty:
        raise ValueError("The table has a header but no rows.")
    if one_step:
        roles["next_state"] = roles["state"]
    flagged = {role: roles.pop(role) for role in ("terminated", "truncated")}
    data = {role: _values(frame, role, positions) for role, positions in roles.items() if positions}
    if "state" not in data:
        data["state"] = data["next_state"] = np.zeros(len(frame), dtype=int)
    _read_text(data, frame, roles, label_roles(labels))
    for role in ("episode", "step"):
        if role in data and (missing := pd.isna(data[role])).any():
            raise ValueError(f"{role} is missing in row {frame.index[np.argmax(missing)]}.")
    for role, positions in flagged.items():
        absent = np.full(len(frame), one_step and role == "terminated")
        data[role] = _flags(role, frame.iloc[:, positions[0]]) if positions else absent

    order = _time_order(data, frame.index)
    data, rows = {role: column[order] for role, column in data.items()}, frame.index[order]
    _close_episodes(data, rows)
    vectors = {f"{role}s": data[role] for role in VECTORS}
    flags = {role: data[role] for role in flagged}
    numbers = {"rewards": data["reward"], "propensities": data.get("propensity")}
    return vectors | flags | numbers | {"row_names": rows}


def write_frame(episode: Array, step: Array, columns: list[Array | None]) -> pd.DataFrame:
    table = {"episode": episode, "step": step}
    for role, column in zip((*REQUIRED, "truncated", "propensity"), columns, strict=True):
        if column is not None and column.ndim > 1:
            table |= {f"{role}_{i}": entry for i, entry in enumerate(column.T)}
        elif column is not None:
            table[role] = column
    return pd.DataFrame(table)


def _values(frame: pd.DataFrame, role: str, positions: list[int]) -> Array:
    numbered = re.fullmatch(rf"{plain(role)}\d+", plain(frame.columns[positions[0]]))
    vector = len(positions) > 1 or (numbered and role in VECTORS)
    cells = frame.iloc[:, positions if vector else positions[0]]
    values = cells.to_numpy()
    # A nullable column of integers with gaps becomes floats, which would round long ids.
    rounded = not vector and cells.dtype.kind in "iu" and values.dtype == float
    return as_column(cells) if rounded else values


def _read_text(data: dict[str, Array], frame: pd.DataFrame, roles: Roles, named: set[str]) -> None:
    """Text is labels, unless it is plainly numbers or vectors that pandas could not parse."""
    for role in {"state", "action"} - named:
        for position in roles[role] if data[role].dtype == object else ():
            cells = frame.iloc[:, position]
            if infer_dtype(cells) != "string" or not re.search(r"\d", str(cells.head(9).tolist())):
                continue
            text = Text(str(cells.name), cells)
            if len(roles[role]) == 1 and text.holds_vectors() and "." in "".join(text.distinct):
                data[role] = text.vectors()
                if role == "state":
                    following = frame.iloc[:, roles["next_state"][0]]
                    data["next_state"] = Text(str(following.name), following).vectors()
            else:
                text.check_no_slip(role, ".")


def _flags(role: str, column: pd.Series) -> Array:
    if column.dtype == bool:
        return column.to_numpy()
    try:
        codes, distinct = pd.factorize(column)  # a missing cell has code -1
    except TypeError:  # lists or arrays, as a vector environment of one lane gives
        codes, distinct = pd.factorize(column.map(str, na_action="ignore"))
    words = [" ".join(entries(str(cell))).casefold() for cell in distinct] + [""]
    if not (known := np.array([word in FLAGS for word in words])[codes]).all():
        position = np.argmin(known)
        row, cell = column.index[position], column.iloc[position]
        if not words[codes[position]]:
            raise ValueError(f"{role} is missing in row {row}.")
        raise ValueError(
            f"{role} must be true or false (or 1 or 0), but row {row} has {shown(cell)}."
        )
    return np.array([FLAGS.get(word, False) for word in words])[codes]


def _time_order(data: dict[str, Array], rows: pd.Index) -> Array | slice:
    if "step" in data:
        step = np.asarray(pd.to_numeric(data["step"], errors="coerce"))
        if step.dtype.kind == "f" and (bad := step != np.rint(step)).any():
            position = np.argmax(bad)
            raise ValueError(
                f"step must be a whole number, but row {rows[position]} has "
                f"{shown(data['step'][position])}."
            )
        data["step"] = step
    if "episode" not in data:
        return slice(None)
    if data["episode"].ndim > 1:
        raise ValueError("episode must be a single column.")
    episode = encode(data["episode"])[1]
    step = data["step"] if "step" in data else np.arange(len(rows))
    onward = (episode[1:] == episode[:-1]) & (step[1:] > step[:-1])
    if (onward | (episode[1:] > episode[:-1])).all():
        return slice(None)
    steps, rank = encode(step)
    return np.argsort(episode * len(steps) + rank)


def _close_episodes(data: dict[str, Array], rows: pd.Index) -> None:
    """Check episode and step against the flags, and mark unfinished episodes as truncated."""
    ended = data["terminated"] | data["truncated"]
    if "episode" in data:
        last = np.append(data["episode"][1:] != data["episode"][:-1], True)
        if (early := ended & ~last).any():
            position = np.argmax(early)
            raise ValueError(
                f"Row {rows[position]} ends an episode, but row {rows[position + 1]} continues "
                "it. Fix the flag, or the episode or step number."
            )
        data["truncated"], ended = last & ~data["terminated"], last
    if "step" in data and (gap := (np.diff(data["step"]) != 1) & ~ended[:-1]).any():
        position = np.argmax(gap)
        raise ValueError(
            f"Row {rows[position + 1]} is step {data['step'][position + 1]:.0f}, but follows step "
            f"{data['step'][position]:.0f} in row {rows[position]}. A step is missing or repeated."
        )
