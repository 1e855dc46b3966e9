"""Data frames, and the Parquet and JSON lines files that hold them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from flwr_fsm.data.readers.arrow_columns import ArrowColumn
from flwr_fsm.data.readers.table import ArrayColumn, Table, as_text
from flwr_fsm.data.readers.text_files import read_utf8
from flwr_fsm.errors import InputError
from flwr_fsm.objectives.tensors import from_torch

Named = list[tuple[str, Any]]
"""Each column's name, and its cells as a NumPy array or a chunked Arrow array."""


def read_parquet(path: Path) -> Table:
    """Read a Parquet file, or a folder that holds the parts of one."""
    import pyarrow.parquet as pq

    try:
        large = path.stat().st_size > 1 << 24  # Threads cost a small file more than they save.
        table = (
            pq.read_table(path) if path.is_dir() else pq.ParquetFile(path).read(use_threads=large)
        )
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path}: cannot be read as Parquet ({error})") from error
    return read_frame(table, str(path))


def read_json_lines(path: Path, encoding: str | None) -> Table:
    """Read one object a line. A nested object's fields are the columns `outer.inner`."""
    import pyarrow.json

    data = read_utf8(path, encoding)
    if not data.strip():
        return Table(str(path), 0)
    options = pyarrow.json.ReadOptions(use_threads=False, block_size=min(len(data) + 1, 1 << 30))
    try:
        frame = pyarrow.json.read_json(pa.BufferReader(data), options)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{path}: cannot be read as one JSON object a line ({error}, counting from 0)"
        ) from error
    lines = np.flatnonzero([bool(line.strip()) for line in data.splitlines()]) + 1
    table = read_frame(frame.flatten(), str(path))
    return replace(table, row_numbers=lines) if len(lines) == table.num_rows else table


def read_frame(frame: Any, source: str) -> Table:
    """Read a pandas, Polars or Arrow table. An index that is not 0, 1, 2, ... is a column."""
    index, columns = _from_pandas(frame) if hasattr(frame, "iloc") else _from_arrow(frame)
    names = {name for name, _ in columns}
    columns = [(name, cells) for name, cells in index if name not in names] + columns
    if not columns or not len(frame):
        return Table(source, 0)
    wrapped = tuple(
        (ArrayColumn if isinstance(cells, np.ndarray) else ArrowColumn)(name, cells)
        for name, cells in columns
    )
    bare = len(wrapped) == 1 and getattr(frame, "ndim", 2) == 1 and frame.name is None
    return Table(source, len(frame), wrapped, named=not bare)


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
    if values.dtype == object and getattr(next(iter(values), None), "ndim", 0):
        values = [np.ravel(from_torch(c)) if hasattr(c, "ndim") else c for c in values]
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
