"""NumPy and SciPy arrays, in memory or in .npy and .npz files."""

import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.data.column_names import is_id, is_weight
from flwr_fsm.data.readers.table import ArrayColumn, Table, listing
from flwr_fsm.errors import InputError
from flwr_fsm.objectives.tensors import from_torch

FEATURE_KEYS = ("features", "embeddings", "x", "data", "similarity")


def read_numpy(path: Path) -> Table:
    """A .npy file is mapped into memory, not loaded."""
    try:
        contents = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(contents, np.ndarray):
            return read_array(contents, str(path))
        with contents:
            if {"format", "shape", "data"} <= set(contents):
                from scipy import sparse

                return read_array(sparse.load_npz(path), str(path))
            return read_archive(dict(contents), str(path))
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        if "object" in str(error).lower() and "pickled (object)" not in str(error):
            raise InputError(
                f"{path}: it holds Python objects, which are unsafe to load. "
                "Save numbers as floats, and ids with .astype(str)"
            ) from error
        raise InputError(f"{path}: this is not a NumPy file, or it is cut short") from error


def read_array(values: Any, source: str) -> Table:
    """Rows run along the first axis, and any further axes are flattened."""
    if hasattr(values, "tocsr"):
        from scipy import sparse

        matrix = sparse.csr_array(values)
        return Table(source, matrix.shape[0], matrix=matrix)
    values = from_torch(values)
    try:
        array = np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else values
        array = np.asarray(array)
        if array.dtype.kind == "O" and array.ndim == 1 and array.size and np.ndim(array[0]):
            array = np.array(array.tolist())  # A data frame's column of vectors.
    except ValueError as error:
        raise InputError(f"{source}: its rows are not all of one length") from error
    if array.ndim == 0 or (array.size and isinstance(array.flat[0], dict)):
        raise InputError(f"{source}: expected a path, an array or a data frame, not {values!r:.60}")
    if array.dtype.names:
        fields = {name: array[name] for name in array.dtype.names}
        return read_archive(fields, source)
    if array.ndim == 1 and array.dtype.kind in "USO":
        return Table(source, len(array), (ArrayColumn("id", array),))
    if array.ndim == 1 and array.dtype.kind in "iu":
        return Table(source, len(array), (ArrayColumn("col1", array),), named=False)
    if array.dtype.kind == "O":
        with suppress(TypeError, ValueError):
            array = array.astype(float)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{source}: expected real numbers, not values of type {array.dtype}")
    return Table(
        source, len(array), matrix=array.reshape(len(array), np.prod(array.shape[1:], dtype=int))
    )


def read_archive(arrays: dict[str, NDArray[Any]], source: str) -> Table:
    """One array is the features, and those with one value a row are columns beside it."""
    arrays = {name: np.asarray(each) for name, each in arrays.items() if np.ndim(each)}
    blocks = [name for name, each in arrays.items() if each.size > len(each)]
    if len(arrays) == 1:
        name, array = arrays.popitem()
        return replace(read_array(array, source), matrix_name=name)
    if len(blocks) > 1:
        known = [name for name in blocks if name.casefold() in FEATURE_KEYS]
        if len(known) != 1:
            raise InputError(
                f"{source}: any of {listing(blocks)} could be the features. Call one 'features'"
            )
        blocks = known
    if not arrays:
        return Table(source, 0)
    main = blocks[0] if blocks else next(iter(arrays))
    num_rows = len(arrays[main])
    columns = tuple(
        ArrayColumn(name, each.ravel())
        for name, each in arrays.items()
        if each.size == len(each) == num_rows
    )
    for name, each in arrays.items():
        if len(each) != num_rows and (is_id(name) or is_weight(name)):
            raise InputError(
                f"{source}: {name!r} has {len(each):,} values, but {main!r} has {num_rows:,} rows"
            )
    matrix = read_array(arrays[main], source).matrix if blocks else None
    return Table(source, num_rows, columns, matrix=matrix, matrix_name=main if blocks else "")
