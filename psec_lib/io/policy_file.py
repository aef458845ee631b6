"""Read a policy from a delimited file."""

import re

import numpy as np
import pandas as pd

from ..checks import Array
from ..labels import as_column, as_index
from .cells import Text, check_mark, numbers
from .delimited import Delimited, Source
from .roles import locate, plain

TOTALS = re.compile(r"(grand)?(total|sum)s?|mean|average")
ROW_NUMBERS = re.compile(r"(unnamed\d+|index|level\d+)?")  # what pandas calls an index


def read_policy(
    path: Source, *, decimal: str | None = None, encoding: str = "utf-8-sig"
) -> pd.DataFrame:
    """Read a policy table: a column headed "state", then a column of probabilities per action.

    Probabilities may be percentages, and a vector state may take columns state_0, state_1 and so
    on. Row numbers, remarks and totals are passed over. The file is otherwise read as by
    `Batch.from_csv`.

    Returns:
        A DataFrame with a row for each state and a column for each action.

    Example:
        >>> from io import StringIO
        >>> pl.read_policy(StringIO("state,left,right\\nA,25%,75%"))
           left  right
        A  0.25   0.75
    """
    file = Delimited.open(path, encoding, _looks_like_header)
    header, cells = file.header, file.cells()
    keys = locate(header, None)["state"] or [0] * _is_saved_index(header)
    if not keys:
        raise ValueError(f"{file.name} needs a header with a column called state, not {header}.")
    texts = {
        p: Text(header[p], cells[p].str.replace(r"\s*%\s*$", "e-2", regex=True))
        for p in range(len(header))
        if p not in keys
    }
    texts = {p: text for p, text in texts.items() if _has_numbers(text)}
    if not texts:
        raise ValueError(f"{file.name} has no column of probabilities among {header}.")
    # No probability is in the thousands, so 1,000 is not ambiguous here.
    commas = any("," in cell for text in texts.values() for cell in text.distinct)
    mark = check_mark(decimal or ("," if commas else "."))
    table = pd.DataFrame(
        {p: text.numbers(mark) for p, text in texts.items()}, cells.index, dtype=float
    )
    table = _without_extras(table, header, cells[keys[0]].fillna(""))

    states = [_names(Text("state", cells.loc[table.index, p]), mark) for p in keys]
    missing = table.isna().any(axis=1) | np.any([pd.isna(part) for part in states], axis=0)
    if missing.any():
        raise ValueError(f"A cell is empty in row {missing.idxmax()}. Write 0 for never.")
    if not _sums_to_one(table).any():
        raise ValueError(
            f"The probabilities in row {table.index[0]} sum to {table.iloc[0].sum():g}, and no "
            f"row's sum to 1. Is each of {[header[p] for p in table.columns]} an action?"
        )
    actions = _names(Text("header", pd.Series([header[p] for p in table.columns])), mark)
    index = as_index(as_column(states[0] if len(keys) == 1 else np.column_stack(states)))
    return pd.DataFrame(table.to_numpy(), index, actions)


def _looks_like_header(cells: list[str]) -> float:
    if len(cells) > 1 and locate(cells, None)["state"]:
        return 1.0
    return 0.5 * _is_saved_index(cells)


def _is_saved_index(header: list[str]) -> bool:
    """`frame.to_csv()` leaves the heading of the states empty."""
    return len(header) > 1 and not header[0].strip() and all(header[1:])


def _has_numbers(text: Text) -> bool:
    return bool(text.name) and any(not pd.isna(numbers(text.distinct, mark)).all() for mark in ".,")


def _sums_to_one(table: pd.DataFrame) -> pd.Series:
    return (table.sum(axis=1) - 1).abs() < 0.02


def _without_extras(table: pd.DataFrame, header: list[str], states: pd.Series) -> pd.DataFrame:
    """An action or a state may be called "total" too, so a name alone is not enough."""
    extras = [
        p
        for p in table
        if TOTALS.fullmatch(plain(header[p])) or ROW_NUMBERS.fullmatch(plain(header[p]))
    ]
    if extras and _sums_to_one(table.drop(columns=extras)).sum() > _sums_to_one(table).sum():
        table = table.drop(columns=extras)
    if len(table) > 1 and TOTALS.fullmatch(plain(states.iloc[-1])):
        above, last = table.iloc[:-1], table.iloc[-1]
        if not _sums_to_one(table).iloc[-1] or np.allclose(last, above.mean(), atol=0.005):
            return above
    return table


def _names(text: Text, mark: str) -> Array:
    """Each state or action stands once here, so two spellings are two names."""
    values = numbers(text.distinct, mark)
    if not text.holds_vectors() and (text.words(values).any() or text.spelt_twice(values)):
        return text.labels()
    return text.typed("state", mark)
