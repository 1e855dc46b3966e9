"""Tables that hold users' text, for a spreadsheet or a terminal. The text stays text."""

import csv
import io
from collections.abc import Mapping
from typing import Any, TypeAlias

from rich.cells import cell_len

Row: TypeAlias = dict[str, Any]


def csv_bytes(rows: list[Row]) -> bytes:
    """Return a CSV file in which no cell is a formula. The first row's keys head the columns."""

    def inert(cell: object) -> object:
        formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if formula else cell

    text = io.StringIO()
    # Quoted, since a spreadsheet that splits at semicolons would find a formula behind one.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([*map(inert, row)] for row in (rows[0], *map(dict.values, rows)))
    # Excel reads UTF-8 as such only behind a byte-order mark.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", "replace")


def text_lines(rows: list[Row], formats: Mapping[str, str]) -> list[str]:
    """Return the lines of a table. `formats` holds some columns' formats, such as ``".4f"``."""
    columns = []
    for name, first in rows[0].items():
        style = formats.get(name, "")
        cells = [name, *("" if r[name] is None else printable(f"{r[name]:{style}}") for r in rows)]
        width = max(map(cell_len, cells))
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        pairs = zip(cells, gaps, strict=True)
        columns.append(
            [cell + gap if isinstance(first, str) else gap + cell for cell, gap in pairs]
        )
    return ["   ".join(line).rstrip() for line in zip(*columns, strict=True)]


def printable(value: object) -> str:
    """Return text that cannot move the cursor or colour a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
