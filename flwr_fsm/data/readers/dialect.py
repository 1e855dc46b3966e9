"""How a delimited text file is laid out, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

from flwr_fsm.data import column_names
from flwr_fsm.data.layout import Layout
from flwr_fsm.errors import InputError

Row = list[str]

# Wider than what parses: a column of "12%" or "1,234.5" must be refused, not passed over as text.
_NUMERIC = re.compile(
    r"(?!\d\d?\.\d\d?\.\d{4}$)[($€£+\-−\s]*[.,]?\d[\d.,'\s]*(e[+-]?\d+)?[)%€\-\s]*"
    r"|[+-]?(nan|inf|infinity)|true|false",
    re.IGNORECASE,
)
_MISSING = re.compile(r"n/?a|null|none|[?\-]|#.*[!?a]", re.IGNORECASE)
_POINT = re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)?")
_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal: str
    names: Row | None
    """The header, with a name for every column; None if there is none."""
    numeric: list[bool]
    """For each column, whether it is meant to hold numbers."""
    skip: int
    """How many rows stand above the data, the header included."""


def sniff(source: str, lines: list[str], layout: Layout, expected: Collection[str]) -> Dialect:
    """Work out the layout. A row of numbers is a header if it holds the `expected` names."""
    delimiter = max(",\t;| ", key=lambda each: _fit(lines, each))
    rows = {number: row for number, row in enumerate(_split(lines, delimiter)) if any(row)}
    rows = {number: row for number, row in rows.items() if not row[0].startswith(("```", "sep="))}
    if not rows:
        raise InputError(f"{source}: the file is empty")
    width = _usual_width(list(rows.values()))
    body = [row for row in rows.values() if len(row) == width]
    body = body[min(len(body) // 2, 10) :]
    numeric = [mostly_numeric(cells) for cells in zip(*body, strict=True)]

    start, named = _find_start(rows, numeric)
    if layout.header is not None:
        named = layout.header
    elif not named:
        later = [row for number, row in rows.items() if number > start]
        named = _numbers_are_names(f"{source}, row {start + 1}", rows[start], later, expected)
    names = _pad(source, rows[start], width, body) if named else None
    cells = [cell for row in body for cell, keep in zip(row, numeric, strict=True) if keep]
    decimal = layout.decimal or _decimal_mark(source, cells, delimiter)
    return Dialect(delimiter, decimal, names, numeric, start + named)


def _split(lines: list[str], delimiter: str) -> list[Row]:
    # np.savetxt writes its header behind "# ".
    reader = csv.reader((line.removeprefix("# ") for line in lines), delimiter=delimiter)
    return [list(map(str.strip, row)) for row in reader]


def _usual_width(rows: list[Row]) -> int:
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def _fit(lines: list[str], delimiter: str) -> float:
    """Score a delimiter by how evenly it splits the lines, and into how many numbers."""
    present = any(delimiter in line for line in lines[:40])
    rows = [row for row in _split(lines[:40], delimiter) if any(row)] if present else []
    if not rows or (width := _usual_width(rows)) == 1:
        return 0
    even = [row for row in rows if len(row) == width]
    cells = [cell for row in even[-5:] for cell in row[:50]]
    numbers = sum(map(_is_numeric, cells)) / len(cells)
    if delimiter == " " and (numbers < 0.5 or any(set(cell) & set(",;\t") for cell in cells)):
        return -1
    # "a;1,5" splits as evenly at the comma, but only a real delimiter stands in every line.
    return len(even) / len(rows) + numbers + (0.25 if delimiter in "\t;" else 0)


def _is_numeric(cell: str) -> bool:
    return _NUMERIC.fullmatch(cell) is not None


def mostly_numeric(cells: Sequence[str]) -> bool:
    """Tell whether a column with these cells is meant to hold numbers."""
    if cells and _POINT.fullmatch(cells[0]) and _POINT.fullmatch(cells[-1]):
        return True
    known = [cell for cell in cells if cell and not _MISSING.fullmatch(cell)]
    return bool(known) and 2 * sum(map(_is_numeric, known)) >= len(known)


def _find_start(rows: dict[int, Row], numeric: list[bool]) -> tuple[int, bool]:
    """Return the number of the table's first row, and whether it is a row of words."""
    width, needed = len(numeric), sum(numeric) / 2
    above: dict[int, Row] = {}
    for number, row in rows.items():
        values = [cell for cell, keep in zip(row, numeric, strict=False) if keep]
        found = sum(_is_numeric(cell) or bool(_MISSING.fullmatch(cell)) for cell in values)
        if needed and found >= needed and not _opens_header(row):
            break
        above[number] = row
    else:
        number = next(iter(rows))
    if width == 1 and not needed:
        return number, column_names.identifies(rows[number][0])

    def filled(candidate: int) -> int:
        cells = above[candidate]
        return sum(map(bool, cells[1:width])) + (bool(cells[0]) or all(cells[1:]))

    if above and 2 * filled(best := max(above, key=filled)) > width:
        return best, True
    if short := [each for each, row in above.items() if len(row) == width - 1 and all(row)]:
        return short[-1], True
    # No header. Only words may be passed over: a number above the data is a damaged row of it.
    return next((each for each, row in above.items() if _is_numeric(row[0])), number), False


