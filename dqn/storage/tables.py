"""Reading a run's CSV tables, however an editor or a spreadsheet has saved them since."""

import codecs
import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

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

_Rows = dict[int, str]  # by line number


def read_columns(
    content: bytes, columns: Sequence[str], is_closed: bool = True
) -> NDArray[np.float64]:
    """[columns, rows], in the order of the first column, which counts steps or frames.

    A `ValueError` says what is wrong, and where. A last line with no end may be half written, and
    is left out unless the table `is_closed`.
    """
    table = _Table(content, columns, is_closed)
    return table.numbers(table.rows, columns)


def salvage_columns(content: bytes, columns: Sequence[str]) -> NDArray[np.float64]:
    """As `read_columns`, without the rows that cannot be read."""
    table = _Table(content, columns, is_closed=True)
    return table.numbers(table.rows, columns, salvage=True)


def read_metrics(content: bytes, is_closed: bool = True) -> dict[str, NDArray[np.float64]]:
    """Of `metrics.csv`, by name: steps and values, [2, points]."""
    table = _Table(content, ["step", "value", "name"], is_closed)
    by_name: dict[str, _Rows] = defaultdict(dict)
    for line, row in table.rows.items():
        by_name[table.cell(table.cells(row), "name")][line] = row
    return {name: table.numbers(rows, ["step", "value"]) for name, rows in by_name.items()}


class _Table:
    def __init__(self, content: bytes, columns: Sequence[str], is_closed: bool) -> None:
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
        every_line = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        lines = {number: line for number, line in enumerate(every_line, 1) if line.strip(_BLANK)}
        self.rows: _Rows = {}
        if len(lines) < 2 and "\0" not in text:
            return
        first, self._separator, self._header = _find_header(lines, columns)
        self.rows = {n: line for n, line in lines.items() if n > first and line != lines[first]}
        if not is_closed or every_line[-1].count(self._separator) < len(self._header) - 1:
            self.rows.pop(len(every_line), None)

    def cells(self, row: str) -> list[str]:
        return _split(row, self._separator)

    def cell(self, cells: list[str], column: str) -> str:
        index = self._header.index(column)
        return cells[index] if index < len(cells) else ""

    def numbers(
        self, rows: _Rows, columns: Sequence[str], salvage: bool = False
    ) -> NDArray[np.float64]:
        values = self._as_we_write_them(list(rows.values()), columns) if rows else None
        if values is None:
            sound = []
            for line, row in rows.items():
                with suppress(*[ValueError] * salvage):
                    sound.append(self._row(line, self.cells(row), columns))
            values = np.array(sound, np.float64).reshape(-1, len(columns))
        return values[values[:, 0].argsort(kind="stable")].T

    def _as_we_write_them(
        self, rows: list[str], columns: Sequence[str]
    ) -> NDArray[np.float64] | None:
        """Many times faster than a cell at a time, which a report of a large sweep needs."""
        text, commas = "".join(rows), len(rows) * (len(self._header) - 1)
        if self._separator == "," and text.count(",") == commas and '"' not in text:
            wanted = [self._header.index(column) for column in columns]
            with suppress(ValueError):
                values = np.loadtxt(rows, delimiter=",", comments=None, usecols=wanted, ndmin=2)
                if np.isfinite(values).all() and not (values[:, 0] % 1).any():
                    return values
        return None

    def _row(self, line: int, cells: list[str], columns: Sequence[str]) -> list[float]:
        if any(map(_readings, cells[len(self._header) :])):
            raise ValueError(
                f"line {line} has more cells than the header; take any {self._separator!r} out of "
                "its numbers"
            )
        values = []
        for column in columns:
            try:
                values.append(self._number(self.cell(cells, column), column == columns[0]))
            except ValueError as error:
                raise ValueError(f"line {line}, column {column}: {error}") from None
        return values

    def _number(self, cell: str, is_count: bool) -> float:
        readings = _readings(cell)
        if not readings:
            raise ValueError(f"{cell!r:.40} is not a number" if cell else "the cell is empty")
        if len(set(readings.values())) > 1:
            mark = self._decimal_mark
            # A spreadsheet may have put marks in the counts alone, and left the rest as text.
            if not mark or (is_count and mark in cell and self._separator != ","):
                raise ValueError(f"{cell} is ambiguous; save it with no thousands separators")
            value = readings[mark]
        else:
            value = next(iter(readings.values()))
        if is_count and value % 1:
            raise ValueError(f"{cell} is not a whole number")
        return value

    @cached_property
    def _decimal_mark(self) -> str | None:
        """Which one 1.168 or 1,168 has, if the cells that can be read only one way agree."""
        cells = [cell for row in self.rows.values() for cell in self.cells(row)]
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


def _find_header(lines: _Rows, columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """Its line's number, its separator and its names. Titles may come above it."""
    missing = list(columns)
    for number, line in islice(lines.items(), 20):
        separator = max(_SEPARATORS, key=line.count)
        names = [cell.lower() for cell in _split(line.replace("\0", ""), separator)]
        missing = min(missing, [column for column in columns if column not in names], key=len)
        if not missing:
            return number, separator, names
    raise ValueError(f"it has no column {missing[0]}")
