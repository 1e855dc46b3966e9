"""A column that holds a whole vector in each cell: as a list, a tensor, or printed."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flwr_fsm.data import column_names
from flwr_fsm.data.layout import Layout, matches
from flwr_fsm.data.readers.arrow_columns import TEXT_TYPES, ArrowColumn, to_numpy
from flwr_fsm.data.readers.table import Table, listing
from flwr_fsm.data.readers.written import is_number, is_printed_vector
from flwr_fsm.errors import InputError

_LISTS = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)
_WRAPPING = r"\b(dtype|device|grad_fn|requires_grad)=.*|np\.\w+\(|array\(|tensor\(|[\[\](){},;|]"


def with_vectors(table: Table, layout: Layout, expected: Collection[str]) -> Table:
    """Make the column of vectors the table's `matrix`, unless other columns are asked for."""
    columns = [each for each in table.columns if isinstance(each, ArrowColumn)]
    found = [each for each in columns if _holds_vectors(each)]
    found = [each for each in found if not matches(each.name, layout.ignore_columns)]
    if any(matches(each.name, layout.feature_columns) for each in table.columns):
        found = [each for each in found if matches(each.name, layout.feature_columns)]
    if not found or (expected and all(map(table.find, expected))):
        return table
    lists = {column: _lists(column) for column in found}
    found = [column for column in found if not _are_tags(column, lists[column])]
    if len(found) > 1:
        raise InputError(
            f"{table.source}: the columns {listing([each.name for each in found])} hold vectors. "
            "Name one with --feature-columns"
        )
    if not found:
        return table
    others = tuple(each for each in table.columns if each is not found[0])
    matrix = _stack(table, found[0], lists[found[0]])
    return replace(table, columns=others, matrix=matrix, matrix_name=found[0].name)


def _holds_vectors(column: ArrowColumn) -> bool:
    if column.numeric:
        return False
    kind = getattr(column.cells.type, "storage_type", column.cells.type)
    if isinstance(kind, _LISTS):
        while isinstance(kind, _LISTS):
            kind = kind.value_type
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind):
            return True
        if kind in TEXT_TYPES and (entries := _entries(column.cells[:20]).text()):
            return all(is_number(entry) for entry in entries) and "." in "".join(entries)
    if column_names.is_vector(column.name):
        return True
    cells = list(filter(None, column.text(slice(20)))) if kind in TEXT_TYPES else []
    return 2 * sum(map(is_printed_vector, cells)) > len(cells)


def _lists(column: ArrowColumn) -> pa.ChunkedArray:
    cells = column.cells
    if hasattr(cells.type, "storage_type"):
        return pa.chunked_array([chunk.storage for chunk in cells.chunks])
    if isinstance(cells.type, _LISTS):
        return cells
    text = cells.cast(pa.large_string()) if cells.type in TEXT_TYPES else pa.array(column.text())
    bare = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, _WRAPPING, " "))
    lists = pc.utf8_split_whitespace(bare)
    return lists if isinstance(lists, pa.ChunkedArray) else pa.chunked_array([lists])


def _widths(lists: pa.ChunkedArray) -> NDArray[Any]:
    lengths = pc.list_value_length(lists)
    return to_numpy(lengths.fill_null(0) if lengths.null_count else lengths)


def _entries(lists: pa.ChunkedArray) -> ArrowColumn:
    return ArrowColumn("", pc.list_flatten(lists, recursive=True), numeric=True)


def _are_tags(column: ArrowColumn, lists: pa.ChunkedArray) -> bool:
    """Lists of whole numbers of many lengths, such as genres or tokens, describe a row."""
    if column_names.is_vector(column.name) or np.bincount(_widths(lists)).max() > 0.9 * len(lists):
        return False
    cells = _entries(lists).cells
    if cells.type in TEXT_TYPES:
        return not pc.any(pc.match_substring(cells, ".")).as_py()
    return bool(pa.types.is_integer(cells.type))


def _stack(table: Table, column: ArrowColumn, lists: pa.ChunkedArray) -> NDArray[Any]:
    def refuse(row: int, cause: str) -> InputError:
        return InputError(
            f"{table.where(row)}, column {column.name!r}: {cause}. "
            "If it does not hold the features, pass --ignore-columns"
        )

    entries, widths = _entries(lists), _widths(lists)
    usual = np.bincount(widths).argmax()
    if (odd := np.flatnonzero(widths != usual)).size:
        raise refuse(odd[0], f"it has {widths[odd[0]]} values, but the other rows have {usual}")
    values = entries.numbers()
    if values.size % len(lists):
        raise refuse(0, "its nested lists are not all of one length")
    matrix = values.reshape(len(lists), values.size // len(lists))
    for at in np.flatnonzero(np.isnan(values))[:1]:
        (cell,) = entries.text(slice(at, at + 1))
        cause = f"{cell:.20} is not a number" if cell else "a value is missing (NaN)"
        if cell == "...":
            cause = "the vector was cut short with '...' when it was printed. Save it as a list"
        raise refuse(at // matrix.shape[1], cause)
    return matrix
