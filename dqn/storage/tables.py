"""Reading a run's CSV tables, however an editor or a spreadsheet has saved them since."""

import codecs
import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from dqn.errors import UserError
from dqn.storage.run_dir import METRICS
from dqn.system.arrays import Array

_SEPARATORS = ",;\t|"
_BLANK = f'{_SEPARATORS} "'
# By decimal mark. The other mark, a space or an apostrophe may come between thousands.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other}\s'\u2019]\d{{3}})+)"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_NOT_DIGITS = {mark: re.compile(rf"[^-+\deE{mark}]") for mark in _NUMBERS}


def read_columns(file: Path, columns: Sequence[str], is_closed: bool = True) -> Array:
    """[columns, rows], in the order of the first column, which counts steps or frames.

    A file that is absent has no rows. A last line with no end may be half written, and is left out
    unless the table `is_closed`.
    """
    rows = _read_file(file, columns, is_closed)
    return np.array([rows[column] for column in columns])


def salvage_columns(content: bytes, columns: Sequence[str]) -> Array:
    """As `read_columns`, without the rows that cannot be read. A bad header is a `ValueError`."""
    rows = _parse(content, columns, is_closed=True, salvage=True)
    return np.array([rows[column] for column in columns])


def read_metrics(run: Path, is_closed: bool = True) -> dict[str, Array]:
    """By name: steps and values, [2, points]."""
    rows = _read_file(run / METRICS, ["step", "value", "name"], is_closed)
    points = np.array([rows["step"], rows["value"]])
    return {name: points[:, rows["name"] == name] for name in dict.fromkeys(rows["name"])}


def _read_file(file: Path, columns: Sequence[str], is_closed: bool) -> Array:
    try:
        return _parse(file.read_bytes() if file.exists() else b"", columns, is_closed)
    except (OSError, ValueError) as error:
        raise UserError(f"{file} is damaged ({error}). Correct it, or delete it.") from None


def _parse(content: bytes, columns: Sequence[str], is_closed: bool, salvage: bool = False) -> Array:
    """A structured array, with a field for each column."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    fields = np.dtype([(column, object if column == "name" else float) for column in columns])
    rows = _as_we_write_it(text, columns, fields, is_closed)
    if rows is None:
        rows = np.array(list(_Spreadsheet(text, columns, is_closed).rows(salvage)), fields)
    return rows[rows[columns[0]].argsort(kind="stable")]


def _as_we_write_it(
    text: str, columns: Sequence[str], fields: np.dtype, is_closed: bool
) -> Array | None:
    """Many times faster than a cell at a time, which a report of a large sweep needs."""
    lines = text.split("\n")
    unended, header = lines.pop(), text[: text.find("\n")].strip().split(",")
    commas = len(lines) * (len(header) - 1) + unended.count(",")
    if len(lines) < 2 or (unended and is_closed) or '"' in text or text.count(",") != commas:
        return None
    with suppress(ValueError):
        wanted = [header.index(column) for column in columns]
        rows = np.loadtxt(lines[1:], fields, comments=None, delimiter=",", usecols=wanted, ndmin=1)
        numbers = np.array([rows[column] for column in columns if column != "name"])
        if np.isfinite(numbers).all() and not (numbers[0] % 1).any():
            return rows
    return None


class _Spreadsheet:
    def __init__(self, text: str, columns: Sequence[str], is_closed: bool) -> None:
        every_line = re.split(r"\r\n?|\n", text)
        lines = {number: line for number, line in enumerate(every_line, 1) if line.strip(_BLANK)}
        self._columns = columns
        self._cells: dict[int, list[str]] = {}  # by line number
        if len(lines) < 2 and "\0" not in text:
            return
        first, self._separator, self._header = _find_header(lines, columns)
        for number, line in lines.items():
            if number > first and line != lines[first]:
                self._cells[number] = _split(line, self._separator)
        if not is_closed or every_line[-1].count(self._separator) < len(self._header) - 1:
            self._cells.pop(len(every_line), None)

    def rows(self, salvage: bool) -> Iterator[tuple[float | str, ...]]:
        for line, cells in self._cells.items():
            with suppress(*[ValueError] * salvage):
                yield self._row(line, cells)

    def _row(self, line: int, cells: list[str]) -> tuple[float | str, ...]:
        if any(map(_readings, cells[len(self._header) :])):
            raise ValueError(
                f"line {line} has more cells than the header; take any {self._separator!r} out of "
                "its numbers"
            )
        values: list[float | str] = []
        for column in self._columns:
            index, is_count = self._header.index(column), column == self._columns[0]
            cell = cells[index] if index < len(cells) else ""
            try:
                values.append(cell if column == "name" else self._number(cell, is_count))
            except ValueError as error:
                raise ValueError(f"line {line}, column {column}: {error}") from None
        return tuple(values)

    def _number(self, cell: str, is_count: bool) -> float:
        readings = _readings(cell)
        if not readings:
            raise ValueError(f"{cell!r:.40} is not a number" if cell else "the cell is empty")
        if len(set(readings.values())) > 1:
            mark = self._decimal_mark
            # A spreadsheet may have put marks in the counts alone, and left the rest as text.
            if not mark or (is_count and mark in cell and self._separator != ","):
                raise ValueError(f"{cell} is ambiguous; write it without a thousands separator")
            value = readings[mark]
        else:
            value = next(iter(readings.values()))
        if is_count and value % 1:
            raise ValueError(f"{cell} is not a whole number")
        return value

    @cached_property
    def _decimal_mark(self) -> str | None:
        """Which one 1.168 or 1,168 has, if the cells that can be read only one way agree."""
        cells = [cell for row in self._cells.values() for cell in row]
        marks = {next(iter(each)) for each in map(_readings, cells) if len(each) == 1}
        if not marks and self._separator == "," and not any("," in cell for cell in cells):
            return "."
        return marks.pop() if len(marks) == 1 else None


def _readings(cell: str) -> dict[str, float]:
    """Its value by each decimal mark with which it is a finite number."""
    marks = (mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell))
    values = {mark: float(_NOT_DIGITS[mark].sub("", cell).replace(",", ".")) for mark in marks}
    return {mark: value for mark, value in values.items() if math.isfinite(value)}


def _split(line: str, separator: str) -> list[str]:
    try:
        cells: Iterable[str] = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell too long to be ours
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def _find_header(lines: dict[int, str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """Its line's number, its separator and its names. Titles may come above it."""
    missing = list(columns)
    for number, line in islice(lines.items(), 20):
        separator = max(_SEPARATORS, key=line.count)
        names = [cell.lower() for cell in _split(line.replace("\0", ""), separator)]
        missing = min(missing, [column for column in columns if column not in names], key=len)
        if not missing:
            return number, separator, names
    raise ValueError(f"it has no column {missing[0]}")
