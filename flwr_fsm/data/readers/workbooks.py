"""Excel workbooks, which read as the CSV file that Excel would save."""

import csv
import io
import warnings
import zipfile
import zlib
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import Any

from openpyxl import load_workbook

from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers.delimited import read_delimited
from flwr_fsm.data.readers.table import Table, as_text, listing
from flwr_fsm.data.readers.text_files import check_unpacked
from flwr_fsm.data.readers.written import is_word
from flwr_fsm.errors import InputError

MAX_CELLS = 50_000_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError, TypeError, ValueError)


def read_workbook(path: Path, layout: Layout, expected: Collection[str]) -> Table:
    """Read the one visible sheet that holds a table, with the last values of its formulas."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked(path, sum(part.file_size for part in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # About styles and the like.
            closing(load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            visible = [each for each in book.worksheets if each.sheet_state == "visible"]
            sheets = {sheet.title: _rows(path, sheet) for sheet in visible}
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{path}: cannot be read as an Excel workbook ({error})") from error
    filled = [name for name, rows in sheets.items() if any(rows)]
    filled = [name for name in filled if not _is_note(sheets[name])] or filled
    if len(filled) > 1:
        raise InputError(f"{path}: the sheets {listing(filled)} could each be the table. Keep one")
    rows = sheets[filled[0]] if filled else []
    width = max(map(len, rows), default=0)
    _check_size(path, width * len(rows))
    margin = next((at for at in range(width) if any(any(row[at : at + 1]) for row in rows)), 0)
    text = io.StringIO()
    padded = ((row + [""] * (width - len(row)))[margin:] for row in rows)
    csv.writer(text, delimiter="\t").writerows(padded)
    return read_delimited(str(path), text.getvalue().encode(), layout, expected, "\t")


def _is_note(rows: list[list[str]]) -> bool:
    """A sheet such as "Read me" has one phrase a row."""
    return all(
        len(cells := list(filter(None, row))) < 2 and all(map(is_word, cells)) for row in rows
    )


def _rows(path: Path, sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # Programs state them wrongly, which would cut rows off.
    rows, size = [], 0
    for cells in sheet.iter_rows(values_only=True):
        _check_size(path, size := size + len(cells) + 1)
        row = list(map(as_text, cells))
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    return rows


def _check_size(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{path}: a sheet spans more than {MAX_CELLS:,} cells. Save it as CSV")
