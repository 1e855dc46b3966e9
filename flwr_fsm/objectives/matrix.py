"""A records × items matrix that is read a block at a time, however it is held."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from flwr_fsm.arrays import Array, Floats, Items
from flwr_fsm.errors import InputError
from flwr_fsm.objectives.kernels import facility as kernels
from flwr_fsm.objectives.kernels import neighbours
from flwr_fsm.objectives.kernels.compiled import in_order
from flwr_fsm.objectives.tensors import from_torch

R = TypeVar("R")

BLOCK_ENTRIES = 2**21
"""About how many entries one thread works on at a time."""

MAX_HELD_ENTRIES = 2**27
"""A matrix with more entries than this (512 MiB) is not copied or computed whole."""

MAX_SIDE = 2**28
"""The most rows or columns of a sparse matrix. Each takes memory, even if empty."""

MAX_ENTRY = 1e30
"""Leaves room to sum entries in float32."""


class Block(NamedTuple):
    """Some rows of a matrix: row i is `data[starts[i] : starts[i + 1]]`, for i in `rows`."""

    data: Array
    starts: Items
    columns: Array | None
    """Each entry's item, or None if rows are dense."""
    rows: Items

    @classmethod
    def dense(cls, array: Array) -> "Block":
        """Return all rows of a float32 array."""
        rows = np.arange(len(array) + 1)
        return cls(_read_only(array), rows * array.shape[1], None, rows[:-1])

    def edges(self) -> Items:
        """Return where in `entries` each of these consecutive rows starts, and the last ends."""
        edges = self.starts[self.rows[0] : self.rows[-1] + 2]
        return edges - int(edges[0])

    def entries(self) -> Array:
        """Return the entries of these consecutive rows."""
        return self.data[self.starts[self.rows[0]] : self.starts[self.rows[-1] + 1]]

    def order(self, num_items: int) -> Array:
        """Return the positions in each of these consecutive rows, by rising entry."""
        edges, entries = self.edges(), self.entries()
        if self.columns is None:
            order = entries.reshape(-1, num_items).argsort().ravel()
        else:
            firsts = np.repeat(edges[:-1], np.diff(edges))
            order = np.lexsort((entries, firsts)) - firsts
        return order.astype(np.uint16 if num_items <= 2**16 else np.uint32)


class Matrix(ABC):
    """Entries from 0 to `peak`, as float32.

    Attributes
    ----------
    row_length
        How many entries a record's row holds, on average.
    """

    peak = 1.0
    stored = False
    """Whether a block costs nothing to get."""

    def __init__(self, num_records: int, num_items: int, row_length: int) -> None:
        self.num_records, self.num_items = num_records, num_items
        self.row_length = max(row_length, 1)
        self.records = np.arange(num_records)

    @property
    def sparse(self) -> bool:
        """Whether rows leave entries out, so that a column costs a search in each."""
        return self.row_length < self.num_items

    @abstractmethod
    def whole(self) -> Any:
        """Return the matrix as one array."""

    @abstractmethod
    def block(self, records: Items) -> Block:
        """Return these records' rows."""

    @abstractmethod
    def columns(self, records: Items, items: Items) -> Array:
        """Return these entries as items × records. The items are in rising order."""

    def map(self, work: Callable[[Items], R], records: Items, length: int) -> Iterator[R]:
        """Yield `work(part)` for the `runs`, which are the same whatever the number of threads."""
        return in_order(work, self.runs(records, length))

    def runs(self, records: Items, length: int) -> list[Items]:
        """Split `records`, each of which costs `length` entries, into blocks."""
        size = max(BLOCK_ENTRIES // length, 1)
        return [records[at : at + size] for at in range(0, len(records), size)]

    def total(self, add: Callable[[Items, Floats], None], records: Items) -> Floats:
        """Return, for each item, the sum of what `add(part, out)` adds for the runs of records."""

        def work(part: Items) -> Floats:
            out = np.zeros(self.num_items)
            add(part, out)
            return out

        parts = self.map(work, records, self.row_length)
        return sum(parts, np.zeros(self.num_items))

    def column_cost(self, items: Items) -> int:
        """Return the length for `map` when only `items` are read: jumping to a row costs too."""
        return max(len(items), min(self.row_length, 128))

    def highest(self, records: Items, items: Items) -> Array:
        """Return each record's highest entry among the items, which are in rising order."""
        length = self.column_cost(items)
        parts = list(self.map(lambda part: self.columns(part, items).max(axis=0), records, length))
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.float32), *parts])

    def nearest(self) -> tuple[Items, Array]:
        """Return the first item at which each record has its highest entry, and that entry."""
        items, highest = np.zeros_like(self.records), np.zeros(self.num_records, np.float32)

        def work(records: Items) -> None:
            neighbours.nearest(*self.block(records), items[records[0] :], highest[records[0] :])

        list(self.map(work, self.records, self.row_length))
        return items, highest

    def narrowed(self, *lists: Items) -> tuple["Matrix", list[Items]]:
        """Return a matrix that holds at least these lists of items, and their columns in it."""
        items = np.union1d(np.concatenate(lists), [0])
        return Columns(self, items), [items.searchsorted(each) for each in lists]


