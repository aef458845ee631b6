"""Find the table in a delimited file, as spreadsheets save them."""

import bz2
import codecs
import csv
import gzip
import io
import lzma
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
import pandas as pd

Source = str | PathLike[str] | IO[Any]
SEPARATORS, HEADER_SEARCH, PIECE = ",;\t|", 200, 2**19
UNPACK: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress, ".bz2": bz2.decompress, ".xz": lzma.decompress
}  # fmt: skip
OTHER_FORMATS = {
    b"PAR1": "a Parquet file. Use Batch.from_frame(pandas.read_parquet(...))",
    b"ARROW1": "a Feather file. Use Batch.from_frame(pandas.read_feather(...))",
    b"PK\x03\x04": "an Excel workbook or a zip archive. Save or unpack it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    b"\x89HDF": "an HDF5 file. For a Minari dataset, use Batch.from_minari",
    b"\x1f\x8b": "compressed. Give it a name that ends in .gz",
}
# Before version 3.1, pandas' quick ways round floats, and overlook a long row between two chunks.
EXACT: dict[str, Any] = {"low_memory": False, "float_precision": "round_trip"}
if tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1):
    EXACT = {}


@dataclass(frozen=True)
class Delimited:
    name: str
    data: Path | bytes  # a plain file stays on disk
    encoding: str
    header: list[str]
    separator: str
    above: int  # the lines before the header
    beginning: str  # the header and some rows

    @classmethod
    def open(
        cls, source: Source, encoding: str, score: Callable[[list[str]], float]
    ) -> "Delimited":
        """The header is the first line with the highest score, up to 1, under any separator."""
        name, data, encoding = _contents(source, encoding)
        best: tuple[float, list[str], str, int] | None = None
        with _lines(name, data, encoding) as lines:
            top = list(islice(lines, HEADER_SEARCH))
            for number, line in enumerate(top):
                for separator in SEPARATORS if line.strip() else "":
                    names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                    if (quality := score(names)) > (-1 if best is None else best[0]):
                        best = quality, [cell.strip() for cell in names], separator, number
                if best is not None and best[0] == 1:
                    break
        if best is None:
            raise ValueError(f"{name} is empty.")
        above = best[3]
        # pandas miscounts the lines to skip at a quotation mark, or a bare carriage return.
        if '"' in "".join(top[:above]) or any(line.endswith("\r") for line in top):
            with _lines(name, data, encoding, newline=None) as lines:
                text = "\n" * len(list(islice(lines, above))) + lines.read()
            data, encoding = text.encode(), "utf-8-sig"
        return cls(name, data, encoding, *best[1:], "".join(top[above:]))

    def cells(self, decimal: str | None = None, text: Collection[int] = ()) -> pd.DataFrame:
        """The rows that are not blank, indexed by line, with columns numbered from 0.

        Cells are text. Given a `decimal` mark, pandas types the columns that are not `text`.
        """
        width = len(self.header)
        # pandas would take extra cells in the first row for an index, and not complain.
        self._parse(header=None, nrows=2, dtype=object, skipinitialspace=True, skiprows=self.above)
        kinds = dict.fromkeys(text if decimal else range(width), object)
        read = partial(self._read, dtype=kinds or None, decimal=decimal or ".")
        # Empty lines at the very end can be skipped without changing any row's number.
        rows = self._rows_before_empty_end()
        if rows is not None and len(cells := read(skip_blank_lines=True)) == rows:
            read = partial(read, skip_blank_lines=True)
        else:
            cells = read()
        # A blank row has no last cell, so only those rows need a closer look.
        if (suspects := cells[width - 1].isna()).any():
            blank = cells[suspects]
            for position in range(width):
                column = blank[position]
                blank = blank[column.isna() | (column.astype(str).str.strip() == "")]
            cells = cells.drop(blank.index)
            if decimal and len(blank) and len(cells):  # they turned integers into floats or text
                skipped = [*range(self.above), *(blank.index - 1)]
                cells = read(skiprows=skipped).set_axis(cells.index)
        if cells.empty:
            raise ValueError(f"{self.name} has no rows of data under the header {self.header}.")
        return cells

    def as_text(self, columns: Collection[int], rows: pd.Index) -> pd.DataFrame:
        """Some of the `cells` again, as they are spelt."""
        return self._read(dtype=object, usecols=list(columns)).loc[rows]

    def _read(self, **options: Any) -> pd.DataFrame:
        cells = self._parse(
            header=0, names=range(len(self.header)), na_values=[""], keep_default_na=False,
            skipinitialspace=self._spaced_quotes,
            **{"skiprows": self.above, "skip_blank_lines": False} | EXACT | options,
        )  # fmt: skip
        cells.index += self.above + 2
        return cells

    def _parse(self, **options: Any) -> pd.DataFrame:
        mixed = warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning)
        with _lines(self.name, self.data, self.encoding) as lines, mixed:
            # Given a path, pandas reads on several cores.
            return pd.read_csv(
                self.data if isinstance(self.data, Path) else lines,
                sep=self.separator, encoding=self.encoding, compression=None, **options,
            )  # fmt: skip

    def _rows_before_empty_end(self) -> int | None:
        with _bytes(self.data) as stream:
            stream.seek(max(stream.seek(0, io.SEEK_END) - 4096, 0))
            tail = stream.read()
            if (breaks := tail[len(tail.rstrip(b"\r\n")) :].count(b"\n")) < 2:
                return None
            stream.seek(0)
            pieces = iter(partial(stream.read, PIECE), b"")
            return sum(piece.count(b"\n") for piece in pieces) - breaks - self.above

    @cached_property
    def _spaced_quotes(self) -> bool:
        """Elsewhere spaces do no harm, and skipping them makes pandas half as slow again."""
        return self._may_hold(lambda piece: b'"' in piece and b' "' in piece)

    def may_pad_with_zeros(self, decimal: str) -> bool:
        """Whether some cell may begin like 007, which pandas would read as 7."""
        mark = ord("." if decimal == self.separator else decimal)
        signs, edges = (
            np.isin(np.arange(256), list(characters.encode()))
            for characters in ("+-", f'\r\n "{self.separator}')
        )

        def padded(piece: bytes) -> bool:
            digit = (text := np.frombuffer(piece, np.uint8)) - ord("0") < 10
            leading = (text[3:-1] == ord("0")) & digit[4:] & (text[2:-2] != mark)
            before = np.flatnonzero(leading > digit[2:-2]) + 2
            before -= signs[text[before]]
            within = (text[before] == ord(" ")) & digit[before - 1]  # as in a date and its time
            return bool((edges[text[before]] & ~within).any())

        return self._may_hold(padded)

    @cached_property
    def may_have_exponents(self) -> bool:
        """Whether some cell may be spelt like 1E2."""

        def found(piece: bytes) -> bool:
            numeral = (text := np.frombuffer(piece, np.uint8)) - ord("+") < 15  # signs to digits
            return bool((numeral[:-2] & (text[1:-1] | 32 == ord("e")) & numeral[2:]).any())

        return self._may_hold(found)

    def _may_hold(self, found_in: Callable[[bytes], bool]) -> bool:
        """Search the file for a pattern of up to five ASCII characters."""
        if codecs.lookup(self.encoding).name.startswith(("utf-16", "utf-32")):
            return True
        with _bytes(self.data) as stream:
            while len(piece := stream.read(PIECE)) > 4:
                if found_in(piece):
                    return True
                stream.seek(-4, io.SEEK_CUR)
        return False


