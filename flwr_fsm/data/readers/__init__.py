"""One entry point for every kind of input. Each reader is imported only when it is needed."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeAlias

from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers.numpy_files import read_array, read_numpy
from flwr_fsm.data.readers.table import ArrayColumn, Table
from flwr_fsm.errors import InputError

Source: TypeAlias = Any
"""A path, a NumPy, SciPy or PyTorch array, nested lists, or a data frame."""

DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".data", ".dat")
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm")


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def has_suffix(source: Source, *suffixes: str) -> bool:
    """Tell whether this is a path with one of these endings, compressed or not."""
    return is_path(source) and Path(source).name.lower().removesuffix(".gz").endswith(suffixes)


def check_layout(layout: Layout, sources: Collection[Source]) -> None:
    """Refuse a setting for text files if none of the sources is one."""
    for option, value, suffixes in (
        ("--encoding", layout.encoding, DELIMITED + JSON_LINES),
        ("--header or --no-header", layout.header, DELIMITED + WORKBOOKS),
        ("--decimal", layout.decimal, DELIMITED + WORKBOOKS),
    ):
        if value is not None and not any(has_suffix(each, *suffixes) for each in sources):
            raise InputError(f"{option} is for text files such as .csv, but no input is one")


def read_table(
    source: Source,
    name: str,
    layout: Layout,
    expected: Collection[str] = (),
    *,
    documents: bool = False,
    vectors: bool = True,
) -> Table:
    """Read a file, a folder of images, an array or a data frame, which must have rows.

    Parameters
    ----------
    name
        What messages call a source that is not a path.
    expected
        The column names that the catalogue asks for.
    documents
        Whether the rows are texts to embed, so that a .txt file holds one a line.
    vectors
        Whether a column of vectors is the features.
    """
    try:
        if is_path(source):
            table = _read_path(Path(name := source).expanduser(), layout, expected, documents)
        elif hasattr(source, "iloc") or hasattr(source, "columns"):
            from flwr_fsm.data.readers.frames import read_frame

            table = read_frame(source, name)
        else:
            table = read_array(source, name)
        if not table.num_rows:
            raise InputError(f"{table.source}: it is empty (there are no rows of data)")
        if not vectors or all(isinstance(each, ArrayColumn) for each in table.columns):
            return table
        from flwr_fsm.data.readers.vectors import with_vectors

        return with_vectors(table, layout, expected)
    except MemoryError as error:
        raise InputError(f"{name}: it does not fit in memory. Save it as .npy") from error


def _read_path(path: Path, layout: Layout, expected: Collection[str], documents: bool) -> Table:
    if not path.exists():
        raise InputError(f"{path}: there is no such file or folder")
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        from flwr_fsm.data.readers.frames import read_parquet

        return read_parquet(path)
    if path.is_dir():
        from flwr_fsm.data.readers.image_files import read_folder

        return read_folder(path)
    if suffix in (".npy", ".npz"):
        return read_numpy(path)
    if suffix == ".safetensors":
        from flwr_fsm.data.readers.safetensors_files import read_safetensors

        return read_safetensors(path)
    if suffix in WORKBOOKS:
        from flwr_fsm.data.readers.workbooks import read_workbook

        return read_workbook(path, layout, expected)
    if has_suffix(path, *JSON_LINES):
        from flwr_fsm.data.readers.frames import read_json_lines

        return read_json_lines(path, layout.encoding)
    if has_suffix(path, *DELIMITED):
        return _read_text(path, layout, expected, documents)
    raise InputError(
        f"{path}: this kind of file cannot be read. Use .csv, .tsv, .txt, .xlsx, .jsonl, "
        ".parquet, .npy, .npz, .safetensors or a folder of images"
    )


def _read_text(path: Path, layout: Layout, expected: Collection[str], documents: bool) -> Table:
    from flwr_fsm.data.readers.delimited import read_delimited
    from flwr_fsm.data.readers.text_files import read_lines, read_utf8

    if documents and has_suffix(path, ".txt"):
        return read_lines(path, layout.encoding)
    return read_delimited(str(path), read_utf8(path, layout.encoding), layout, expected)
