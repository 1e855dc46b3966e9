"""A table's features as one checked matrix."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.data.table import Column, Matrix, Table
from flwr_fsm.errors import InputError

BLOCK_ENTRIES = 1 << 22
MAX_DENSE_ENTRIES = 1 << 30
"""Sparse features are made dense, up to this many entries (4 GiB)."""


def gather(table: Table, columns: Sequence[Column]) -> Matrix:
    """Return rows × `columns`. A block that is used whole is not copied."""
    if table.matrix is not None:
        if not isinstance(table.matrix, np.ndarray) or len(columns) == table.matrix.shape[1]:
            return table.matrix
        return table.matrix[:, [int(each.name.removeprefix("col")) - 1 for each in columns]]
    matrix = np.empty((len(columns), table.num_rows))
    for place, column in enumerate(columns):
        matrix[place] = table.numbers(column)
    return np.ascontiguousarray(matrix.T)


def dense_features(table: Table, columns: Sequence[Column]) -> NDArray[Any]:
    matrix = gather(table, columns)
    if isinstance(matrix, np.ndarray):
        return matrix
    if math.prod(matrix.shape) > MAX_DENSE_ENTRIES:
        raise InputError(
            f"{table.source}: {matrix.shape[0]:,} × {matrix.shape[1]:,} sparse features are too "
            "many to make dense. Reduce them first, or give precomputed similarities"
        )
    return np.asarray(matrix.astype(np.float32).toarray())


def check_rows(table: Table, matrix: Matrix, metric: str) -> None:
    """Name the first row that `metric` cannot use. A mapped file is read a block at a time."""
    step = max(1, BLOCK_ENTRIES // max(1, matrix.shape[1]))
    for start in range(0, table.num_rows, step):
        block = matrix[start : start + step]
        values = block if isinstance(block, np.ndarray) else block.data
        faults = {"it holds NaN or infinity": ~np.isfinite(values)}
        if metric == "precomputed":
            faults["a similarity is negative. Distances must be turned into similarities"] = (
                values < 0
            )
        if metric == "cosine":
            faults[
                "it is all zeros, which has no cosine. Drop it, or pass --metric euclidean"
            ] = ~values.any(axis=1, keepdims=True)
        for cause, bad in faults.items():
            if bad.any():
                first = np.argwhere(bad)[0, 0]
                row = first if isinstance(block, np.ndarray) else block.tocoo().row[first]
                raise InputError(f"{table.where(start + int(row))}: {cause}")
