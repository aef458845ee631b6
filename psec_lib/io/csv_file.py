"""Read a log from a delimited file."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..checks import Array
from .cells import Text, check_mark, decimal_mark, numbers
from .delimited import Delimited, Source
from .frames import (
    ONE_STEP,
    REQUIRED,
    VECTORS,
    Columns,
    Labels,
    check_roles,
    label_roles,
    locate,
    read_frame,
)


def read_csv(
    source: Source,
    columns: Columns | None,
    labels: Labels,
    decimal: str | None,
    encoding: str,
    one_step: bool,
) -> dict[str, Any]:
    """The arguments of `Batch`. Errors name rows by their line in the file."""

    def roles_found(cells: list[str]) -> float:
        found, needed = locate(cells, columns, one_step), ONE_STEP if one_step else REQUIRED
        return sum(bool(found[role]) for role in needed) / len(needed)

    named, file = label_roles(labels), Delimited.open(source, encoding, roles_found)
    header, roles = file.header, locate(file.header, columns, one_step)
    check_roles(roles, header, columns, one_step)
    if not one_step and len(roles["state"]) != len(roles["next_state"]):
        raise ValueError(f"state and next_state need the same number of columns in {header}.")
    quantities = roles["reward"] + roles["step"] + roles["propensity"]
    unnamed = [roles[role] for role in VECTORS if role not in named]
    parts = [p for found in unnamed if len(found) > 1 for p in found]
    lone = [found[0] for found in unnamed if len(found) == 1]
    flags = roles["terminated"] + roles["truncated"]

    guess = _likely_mark(file) if decimal is None else check_mark(decimal)
    cells = file.cells(guess, text=[p for role in named for p in roles[role]])
    ids = set(lone + roles["episode"]) - set(roles["next_state"])
    values = _parsed(file, cells, {*quantities, *parts, *lone, *roles["episode"]}, ids, guess)
    used = {p for found in roles.values() for p in found} - set(flags)
    texts = _texts(file, cells, used - set(values))
    # Between commas, a bare 1.250 is a fraction, and a lone state "1,2" is a label.
    commas = file.separator == ","
    numeric = [p for p in lone if not commas and (p in values or _looks_numeric(texts[p]))]
    evidence = quantities + parts + numeric

    def mark_of(shown: int) -> str:
        witnesses = [texts[p] for p in evidence if p in texts]
        return decimal_mark(witnesses, file.separator, {guess: shown})

    mark, shown = guess, sum(_fractions(values[p], commas) for p in evidence if p in values)
    if decimal is None and not ((shown or commas) and mark_of(shown) == guess):
        texts |= _texts(file, cells, {p for p in values if values[p].dtype == float})
        values = {p: values[p] for p in values if p not in texts}
        mark = mark_of(0)

    values |= {p: cells[p].to_numpy() for p in flags}
    values |= {p: texts[p].numbers(mark) for p in quantities if p in texts}
    values |= {p: _episode_names(texts[p], mark) for p in roles["episode"] if p in texts}
    for role in "action", "state":
        for p in set(roles[role]) - set(values):
            values[p] = texts[p].labels() if role in named else texts[p].typed(role, mark)
    for state, following in zip(roles["state"], roles["next_state"], strict=not one_step):
        example = next((cell for cell in values[state] if cell is not None), None)
        if isinstance(example, str | list):
            text = texts.get(following) or _texts(file, cells, {following})[following]
            values[following] = text.labels() if isinstance(example, str) else text.vectors()
        elif following in texts:
            # Words such as "end" become missing, which is allowed on a terminated row.
            values[following] = texts[following].numbers(mark, strict=False)
    series = {p: pd.Series(v, cells.index, v.dtype, copy=False) for p, v in values.items()}
    frame = pd.DataFrame(series, copy=False).set_axis([header[p] for p in values], axis=1)
    return read_frame(frame, columns, ("state", "action"), one_step)


def _likely_mark(file: Delimited) -> str:
    with file.from_header() as lines:
        commas = file.separator != "," and re.search(r"\d,\d", lines.read(2**16))
    return "," if commas else "."


def _parsed(
    file: Delimited, cells: pd.DataFrame, wanted: set[int], ids: set[int], mark: str
) -> dict[int, Array]:
    """The columns in which pandas' numbers lose nothing. Only the others are studied as text.

    Among `ids`, spelling may matter: 007 is a name, and 1.1 and 1.10 may be two.
    """
    parsed = {p: cells[p].to_numpy() for p in wanted if cells[p].dtype.kind in "if"}
    unsure = set(ids) if ids & set(parsed) and file.may_pad_with_zeros(mark) else set()
    for p in (p for p in parsed if parsed[p].dtype == float):
        # A missing cell turns long ids into rounded floats.
        rounded = not _fractions(parsed[p]) and not cells[p].abs().max() < 2**53
        if rounded or (p in ids and not cells[p].is_unique):
            unsure.add(p)
    return {p: values for p, values in parsed.items() if p not in unsure}


def _fractions(values: Array, any_kind: bool = True) -> int:
    """A count of fractions, or of those that cannot have been spelt like 1,250 or 1e-05."""
    for sample in (values[:1000], values) if values.dtype == float else ():
        sizes = np.abs(sample[sample > np.floor(sample)])
        if count := np.sum(any_kind | ((sizes > 0.001) & (sizes != sizes.round(3)))):
            return int(count)
    return 0


def _texts(file: Delimited, cells: pd.DataFrame, positions: set[int]) -> dict[int, Text]:
    typed = {p for p in positions if infer_dtype(cells[p]) != "string"}
    again = file.as_text(typed, cells.index) if typed else cells
    return {p: Text(file.header[p], (again if p in typed else cells)[p]) for p in positions}


def _looks_numeric(text: Text) -> bool:
    """Whether most of the column is numbers, under one mark or the other."""
    numeric = ~pd.isna(numbers(text.distinct[:1000], ".")) | ~pd.isna(
        numbers(text.distinct[:1000], ",")
    )
    return bool(2 * numeric.sum() > len(numeric))


def _episode_names(text: Text, mark: str) -> Array:
    """Numbers where that loses nothing, so that episode 10 comes after episode 9."""
    values = numbers(text.distinct, mark)
    named = text.words(values).any() or text.spelt_twice(values)
    return text.labels() if named else text.spread(values)
