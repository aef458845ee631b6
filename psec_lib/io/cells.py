"""Columns of text as numbers, vectors or labels. A cell that fits none is named."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..checks import Array

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
# pandas' own `thousands=` drops the mark wherever it stands, and so reads 2,5 as 25.
THOUSANDS = {
    mark: re.compile(rf"(?<=\0)[+-]?[1-9]\d{{0,2}}([{other}'’\s]\d{{3}})+(?=[{mark}\0])")
    for mark, other in (".,", ",.")
}
# What numpy and torch print around a value: np.float64(...), tensor(..., dtype=...).
WRAPPER = re.compile(r"\b(np\.\w+|array|tensor)\(|np\.(?=True|False)|,\s*\w+=[^,)]+|(?<=e)_")
NUMBER_LIST = re.compile(
    r"(\[|\((?=.*,)|(array|tensor)\(\[)[\s\[(]*([-+.\d]|np\.|True|False)(?![^=]*['\"])", re.S
)
NUMBER_START = re.compile(r"\n([-+−.,\d]|[iI][nN][fF])")
SLIP = re.compile(r".*\d.*|[lIOo]")  # more likely a mistyped number than a name
AS_LABELS = "If these are names, pass labels=[{!r}]."


def numbers(cells: list[str], mark: str) -> Array:
    """The cells as numbers with this decimal mark, and NaN for any that is not one."""
    text = "\0".join(["", *(cell.replace("\0", "?") for cell in cells), ""]).replace("−", "-")
    text = THOUSANDS[mark].sub(lambda group: re.sub(r"[^-+\d]", "", group[0]), text)
    if mark == ",":
        text = text.translate(str.maketrans(",.", ".,"))
    spelt = np.array(text.split("\0")[1:-1], dtype=object)
    values = pd.to_numeric(spelt, errors="coerce")
    if values.dtype == np.int64:
        return values
    values = values.astype(float)
    found = np.isfinite(values)
    if (np.abs(values[found]) >= 2**53).any() and not re.search("[.eE]", "".join(spelt[found])):
        values = values.astype(object)  # long ids do not survive as floats
        values[found] = [int(cell) for cell in spelt[found]]
    else:
        values[found] = spelt[found].astype(float)  # pandas can be one bit out
    return values


def entries(cell: str) -> list[str]:
    """The values in a cell as Python prints a list, tuple, array or tensor, however nested."""
    return re.findall(r"[^\s,\[\]()]+", WRAPPER.sub("", cell))


def _vector(cell: str) -> list[Any] | None:
    if not re.fullmatch(r"\[.*\]|\(.*,.*\)|(array|tensor)\(\[.*\)", cell, re.S):
        return None
    try:
        spelt = [{"True": "1", "False": "0"}.get(entry, entry) for entry in entries(cell)]
        return [int(e) if e.lstrip("+-").isdigit() else float(e) for e in spelt] or None
    except ValueError:
        return None


class Text:
    """A column of text. Each distinct cell is converted once."""

    def __init__(self, name: str, cells: pd.Series) -> None:
        self.name, self.rows = name, cells.index
        # An empty cell has code -1. Without the hint, pandas sizes its table for every row.
        self.codes, distinct = pd.factorize(np.asarray(cells.array), size_hint=1024)
        self.distinct: list[str] = [cell.strip() for cell in distinct.tolist()]
        if self.distinct and re.fullmatch(r"(np\.\w+|tensor)\([^\[]*\)", self.distinct[0]):
            self.distinct = [" ".join(entries(cell)) for cell in self.distinct]

    @cached_property
    def joined(self) -> str:
        """The distinct cells, each between two line breaks, to be searched at once."""
        return "\n".join(["", *self.distinct, ""])

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes + 1)[1:]

    @cached_property
    def filled(self) -> Array:
        return np.array([len(c) > 4 or c.casefold() not in MISSING for c in self.distinct], bool)

    def where(self, index: Any) -> str:
        row = self.rows[np.argmax(self.codes == index)]
        return f"{self.distinct[index]!r} in row {row}, column {self.name!r}"

    def spread(self, values: Array) -> Array:
        if self.codes.min() < 0:
            long_ids = values.dtype.kind == "i" and (abs(values) >= 2**53).any()
            values = np.append(values.astype(object) if long_ids else values, np.nan)
        return values[self.codes]

    def words(self, values: Array) -> Array:
        """Which distinct cells are neither missing nor among these `numbers`."""
        words = pd.isna(values)
        return words & self.filled if words.any() else words

    def _check_names(self) -> None:
        for index, cell in enumerate(self.distinct if "#" in self.joined else ()):
            if SPREADSHEET_ERROR.fullmatch(cell):
                raise ValueError(f"{self.where(index)} is a spreadsheet's error value.")

    def labels(self) -> Array:
        self._check_names()
        return np.array([cell or None for cell in [*self.distinct, ""]], object).take(self.codes)

    def ranks(self) -> Array:
        """Each of the `labels` as its place in their sorted order."""
        self._check_names()
        spaced = [cell.replace("\xa0", " ") for cell in self.distinct]  # they look alike
        # Not numpy's own string type, whose sort can crash the process.
        names, _, ranks = np.unique(
            np.array(spaced, object), return_index=True, return_inverse=True
        )
        return self.spread(np.where(ranks, ranks, np.nan) if names[0] == "" else ranks)

    def numbers(self, mark: str, strict: bool = True) -> Array:
        """Unless `strict`, words become missing."""
        values = numbers(self.distinct, mark)
        if strict and (bad := self.words(values)).any():
            raise ValueError(
                f"{self.where(np.argmax(bad))} is not a number with the decimal mark {mark!r}."
            )
        return self.spread(values)

    def vectors(self) -> Array:
        """A list in each row. Words become missing."""
        cells = np.full(len(self.distinct) + 1, None)
        for index, cell in enumerate(self.distinct):
            cells[index] = _vector(cell)
            if cells[index] is None and re.match(r"[\[(]|(array|tensor)\(", cell):
                raise ValueError(f"{self.where(index)} is not a whole list of numbers.")
        return cells[self.codes]

    def typed(self, role: str, mark: str) -> Array:
        """States or actions: numbers if every cell is one, vectors likewise, or else labels."""
        if self.holds_vectors():
            return self.vectors()
        padded = re.search(r"\n0\d+\n", self.joined)  # 007 is a name, not 7
        if padded or not NUMBER_START.search(self.joined):
            return self.labels()
        values = numbers(self.distinct, mark)
        if self.words(values).any():
            self.check_no_slip(role, mark)
            return self.labels()
        if pd.isna(values).all():
            return self.labels()
        if (alike := self.spelt_twice(values)) is not None:
            raise ValueError(
                f"{self.where(alike[0])} and {self.where(alike[1])} are one number but two "
                f"spellings. Spell them alike. {AS_LABELS.format(role)}"
            )
        return self.spread(values)

    def holds_vectors(self) -> bool:
        """Lists of whole numbers beside words may be names; lists of fractions are not."""
        if not any(cell[-1:] in (")", "]") for cell in self.distinct[:9]):
            return False
        listed = [cell for cell in self.distinct if NUMBER_LIST.match(cell)]
        filled = self.filled.sum()
        return len(listed) == filled or (2 * len(listed) >= filled and "." in "".join(listed))

    def check_no_slip(self, role: str, mark: str) -> None:
        """Refuse a column of numbers that a few odd cells would turn into labels."""
        values = numbers(self.distinct, mark).astype(float)
        odd, finite = np.isnan(values) & self.filled, np.isfinite(values)
        numeric, others = self.counts[finite].sum(), self.counts[odd].sum()
        fractions = (values[finite] % 1 != 0).any()
        for index in np.flatnonzero(odd) if numeric else ():
            cell, alone = self.distinct[index], self.counts[index] == 1 and numeric >= others
            if fractions:
                slip = alone or numeric >= 4 * others or re.fullmatch(r"\W*\d+[.,]\d+\W+", cell)
            else:
                slip = alone and SLIP.fullmatch(cell)
            if slip:
                raise ValueError(
                    f"{self.where(index)} is not a number, as the other cells are. "
                    + AS_LABELS.format(role)
                )

    def spelt_twice(self, values: Array) -> tuple[int, int] | None:
        """Two cells such as 1.1 and 1.10, which may be two names. 1, +1 and 1.0 are just one."""
        first: dict[Any, tuple[int, str]] = {}
        for index in np.flatnonzero(pd.Index(values).duplicated(keep=False) & ~pd.isna(values)):
            spelling = re.sub(
                r"^\+|^-(?=[0.,]+$)|[.,]0*$", "", self.distinct[index].replace("−", "-")
            )
            if (earlier := first.setdefault(values[index], (int(index), spelling)))[1] != spelling:
                return earlier[0], int(index)
        return None


def check_mark(given: str) -> str:
    if given not in THOUSANDS:
        raise ValueError(f"decimal must be '.' or ',', not {given!r}.")
    return given


def decimal_mark(texts: list[Text], separator: str, elsewhere: dict[str, int]) -> str:
    """The mark that the file's numbers show. `elsewhere` counts the marks in other columns.

    Cells such as 1,250 show nothing, and one stray cell must not multiply them all by 1,000.
    """
    shown = {mark: float(elsewhere.get(mark, 0)) for mark in ".,"}
    doubtful: dict[str, list[tuple[int, Text, int]]] = {".": [], ",": []}
    for text in texts:
        marked = [i for i, cell in enumerate(text.distinct) if "." in cell or "," in cell][:1000]
        cells = [text.distinct[i] for i in marked]
        readable = [~pd.isna(numbers(cells, mark)) for mark in ".,"] if cells else [[], []]
        for index, cell, point, comma in zip(marked, cells, *readable, strict=True):
            # Between commas, a bare 1.250 is no number in the thousands.
            if point and comma and not (separator == "," and "." in cell):
                doubtful["." if "." in cell else ","].append((text.counts[index], text, index))
            elif point or comma:
                two_marks = cell.count(".") + cell.count(",") > 1  # 1.000,5 leaves no doubt
                shown["." if point else ","] += 1e9 if two_marks else text.counts[index]
    # With both marks about, the cells that disagree are named when they are converted.
    commas = shown[","] > 0 and (shown[","] >= shown["."] if separator != "," else not shown["."])
    mark, other = (",", ".") if commas else (".", ",")
    risked = doubtful[other] if shown[mark] else doubtful["."] + doubtful[","]
    usual = shown[mark] and (separator, mark) in ((",", "."), (";", ","))
    if sum(count for count, *_ in risked) > shown[mark] and not usual:
        _, text, index = risked[0]
        raise ValueError(
            f"{text.where(index)} could be a fraction or a number in the thousands. "
            "Pass decimal=',' or decimal='.' to say which mark is the decimal point."
        )
    return mark
