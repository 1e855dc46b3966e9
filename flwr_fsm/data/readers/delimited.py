"""CSV and TSV files, which Arrow reads."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from flwr_fsm.arrays import Items, Mask
from flwr_fsm.data.column_names import fold
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers.arrow_columns import ArrowColumn, to_numpy
from flwr_fsm.data.readers.header import Row, find_header
from flwr_fsm.data.readers.table import Table
from flwr_fsm.data.readers.written import decimal_mark, is_number, mostly_numeric
from flwr_fsm.errors import InputError

FEWEST_ROWS, MOST_ROWS, SAMPLE_CELLS = 30, 200, 500
"""The first rows say what the columns hold: as many as have this many cells, within bounds."""
BLOCK_BYTES = 1 << 24
ONE_COLUMN = "\x1f"
"""A delimiter that no text holds."""

_SUMMARY = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)
csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))  # A cell may be a whole document.


def read_delimited(
    source: str, data: bytes, layout: Layout, expected: Collection[str], delimiters: str = "\t;|,"
) -> Table:
    """Read UTF-8 text, whose cells are parted by one of the `delimiters` or by spaces."""
    if layout.decimal == "," and b'"' not in data:
        delimiters = delimiters.replace(",", "")
    try:
        delimiter, rows = _split(data, delimiters)
        if not rows:
            raise InputError(f"{source}: the file is empty")
        width, _ = _usual_width(rows.values())
        body = [row for row in rows.values() if len(row) == width]
        body = body[min(len(body) // 2, 10) :]
        numeric = [mostly_numeric(cells) for cells in zip(*body, strict=True)]
        known = [*expected, *layout.names]
        start, named = find_header(source, rows, numeric, layout.header, known)
        cells, row_numbers = _read_cells(source, data, delimiter, width, start - 1 + named)
    except (pa.ArrowInvalid, csv.Error) as error:
        raise InputError(f"{source}: cannot be read as CSV ({error})") from error

    names = _names(source, rows[start], body) if named else [f"col{n + 1}" for n in range(width)]
    numbers = [cell for row in body for cell in compress(row, numeric)]
    decimal = layout.decimal or decimal_mark(source, numbers, delimiter)
    columns = tuple(
        ArrowColumn(name, column, numeric=holds_numbers, decimal=decimal)
        for name, column, holds_numbers in zip(names, cells.columns, numeric, strict=True)
        if holds_numbers or (name and named) or not _blanks(column).all()
    )
    table = Table(source, cells.num_rows, columns, named, row_numbers=row_numbers)
    if table.num_rows > 1 and any(column.numeric for column in columns[1:]):
        _refuse_summary(table, layout)
    return table


def _reader(data: bytes, delimiter: str, *, strict: bool = False) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")
    # np.savetxt writes its header behind "# ".
    bare = (line.removeprefix("# ") for line in lines)
    return csv.reader(bare, delimiter=delimiter, strict=strict)


def _first_rows(data: bytes, delimiter: str) -> dict[int, Row]:
    """Return the first rows that are not blank, by their numbers."""
    rows: dict[int, Row] = {}
    for number, row in enumerate(_reader(data, delimiter), start=1):
        if any(cells := list(map(str.strip, row))) and not cells[0].startswith("```"):
            rows[number] = cells
        if len(rows) >= min(MOST_ROWS, max(FEWEST_ROWS, SAMPLE_CELLS / max(1, len(row)))):
            break
    return rows


def _usual_width(rows: Collection[Row]) -> tuple[int, int]:
    """Return the commonest number of cells, and how many rows have it."""
    return Counter(map(len, reversed(list(rows)))).most_common(1)[0] if rows else (1, 0)


def _split(data: bytes, marks: str) -> tuple[str, dict[int, Row]]:
    """Return the first of the marks that split the most rows alike, and the first rows."""
    start = data[: 1 << 16]
    tries = {mark: _first_rows(data, mark) for mark in marks if mark.encode() in start}
    shares = {
        mark: usual[1] / len(rows)
        for mark, rows in tries.items()
        if (usual := _usual_width(rows.values()))[0] > 1
    }
    if shares:
        return (mark := max(shares, key=shares.__getitem__)), tries[mark]
    # Spaces part numbers, as np.savetxt writes them, but not the words of "Store 12".
    rows = _first_rows(data, " ")
    last = rows[max(rows)] if rows else []
    numbers = list(filter(is_number, last))
    pair = len(last) == 2 and any("." in each for each in numbers)
    if pair or 2 * len(numbers) > len(last) > 1:
        return " ", rows
    return ONE_COLUMN, _first_rows(data, ONE_COLUMN)


def _names(source: str, names: Row, body: list[Row]) -> Row:
    width = len(body[0])
    if len(names) == width - 1:
        # A delimiter closes each row of data; or R wrote row names, for which it has no heading.
        return ["", *names] if any(row[-1] for row in body) else [*names, ""]
    if any(names[width:]):
        raise InputError(f"{source}: the header has {len(names)} cells, but the rows have {width}")
    return names[:width]


def _read_cells(
    source: str, data: bytes, delimiter: str, width: int, skip: int
) -> tuple[pa.Table, Items]:
    """Return the rows after the first `skip` that are not blank, and their numbers in the file."""
    passed_over: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.number <= skip or not row.text.strip(f" \t`{delimiter}"):
            passed_over.append(row.number - 1)
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(place) for place in range(width)]
    quoted = b'"' in data
    try:
        cells = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(
            f"{source}, row {ragged[0].number}: it has {ragged[0].actual_columns} cells, "
            f"but the other rows have {width}"
        ) from None

    num_rows = cells.num_rows + len(passed_over)
    if quoted and max(data.count(end, 0, -1) for end in (b"\n", b"\r")) >= num_rows:
        _check_quotes(source, data, delimiter)
    row_numbers = np.delete(np.arange(num_rows), passed_over) + 1
    start = int(np.searchsorted(row_numbers, skip, side="right"))
    cells, row_numbers = cells.slice(start), row_numbers[start:]
    blank = np.ones(cells.num_rows, dtype=bool)
    for column in cells.itercolumns():
        blank &= _blanks(column)
        if not blank.any():
            return cells, row_numbers
    return cells.filter(~blank), row_numbers[~blank]


def _check_quotes(source: str, data: bytes, delimiter: str) -> None:
    """Arrow lets a quote that is never closed swallow the rows below it."""
    number = 1
    try:
        for _ in _reader(data, delimiter, strict=True):
            number += 1
    except csv.Error as error:
        raise InputError(f"{source}, row {number}: a quotation mark is not closed") from error


def _blanks(column: pa.ChunkedArray) -> Mask:
    return ~to_numpy(pc.binary_length(pc.utf8_trim_whitespace(column))).astype(bool)


def _refuse_summary(table: Table, layout: Layout) -> None:
    """In a column that the user calls the ids, such a word is one, unless the row holds sums."""
    first, *rest = table.columns
    (last,) = first.text(slice(-1, None))
    if not _SUMMARY.fullmatch(last):
        return
    advice = f", or pass --id-column {first.name!r} if it is an id"
    if layout.id_column and fold(layout.id_column) == fold(first.name):
        values = [column.numbers() for column in rest if column.numeric]
        if not all(np.isclose(each[-1], each[:-1].sum(), rtol=1e-3) for each in values):
            return
        advice = ""
    raise InputError(f"{table.where(-1)}: {last!r} looks like a summary row. Delete it{advice}")
