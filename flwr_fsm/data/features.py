"""A table's features as one checked matrix."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from flwr_fsm.data.readers.table import Column, Matrix, Table
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import sphere

BLOCK_ENTRIES = 1 << 22
MAX_DENSE_ENTRIES = 1 << 30
"""Sparse features are made dense up to this many entries (4 GiB)."""
SPARSE_WIDTH = 2048

_NEGATIVE = {
    "precomputed": "a similarity is negative. Clip cosines at 0; give distances as they are, "
    "with --metric distance",
    "distance": "a distance is negative",
}
_ZEROS = "it is all zeros, which has no cosine. Drop it, or pass --metric euclidean"


def gather(table: Table, columns: Sequence[Column]) -> Matrix:
    """Return rows × `columns`. A block that is used whole is not copied."""
    if table.matrix is not None:
        if not isinstance(table.matrix, np.ndarray) or len(columns) == table.matrix.shape[1]:
            return table.matrix
        return table.matrix[:, [int(each.name.removeprefix("col")) - 1 for each in columns]]
    stack = columns[0].stacked(columns[1:]) if columns and table.num_rows else None
    if stack is not None and np.isfinite(stack).all():
        return np.ascontiguousarray(stack.T)
    vectors = [table.numbers(column) for column in columns]
    kind = np.result_type(np.float32, *{vector.dtype for vector in vectors})
    matrix = np.empty((table.num_rows, len(columns)), kind)
    step = max(256, (1 << 17) // max(1, len(columns)))  # Transposed within the processor's cache.
    for start in range(0, table.num_rows if columns else 0, step):
        matrix[start : start + step] = np.array([each[start : start + step] for each in vectors]).T
    return matrix


def feature_matrix(table: Table, columns: Sequence[Column], *, allow_sparse: bool) -> Matrix:
    """Return rows × features. Only wide sparse features, such as word counts, may stay sparse."""
    matrix = gather(table, columns)
    if isinstance(matrix, np.ndarray) or (allow_sparse and matrix.shape[1] >= SPARSE_WIDTH):
        return matrix
    if math.prod(matrix.shape) > MAX_DENSE_ENTRIES:
        raise InputError(
            f"{table.source}: {matrix.shape[0]:,} × {matrix.shape[1]:,} sparse features are too "
            "many to make dense. Use the cosine metric with a sparse catalogue, or reduce them"
        )
    return np.asarray(matrix.astype(np.float32).toarray())


def check_rows(table: Table, matrix: Matrix, metric: str) -> None:
    """Name the first row that `metric` cannot use. A mapped file is read a block at a time."""
    step = max(1, BLOCK_ENTRIES * table.num_rows // max(1, matrix.size))
    for start in range(0, table.num_rows, step):
        block: Any = matrix[start : start + step]
        values = block if isinstance(block, np.ndarray) else block.data
        faults = {"it holds NaN or infinity": ~np.isfinite(values)}
        if metric in _NEGATIVE:
            faults[_NEGATIVE[metric]] = values < 0
        for cause, bad in faults.items():
            if bad.any():
                first = np.argwhere(bad)[0, 0]
                row = first if isinstance(block, np.ndarray) else block.tocoo().row[first]
                raise InputError(f"{table.where(start + int(row))}: {cause}")
        if metric == "cosine" and not (filled := (block != 0).sum(axis=1)).all():
            raise InputError(f"{table.where(start + int(filled.argmin()))}: {_ZEROS}")


def check_places(table: Table, places: Matrix) -> None:
    """Name the first row of latitude and longitude that is not on the globe."""
    for row in sphere.off_the_globe(np.asarray(places))[:1]:
        raise InputError(
            f"{table.where(row)}: {sphere.OFF_THE_GLOBE}, but these are {places[row, 0]:g} and "
            f"{places[row, 1]:g}. Are they swapped? If not in degrees, pass --metric euclidean"
        )
