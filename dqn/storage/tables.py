"""Reading a run's CSV tables, however an editor or a spreadsheet has saved them since."""

import codecs
import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

_SEPARATORS = ",;\t|"
_BLANK = f'{_SEPARATORS} "'
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2},\d{3}(?!\d)")


def read_columns(
    content: bytes, columns: Sequence[str], is_closed: bool = True
) -> NDArray[np.float64]:
    """[columns, rows], in the order of the first column. A `ValueError` says what is wrong.

    A last line with no end may be half written, and is left out unless the table `is_closed`.
    """
    return _numbers(*_rows(content, columns, is_closed))


def salvage_columns(content: bytes, columns: Sequence[str]) -> NDArray[np.float64]:
    """As `read_columns`, without the rows that cannot be read."""
    rows, separator, wanted = _rows(content, columns, is_closed=True)
    with suppress(ValueError):
        return _numbers(rows, separator, wanted)
    sound = []
    for row in rows:
        with suppress(ValueError):
            _numbers([row], separator, wanted)
            sound.append(row)
    return _numbers(sound, separator, wanted)


def read_metrics(content: bytes, is_closed: bool = True) -> dict[str, NDArray[np.float64]]:
    """Of `metrics.csv`, by name: steps and values, [2, points]."""
    rows, separator, (*wanted, name) = _rows(content, ["step", "value", "name"], is_closed)
    by_name = defaultdict(list)
    for row, cells in zip(rows, csv.reader(rows, delimiter=separator), strict=True):
        by_name["".join(cells[name : name + 1]).strip()].append(row)
    return {name: _numbers(its, separator, wanted) for name, its in by_name.items()}


def _rows(
    content: bytes, columns: Sequence[str], is_closed: bool
) -> tuple[list[str], str, list[int]]:
    """The lines of data, their separator, and the place of each column in them."""
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    *lines, unended = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    lines = [line for line in [*lines, unended] if line.strip(_BLANK)]
    if len(lines) < 2 and "\0" not in text:
        return [], ",", list(range(len(columns)))
    first, separator, header = _find_header(lines, columns)
    rows = [line for line in lines[first + 1 :] if line != lines[first]]
    is_cut = not is_closed or unended.count(separator) < len(header) - 1
    if rows and rows[-1] == unended and is_cut:
        rows.pop()
    return rows, separator, [header.index(column) for column in columns]


def _numbers(rows: list[str], separator: str, wanted: list[int]) -> NDArray[np.float64]:
    if not rows:
        return np.empty((len(wanted), 0))
    if separator != ",":  # then a comma is a decimal point
        if separator != ";" and (number := _THOUSANDS.search("\n".join(rows))):
            raise ValueError(f"the comma in {number[0]} is ambiguous; save it with decimal points")
        rows = [row.replace(",", ".") for row in rows]
    values = np.loadtxt(rows, delimiter=separator, quotechar='"', usecols=wanted, ndmin=2)
    if not np.isfinite(values).all():
        raise ValueError("not every number is finite")
    return values[values[:, 0].argsort(kind="stable")].T


def _find_header(lines: Sequence[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """Its line's index, its separator and its names. Titles may come above it."""
    missing = list(columns)
    for index, line in enumerate(lines[:20]):
        separator = max(_SEPARATORS, key=line.count)
        cells = next(
            csv.reader([line.replace("\0", "")], delimiter=separator, skipinitialspace=True)
        )
        names = [cell.strip().lower() for cell in cells]
        missing = min(missing, [column for column in columns if column not in names], key=len)
        if not missing:
            return index, separator, names
    raise ValueError(f"it has no column {missing[0]}")