def _opens_header(row: Row) -> bool:
    return bool(row[0]) and column_names.identifies(row[0]) and not re.search(r"\d", row[0])


def _numbers_are_names(where: str, row: Row, later: list[Row], expected: Collection[str]) -> bool:
    """Tell a header such as 0,1,2 or 2019,2020,2021 from a first row of data."""
    cells = [cell for cell in row if _is_numeric(cell)]
    if not cells or not all(re.fullmatch("[0-9]+", cell) for cell in cells):
        return False
    if len(expected) > 1 and len(cells) == len(expected) and set(cells) == set(expected):
        return True
    numbers = [int(cell) for cell in cells]
    counts_up = len(numbers) > 1 and numbers == list(range(len(numbers)))
    over_fractions = any(
        _POINT.fullmatch(cell) or _COMMA.fullmatch(cell) for each in later[:5] for cell in each
    )
    plain = len(cells) == len(row)
    if counts_up and (len(numbers) > 3 or not row[0] or (over_fractions and plain)):
        return True
    rises = len(numbers) > 3 and all(a < b for a, b in pairwise(numbers))
    if (counts_up and plain) or (rises and over_fractions):
        raise InputError(
            f"{where}: these numbers could be column names or data. Pass --header or --no-header"
        )
    return False


def _pad(source: str, names: Row, width: int, body: list[Row]) -> Row:
    if len(names) == width - 1:
        # A delimiter closes each row of data; or R wrote row names, for which it has no heading.
        return ["", *names] if any(row[-1] for row in body) else [*names, ""]
    if len(names) < width or any(names[width:]):
        raise InputError(f"{source}: the header has {len(names)} cells, but the rows have {width}")
    return names[:width]


def _decimal_mark(source: str, cells: list[str], delimiter: str) -> str:
    """Choose one mark for the file. A number that is written with the other will not parse."""
    commas = [cell for cell in cells if "," in cell and _COMMA.fullmatch(cell)]
    if not commas and delimiter != ";":
        return "."
    points = [cell for cell in cells if _POINT.fullmatch(cell)]
    mark, marked = (".", points) if len(points) > len(commas) else (",", commas)
    customary = "," if delimiter == ";" else "."
    if mark != customary and all(map(_THOUSANDS.fullmatch, marked)):
        raise InputError(
            f"{source}: {marked[0]!r} could hold a decimal mark or a thousands separator. "
            f"Pass --decimal '{mark}', or save the file without thousands separators"
        )
    return mark
