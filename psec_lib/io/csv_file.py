"""Read a log from a delimited file."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..checks import Array
from .cells import MISSING, Text, check_mark, decimal_mark, numbers
from .delimited import Delimited, Source
from .frames import read_frame
from .roles import VECTORS, Columns, Labels, Roles, check_roles, label_roles, locate, needed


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
        found = locate(cells, columns, one_step)
        return float(np.mean([bool(found[role]) for role in needed(one_step)]))

    named, file = label_roles(labels), Delimited.open(source, encoding, roles_found)
    header, roles = file.header, locate(file.header, columns, one_step)
    check_roles(roles, header, columns, one_step)
    if not one_step and len(roles["state"]) != len(roles["next_state"]):
        raise ValueError(f"state and next_state need the same number of columns in {header}.")
    log = _Log(file, roles, named, _likely_mark(file) if decimal is None else check_mark(decimal))
    if decimal is None:
        log.settle_mark()
    rows, values = log.cells.index, log.converted()
    series = {p: pd.Series(column, rows, column.dtype, copy=False) for p, column in values.items()}
    frame = pd.DataFrame(series, copy=False).set_axis([header[p] for p in values], axis=1)
    return read_frame(frame, columns, ("state", "action"), one_step)


class _Log:
    """A file's columns by position: `parsed` where pandas' numbers lose nothing, else `texts`."""

    def __init__(self, file: Delimited, roles: Roles, named: set[str], mark: str) -> None:
        self.file, self.roles, self.named, self.mark = file, roles, named, mark
        unnamed = [roles[role] for role in VECTORS if role not in named]
        self.quantities = roles["reward"] + roles["step"] + roles["propensity"]
        self.coordinates = [p for found in unnamed if len(found) > 1 for p in found]
        self.lone = [found[0] for found in unnamed if len(found) == 1]
        self.flags = roles["terminated"] + roles["truncated"]
        self.cells = file.cells(mark, text=[p for role in named for p in roles[role]])
        self.parsed = self._safely_parsed()
        self.texts: dict[int, Text] = {}
        used = {p for found in roles.values() for p in found}
        self._as_text(used - {*self.flags, *self.parsed})

    def _safely_parsed(self) -> dict[int, Array]:
        cells, ids = self.cells, {*self.lone, *self.roles["episode"]}
        wanted = {*self.quantities, *self.coordinates, *ids}
        parsed = {p: cells[p].to_numpy() for p in wanted if cells[p].dtype.kind in "if"}
        # Among ids, spelling may matter: 007 is a name, and 1.1 and 1.10 or 100 and 1E2 may be two.
        ids = ids & set(parsed) - set(self.roles["next_state"])
        unsure = set(ids) if ids and self.file.may_pad_with_zeros(self.mark) else set()
        for p in (p for p in wanted - {*self.quantities} if cells[p].dtype == float):
            whole = not _fractions(parsed[p])
            if whole and not cells[p].abs().max() < 2**53:
                unsure.add(p)  # a missing cell turns long ids into rounded floats
            elif p in ids and (self.file.may_have_exponents if whole else not cells[p].is_unique):
                unsure.add(p)
        return {p: values for p, values in parsed.items() if p not in unsure}

    def _as_text(self, positions: Collection[int]) -> None:
        typed = {p for p in positions if infer_dtype(self.cells[p]) != "string"}
        again = self.file.as_text(typed, self.cells.index) if typed else self.cells
        for p in positions:
            self.texts[p] = Text(self.file.header[p], (again if p in typed else self.cells)[p])
            self.parsed.pop(p, None)

    def settle_mark(self) -> None:
        """Keep the guessed decimal mark if the numbers bear it out, or else judge by spelling."""
        parsed, texts, separator = self.parsed, self.texts, self.file.separator
        # Between commas, a bare 1.250 is a fraction, and a lone state "1,2" is a label.
        commas, evidence = separator == ",", self.quantities + self.coordinates
        if not commas:
            evidence += [p for p in self.lone if p in parsed or _looks_numeric(texts[p])]
        elif texts.keys().isdisjoint(evidence):
            return

        def judged(shown: int) -> str:
            witnesses = [texts[p] for p in evidence if p in texts]
            return decimal_mark(witnesses, separator, {self.mark: shown})

        shown = sum(_fractions(parsed[p], commas) for p in evidence if p in parsed)
        if not ((shown or commas) and judged(shown) == self.mark):
            self._as_text([p for p in parsed if parsed[p].dtype == float])
            self.mark = judged(0)

    def converted(self) -> dict[int, Array]:
        """Every column that has a role, as numbers, vectors or labels."""
        roles, texts, mark = self.roles, self.texts, self.mark
        values = self.parsed | {p: self.cells[p].to_numpy() for p in self.flags}
        values |= {p: texts[p].numbers(mark) for p in self.quantities if p in texts}
        values |= {p: _episode_numbers(texts[p], mark) for p in roles["episode"] if p in texts}
        for role in "action", "state":
            for p in set(roles[role]) - set(values):
                values[p] = texts[p].labels() if role in self.named else texts[p].typed(role, mark)
        for state, p in zip(roles["state"], roles["next_state"], strict=False):
            example = next((cell for cell in values[state] if cell is not None), None)
            if isinstance(example, str | list):
                self._as_text({p} - set(texts))
                values[p] = texts[p].labels() if isinstance(example, str) else texts[p].vectors()
            elif p in texts:
                # Words such as "end" become missing, which is allowed on a terminated row.
                values[p] = texts[p].numbers(mark, strict=False)
        return values


def _likely_mark(file: Delimited) -> str:
    commas = file.separator != "," and re.search(r"\d,\d", file.beginning)
    return "," if commas else "."


def _fractions(values: Array, any_kind: bool = True) -> int:
    """A count of fractions, or of those that cannot have been spelt like 1,250 or 1e-05."""
    for sample in (values[:1000], values) if values.dtype == float else ():
        sizes = np.abs(sample[sample > np.floor(sample)])
        if count := np.sum(any_kind | ((sizes > 0.001) & (sizes != sizes.round(3)))):
            return int(count)
    return 0


def _looks_numeric(text: Text) -> bool:
    """Whether most of the column is numbers, under one mark or the other."""
    point, comma = (~pd.isna(numbers(text.distinct[:1000], mark)) for mark in ".,")
    return bool(np.mean(point | comma) > 0.5) if text.distinct else False


def _episode_numbers(text: Text, mark: str) -> Array:
    """Their own numbers where that loses nothing, so that episode 10 comes after episode 9."""
    first = text.distinct[:1]
    if first and first[0].casefold() not in MISSING and pd.isna(numbers(first, mark)[0]):
        return text.ranks()
    values = numbers(text.distinct, mark)
    named = text.words(values).any() or text.spelt_twice(values)
    return text.ranks() if named else text.spread(values)
