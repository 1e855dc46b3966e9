"""One entry point for every kind of input. Each reader is imported only when it is needed."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeAlias

from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers.numpy_files import read_array, read_numpy
from flwr_fsm.data.readers.table import Table
from flwr_fsm.errors import InputError

Source: TypeAlias = Any
"""A path, a NumPy or SciPy array, nested lists, or a data frame."""

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".data", ".dat")


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def read_table(source: Source, name: str, layout: Layout, expected: Collection[str] = ()) -> Table:
    """Read a file, a folder of images, an array or a data frame, which must have rows.

    Parameters
    ----------
    name
        What messages call a source that is not a path.
    expected
        Column names to look for in a text file, in case they are numbers.
    """
    if is_path(source):
        table = _read_path(Path(source).expanduser(), layout, expected)
    elif hasattr(source, "iloc") or hasattr(source, "columns"):
        from flwr_fsm.data.readers.frames import read_frame

        table = read_frame(source, name)
    else:
        table = read_array(source, name)
    if not table.num_rows:
        raise InputError(f"{table.source}: it is empty (there are no rows of data)")
    return table


def _read_path(path: Path, layout: Layout, expected: Collection[str]) -> Table:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    name = path.name.lower()
    if name.endswith((".parquet", ".pq")):
        from flwr_fsm.data.readers.frames import read_parquet

        return read_parquet(path)
    if path.is_dir():
        from flwr_fsm.data.readers.image_files import read_folder

        return read_folder(path)
    if name.endswith((".npy", ".npz")):
        return read_numpy(path)
    if name.removesuffix(".gz").endswith(TEXT_SUFFIXES):
        from flwr_fsm.data.readers.delimited import read_delimited

        return read_delimited(path, layout, expected)
    raise InputError(
        f"{path}: this kind of file cannot be read. "
        "Use .csv, .tsv, .txt, .parquet, .npy, .npz or a folder of images"
    )
