"""CSV and TSV files."""

import csv
import io
import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from flwr_fsm.arrays import Items, Mask
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers.arrow_columns import ArrowColumn, to_numpy
from flwr_fsm.data.readers.dialect import Dialect, sniff
from flwr_fsm.data.readers.table import Table
from flwr_fsm.errors import InputError

SAMPLE_LINES = 200
SAMPLE_CHARACTERS = 1 << 15
BLOCK_BYTES = 1 << 24

_SUMMARY = re.compile(r"(grand )?totals?:?|sum|mean|average", re.IGNORECASE)


def read_delimited(path: Path, layout: Layout, expected: Collection[str]) -> Table:
    """Read a UTF-8 text file, which may be compressed."""
    try:
        dialect = sniff(str(path), _first_lines(path), layout, expected)
        cells, row_numbers = _read_cells(path, dialect)
    except UnicodeDecodeError as error:
        raise InputError(f'{path}: this is not UTF-8 text. Save it as "CSV UTF-8"') from error
    except (pa.ArrowInvalid, csv.Error, OSError) as error:
        raise InputError(f"{path}: cannot be read as UTF-8 CSV ({error})") from error

    names = dialect.names or [f"col{place + 1}" for place in range(cells.num_columns)]
    columns = tuple(
        ArrowColumn(name, column, numeric=numeric, decimal=dialect.decimal)
        for name, column, numeric in zip(names, cells.columns, dialect.numeric, strict=True)
        if numeric or (name and dialect.names) or not _blanks(column).all()
    )
    named = dialect.names is not None
    table = Table(str(path), cells.num_rows, columns, named, row_numbers=row_numbers)
    if table.num_rows > 1 and _SUMMARY.fullmatch(last := columns[0].text(slice(-1, None))[0]):
        raise InputError(f"{table.where(-1)}: {last!r} looks like a summary row. Delete it")
    return table


def _first_lines(path: Path) -> list[str]:
    with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig", newline="") as file:
        lines = list(islice(file, 30))
        return lines + file.readlines(SAMPLE_CHARACTERS)[: SAMPLE_LINES - len(lines)]


def _read_cells(path: Path, dialect: Dialect) -> tuple[pa.Table, Items]:
    """Return the rows that are not blank, and their numbers in the file."""
    passed_over: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if row.number <= dialect.skip or not row.text.strip(f" \t`{dialect.delimiter}"):
            passed_over.append(row.number - 1)
            return "skip"
        ragged.append(row)
        return "error"

    names = [str(place) for place in range(len(dialect.numeric))]
    try:
        cells = pyarrow.csv.read_csv(
            pa.input_stream(path),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise InputError(
            f"{path}, row {ragged[0].number}: it has {ragged[0].actual_columns} cells, "
            f"but the other rows have {len(names)}"
        ) from None

    row_numbers = np.delete(np.arange(cells.num_rows + len(passed_over)), passed_over) + 1
    start = int(np.searchsorted(row_numbers, dialect.skip, side="right"))
    cells, row_numbers = cells.slice(start), row_numbers[start:]
    blank = np.ones(cells.num_rows, dtype=bool)
    for column in cells.columns:
        blank &= _blanks(column)
        if not blank.any():
            return cells, row_numbers
    return cells.filter(~blank), row_numbers[~blank]


def _blanks(column: pa.ChunkedArray) -> Mask:
    return ~to_numpy(pc.binary_length(pc.utf8_trim_whitespace(column))).astype(bool)
