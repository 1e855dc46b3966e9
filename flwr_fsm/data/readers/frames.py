"""Data frames, and the Parquet files that hold them."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from flwr_fsm.data.readers.arrow_columns import ArrowColumn, to_numpy
from flwr_fsm.data.readers.table import ArrayColumn, Table, as_text, listing
from flwr_fsm.errors import InputError

Named = list[tuple[str, Any]]
"""Each column's name, and its cells as a NumPy array or a chunked Arrow array."""


def read_parquet(path: Path) -> Table:
    """Read a Parquet file, or a folder that holds the parts of one."""
    try:
        table = pq.read_table(path) if path.is_dir() else pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: cannot be read as Parquet ({error})") from error
    return read_frame(table, str(path))


def read_frame(frame: Any, source: str) -> Table:
    """Read a pandas, Polars or Arrow table.

    An index that is not 0, 1, 2, ... is a column, and a column of vectors is the features.
    """
    index, columns = _from_pandas(frame) if hasattr(frame, "iloc") else _from_arrow(frame)
    names = {name for name, _ in columns}
    columns = [(name, cells) for name, cells in index if name not in names] + columns
    if not columns or not len(frame):
        return Table(source, 0)
    vectors = {name: cells for name, cells in columns if _holds_vectors(cells)}
    if len(vectors) > 1:
        raise InputError(f"{source}: the columns {listing(list(vectors))} hold vectors. Keep one")
    others = tuple(
        (ArrayColumn if isinstance(cells, np.ndarray) else ArrowColumn)(name, cells)
        for name, cells in columns
        if name not in vectors
    )
    matrix = _stack(source, *vectors.popitem()) if vectors else None
    return Table(source, len(frame), others, matrix=matrix)


def _from_pandas(frame: Any) -> tuple[Named, Named]:
    frame = frame.to_frame() if frame.ndim == 1 else frame
    index = frame.index
    plain = index.name is None and np.array_equal(index, np.arange(len(frame)))
    levels = [] if plain else map(index.get_level_values, range(index.nlevels))
    return (
        [(str(level.name or ""), _cells(level)) for level in levels],
        [(str(name), _cells(values)) for name, values in frame.items()],
    )


def _cells(values: Any) -> Any:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return values.to_numpy()
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Several types in one column.
        cells = pa.array(list(map(as_text, values)), pa.string())
    return pa.chunked_array([cells]) if isinstance(cells, pa.Array) else cells


def _from_arrow(frame: Any) -> tuple[Named, Named]:
    """pandas stores its index behind the columns, or as a range in the metadata."""
    table = frame if isinstance(frame, pa.Table) else pa.table(frame)
    index: Named = []
    columns = list(zip(table.column_names, table.columns, strict=True))
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    for level in stored:
        if isinstance(level, dict):
            values = np.arange(level["start"], level["stop"], level["step"])
            if len(values) == len(table) and (
                level["name"] or level["start"] or level["step"] != 1
            ):
                index.append((str(level["name"] or ""), values))
        elif level in table.column_names:
            index.append(("" if level.startswith("__index_level_") else level, table[level]))
    return index, [(name, cells) for name, cells in columns if name not in stored]


def _holds_vectors(cells: Any) -> bool:
    kind = getattr(cells, "type", None)
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and (
        pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)
    )


def _stack(source: str, name: str, cells: pa.ChunkedArray) -> NDArray[Any]:
    lengths = pc.list_value_length(cells)
    widths = to_numpy(lengths.fill_null(0) if lengths.null_count else lengths)
    usual = np.bincount(widths).argmax()
    if (odd := np.flatnonzero(widths != usual)).size:
        raise InputError(
            f"{source}, row {odd[0]} (counting from 0), column {name!r}: "
            f"it has {widths[odd[0]]} values, but the other rows have {usual}"
        )
    return ArrowColumn(name, pc.list_flatten(cells)).numbers().reshape(len(cells), usual)
