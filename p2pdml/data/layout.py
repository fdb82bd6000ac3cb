"""Finds the table in delimited text: its separator, its header, and what lies above it."""

import csv
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from p2pdml.data.cells import name_key, number, tidy
from p2pdml.errors import InputError

# Likeliest to be the separator first, if several fit: commas and spaces also occur in cells.
SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 20

# A row's first line, counted from 0, the line after its last, and its cells.
_Row = tuple[int, int, list[str]]


@dataclass(frozen=True)
class Layout:
    separator: str
    # Fields in a row, counting empty ones at its end, which have no name here.
    fields: int
    names: list[str]
    named: bool
    skipped_rows: int
    first_data_line: int


def split_line(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def is_aligned(lines: Sequence[str]) -> bool:
    """Say whether columns are padded with spaces to line up, so that a run of them is one gap."""
    body = [line for line in lines[len(lines) // 2 :] if line.strip()]
    if any(mark in line for line in body for mark in SEPARATORS + '"'):
        return False
    padded = any("  " in f" {line.rstrip()}" for line in body)
    return padded and len({len(line.split()) for line in body}) == 1


def find_layout(lines: Sequence[str], source: str, known: Sequence[str], named: bool) -> Layout:
    """`known` are names to expect in a header; `named` is False if there is likely to be none."""
    separator, rows, fields = _split(lines)
    if not rows:
        raise InputError(f"{source} is empty; it needs a row for each example")
    full = [row for row in rows if len(row[2]) == fields]
    body = [cells for _, _, cells in full[len(full) // 2 :][-_SAMPLE_ROWS:]]
    width = max(i + 1 for _, _, cells in full for i, cell in enumerate(cells) if cell)
    numeric = [i for i in range(width) if _mostly_numbers([cells[i] for cells in body])]
    keys = {name_key(name) for name in known}
    for index, (first, after, cells) in enumerate(rows):
        filled = [cell for cell in cells if cell]
        below = [other for _, _, other in rows[index + 1 :] if len(other) == fields]
        if len(cells) != fields and (len(cells) < width or any(cells[width:])):
            continue
        cells = cells[:width]
        recognised = sum(name_key(cell) in keys for cell in filled) > len(filled) / 2
        if recognised or _is_header(cells, below, numeric, named):
            if not recognised and _is_title(cells, below, numeric):
                continue
            names = [cell or f"column {i + 1}" for i, cell in enumerate(cells)]
            # Data frames save their index under no name.
            names[0] = cells[0].removeprefix("# ") or "(index)"
            if below and rows[index + 1][2] is below[0] and _is_units(below[0], numeric):
                return Layout(separator, fields, names, True, index + 1, rows[index + 1][1])
            return Layout(separator, fields, names, True, index, after)
        if len(filled) <= width / 2 and not any(_is_number(cells[i]) for i in numeric):
            continue
        if index and len(above := rows[index - 1][2]) > max(1, fields / 2) and len(above) != fields:
            raise InputError(
                f"{source} has {len(above)} fields on line {rows[index - 1][0] + 1} but {fields} "
                f"on line {first + 1}; give every column a name and a value, and put quotes "
                f"around any value that holds {separator!r}"
            )
        names = [f"column {i + 1}" for i in range(width)]
        return Layout(separator, fields, names, False, index, first)
    raise InputError(f"{source} has no table near its top; remove what stands above the header")


def _split(lines: Sequence[str]) -> tuple[str, list[_Row], int]:
    """Choose the separator that gives the most rows one width."""
    best: tuple[str, list[_Row], int] | None = None
    most = 0
    for separator in SEPARATORS + " ":
        if separator == " " and best:
            break
        rows = _rows(lines, separator)
        widths = Counter(len(cells) for _, _, cells in rows if len(cells) > 1)
        fields = max(widths, key=lambda width: (widths[width], width), default=0)
        single = len(rows) - widths.total()
        # Titles can outnumber a few rows, but the table is what the file ends with.
        if widths[fields] > most and (widths[fields] >= single or len(rows[-1][2]) == fields):
            best, most = (separator, rows, fields), widths[fields]
    return best or ("\t", _rows(lines, "\t"), 1)


def _rows(lines: Sequence[str], separator: str) -> list[_Row]:
    reader, rows, first = csv.reader(lines, delimiter=separator), [], 0
    for cells in reader:
        cells = [tidy(cell).strip('"') for cell in cells]
        if any(cells):
            rows.append((first, reader.line_num, cells))
        first = reader.line_num
    return rows


def _value(cell: str) -> float | None:
    value = number(cell)
    return number(cell, ",") if value is None else value


def _is_number(cell: str) -> bool:
    return (value := _value(cell)) is not None and not math.isnan(value)


def _mostly_numbers(cells: list[str]) -> bool:
    values = [value for cell in cells if (value := _value(cell)) is None or not math.isnan(value)]
    return 2 * values.count(None) < len(values)


def _is_header(cells: list[str], below: list[list[str]], numeric: list[int], named: bool) -> bool:
    if words := sum(_value(cells[i]) is None for i in numeric):
        # Among years, a word is a name; among other numbers, it is a slip in a row of data.
        numbers = [cells[i] for i in numeric if _is_number(cells[i])]
        return words > len(numbers) or (named and _rises(numbers))
    if not numeric:
        recurring = sum(any(row[i] == cell for row in below) for i, cell in enumerate(cells))
        return named and recurring <= len(cells) / 4
    # Names such as 0, 1, 2 or 2019, 2020, 2021, unless the next row counts up too.
    names = [i for i in numeric if cells[i]]
    counting = [_counts_up([row[i] for i in names]) for row in (cells, *below[:1])]
    texts = set(range(len(cells))) - set(numeric)
    fresh = all(row[i] != cells[i] for row in below for i in texts)
    starts_well = bool(names) and (cells[names[0]] == "0" or len(cells[names[0]]) == 4)
    return counting == [True, False] and fresh and starts_well


def _rises(cells: list[str]) -> bool:
    whole = all(cell.isdecimal() and len(cell) < 10 for cell in cells)
    return whole and all(int(a) < int(b) for a, b in pairwise(cells))


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 2 and _rises(cells) and int(cells[-1]) - int(cells[0]) == len(cells) - 1


def _is_units(cells: list[str], numeric: list[int]) -> bool:
    """A second row of the header has words, and no number, above the numbers."""
    words = any(_value(cells[i]) is None for i in numeric)
    return words and len(numeric) > 1 and not any(_is_number(cells[i]) for i in numeric)


def _is_title(cells: list[str], below: list[list[str]], numeric: list[int]) -> bool:
    """Spreadsheets pad a title, or a row of group names, to the table's width."""

    def distinct(row: list[str]) -> int:
        return len({cell for cell in row if cell})

    if distinct(cells) == len(cells):
        return False
    for row in below:
        if not _is_header(row[: len(cells)], [], numeric, named=True):
            break
        if distinct(row) > distinct(cells):
            return True
    return False