class Columns(Matrix):
    """Some columns of another matrix, in rising order."""

    def __init__(self, matrix: Matrix, items: Items) -> None:
        super().__init__(matrix.num_records, len(items), len(items))
        self._matrix, self._items, self.peak = matrix, items, matrix.peak

    def whole(self) -> Array:
        return _float32(self._matrix.columns(self.records, self._items).T)

    def block(self, records: Items) -> Block:
        return Block.dense(_float32(self._matrix.columns(records, self._items).T))

    def columns(self, records: Items, items: Items) -> Array:
        return self._matrix.columns(records, self._items[items])


class Stored(Matrix):
    """A float32 array in C order, in memory or mapped, or a CSR array."""

    stored = True

    def __init__(self, array: Any) -> None:
        self._array = array
        self._dense = isinstance(array, np.ndarray)
        num_records, num_items = array.shape
        super().__init__(num_records, num_items, array.size // max(num_records, 1))
        starts = np.arange(num_records + 1) * num_items if self._dense else array.indptr
        self._starts = starts.astype(np.int64, copy=False)

    def whole(self) -> Any:
        return _read_only(self._array).reshape(self._array.shape) if self._dense else self._array

    def block(self, records: Items) -> Block:
        if self._dense:
            return Block(_read_only(self._array), self._starts, None, records)
        sparse = self._array
        return Block(_read_only(sparse.data), self._starts, _read_only(sparse.indices), records)

    def columns(self, records: Items, items: Items) -> Array:
        out = np.empty((len(items), len(records)), dtype=np.float32)
        kernels.gather(*self.block(records), items, out)
        return out

    def highest(self, records: Items, items: Items) -> Array:
        if self._dense or len(records) < self.num_records:
            return super().highest(records, items)
        by_item, highest = self._by_item, np.zeros(self.num_records, np.float32)
        for item in items:
            span = slice(*by_item.indptr[item : item + 2])
            np.maximum.at(highest, by_item.indices[span], by_item.data[span])
        return highest

    def narrowed(self, *lists: Items) -> tuple[Matrix, list[Items]]:
        return self, list(lists)

    @cached_property
    def _by_item(self) -> Any:
        return self._array.tocsc()


class Converted(Matrix):
    """An array of another type or order, too large to copy whole."""

    def __init__(self, array: Array) -> None:
        super().__init__(len(array), array.shape[1], array.shape[1])
        self._array = array

    def whole(self) -> Array:
        return self._array

    def block(self, records: Items) -> Block:
        return Block.dense(_float32(self._array[records]))

    def columns(self, records: Items, items: Items) -> Array:
        return _float32(self._array[np.ix_(records, items)].T)


class Rows(Matrix):
    """Some rows of another matrix, in rising order."""

    def __init__(self, matrix: Matrix, rows: Items) -> None:
        super().__init__(len(rows), matrix.num_items, matrix.row_length)
        self._matrix, self._rows = matrix, rows
        self.peak, self.stored = matrix.peak, matrix.stored

    def whole(self) -> Any:
        return self._matrix.whole()[self._rows]

    def block(self, records: Items) -> Block:
        return self._matrix.block(self._rows[records])

    def columns(self, records: Items, items: Items) -> Array:
        return self._matrix.columns(self._rows[records], items)

    def narrowed(self, *lists: Items) -> tuple[Matrix, list[Items]]:
        narrow, columns = self._matrix.narrowed(*lists)
        return Rows(narrow, self._rows), columns


def as_matrix(
    entries: Any, name: str, limit: float = MAX_ENTRY, *, items: int = 1, transpose: bool = False
) -> Matrix:
    """Check that `entries` is a matrix of numbers from 0 to `limit`, and wrap it.

    It may be dense in any order, memory-mapped or sparse. `items` is the axis of the items.
    """
    if isinstance(entries, Matrix):
        return entries
    sparse = hasattr(entries, "tocsr")
    array = entries if sparse else as_numbers(entries, name)
    if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.shape[items]:
        raise InputError(
            f"{name} must be a matrix of real numbers with a {('row', 'column')[items]} "
            f"for each item, not {array.dtype} of shape {array.shape}"
        )
    if transpose:
        array = array.T
    matrix: Matrix
    if sparse:
        matrix = Stored(as_csr(array, name, np.float32))
    elif array.dtype == np.float32 and array.flags.c_contiguous and array.flags.aligned:
        matrix = Stored(array)
    elif array.size > MAX_HELD_ENTRIES:
        matrix = Converted(array)
    else:
        matrix = Stored(_float32(array))

    def check(records: Items) -> float:
        block = matrix.block(records)
        entries = block.entries()
        # By its bits, a NaN or a negative number is above every valid one: one pass finds all.
        peak = entries.view(np.uint32).max(initial=0).view(np.float32)
        if peak <= limit and not np.signbit(peak):
            return float(peak)
        for at in np.flatnonzero(~((entries >= 0) & (entries <= limit)))[:1]:
            row = np.searchsorted(block.edges(), at, side="right") - 1
            column = at - block.edges()[row]
            if block.columns is not None:
                column = block.columns[block.starts[block.rows[row]] + column]
            row, column = (column, records[row]) if transpose else (records[row], column)
            entry = "NaN" if np.isnan(entries[at]) else f"{entries[at]:g}"
            rule = "must not be negative" if entries[at] < 0 else f"must be from 0 to {limit:g}"
            raise InputError(f"{name}: row {row}, column {column} is {entry}; entries {rule}")
        return float(entries.max())  # -0.0 is valid

    matrix.peak = max(matrix.map(check, matrix.records, matrix.row_length), default=0.0)
    return matrix


def as_numbers(entries: Any, name: str) -> Array:
    """Return `entries` as a plain array, without a copy where it already is one."""
    try:
        array = np.asarray(from_torch(entries))
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a matrix of numbers: {error}") from error


def as_csr(array: Any, name: str, dtype: DTypeLike) -> Any:
    """Return a CSR array with sorted, distinct columns in each row. `array` is left as it is."""
    from scipy.sparse import csr_array

    if max(array.shape) > MAX_SIDE:
        raise InputError(f"{name} has shape {array.shape}; the limit is {MAX_SIDE:,} a side")
    try:
        if getattr(array, "format", None) in ("csr", "csc", "bsr"):
            array.check_format()  # compiled code trusts the indices
        with np.errstate(over="ignore"):
            rows = csr_array(array, dtype=dtype)
    except ValueError as error:
        raise InputError(f"{name} is a damaged sparse matrix: {error}") from error
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    return rows


def _float32(array: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.require(array, np.float32, ["C", "A"])


def _read_only(array: Array) -> Array:
    """Return a flat view. Were some writable, every kernel would be compiled twice."""
    view = array.ravel().view()
    view.setflags(write=False)
    return view