def _contents(source: Source, encoding: str) -> tuple[str, Path | bytes, str]:
    data: Path | bytes
    if isinstance(source, str | PathLike):
        name, data = str(source), Path(source).absolute()
        if data.suffix.lower() in UNPACK or not data.is_file():  # a pipe can be read only once
            unpack, data = UNPACK.get(data.suffix.lower(), bytes), data.read_bytes()
            try:
                data = unpack(data)
            except (OSError, EOFError, ValueError, lzma.LZMAError) as error:
                raise ValueError(f"{name} cannot be unpacked: {error}") from error
    elif hasattr(source, "read"):
        name, data = str(getattr(source, "name", "The file")), source.read()
        if isinstance(data, str):
            data, encoding = data.encode(), "utf-8-sig"
    else:
        raise ValueError(
            f"Expected a path or an open file, not a {type(source).__name__}. For a table in "
            "memory, use Batch.from_frame."
        )
    with _bytes(data) as stream:
        beginning = stream.read(8)
    for signature, advice in OTHER_FORMATS.items():
        if beginning.startswith(signature):
            raise ValueError(f"{name} is {advice}.")
    return name, data, encoding


def _bytes(data: Path | bytes) -> BinaryIO:
    return data.open("rb") if isinstance(data, Path) else io.BytesIO(data)


@contextmanager
def _lines(
    name: str, data: Path | bytes, encoding: str, newline: str | None = ""
) -> Iterator[IO[str]]:
    try:
        with io.TextIOWrapper(_bytes(data), encoding, newline=newline) as lines:
            yield lines
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {encoding} text. Save it as CSV UTF-8, or pass its encoding, "
            "such as encoding='cp1252' or 'utf-16'."
        ) from error
    except (pd.errors.ParserError, csv.Error) as error:
        raise ValueError(f"{name} is not a regular table: {str(error).strip()}") from error
