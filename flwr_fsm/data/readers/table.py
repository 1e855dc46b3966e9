"""What every reader returns: rows, with columns that can be read as text or as numbers."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.data.column_names import fold
from flwr_fsm.errors import InputError

if TYPE_CHECKING:
    from scipy import sparse

Id: TypeAlias = int | str
Matrix: TypeAlias = "NDArray[Any] | sparse.csr_array[Any]"

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")


def group_key(label: object) -> str:
    """Return what the spellings of one group or site share: all but case, spacing and form."""
    return fold(str(label)).replace(" ", "")


def listing(names: Sequence[object], limit: int = 6) -> str:
    """Return the first few names, for a message."""
    shown = ", ".join(map(repr, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def as_text(cell: object) -> str:
    """Return a cell as a file would hold it, and "" for a missing one."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(cell).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return "" if cell is None else str(cell)


class Column(ABC):
    """One column. It is `numeric` if it is meant to hold numbers, though some cells may not."""

    def __init__(self, name: str, *, numeric: bool) -> None:
        self.name = name
        self.numeric = numeric

    @abstractmethod
    def text(self, rows: slice = slice(None)) -> list[str]:
        """Return cells as written, and "" for a missing one."""

    @abstractmethod
    def numbers(self) -> Floats:
        """Return the cells as numbers, and NaN for those that are not."""

    def stacked(self, others: Sequence["Column"]) -> Floats | None:
        """Return the `numbers` of this and the `others`, a row for each, if that is quicker."""
        return None

    def labels(self) -> list[Id]:
        """Return the cells as integers if that loses nothing, and otherwise as text."""
        cells = self.text()
        if all(map(_PLAIN_INTEGER.fullmatch, cells)):
            return [int(cell) for cell in cells]
        return list(cells)

    def codes(self) -> tuple[list[str], Items]:
        """Return the distinct cells, and each row's position among them."""
        positions: dict[str, int] = {}
        codes = [positions.setdefault(cell, len(positions)) for cell in self.text()]
        return list(positions), np.array(codes, dtype=np.int64)


class TextColumn(Column):
    """Text that is at hand as a list."""

    def __init__(self, name: str, lines: list[str]) -> None:
        super().__init__(name, numeric=False)
        self._lines = lines

    def text(self, rows: slice = slice(None)) -> list[str]:
        return self._lines[rows]

    def numbers(self) -> Floats:
        return np.full(len(self._lines), np.nan)


class ArrayColumn(Column):
    """A column of a NumPy array."""

    def __init__(self, name: str, values: NDArray[Any]) -> None:
        super().__init__(name, numeric=values.dtype.kind in "biuf")
        self._values = values

    def text(self, rows: slice = slice(None)) -> list[str]:
        return list(map(as_text, self._values[rows].tolist()))

    def labels(self) -> list[Id]:
        if self._values.dtype.kind in "iuU":
            return list(self._values.tolist())
        return super().labels()

    def numbers(self) -> Floats:
        if not self.numeric:
            return np.full(len(self._values), np.nan)
        return self._values if self._values.dtype.kind == "f" else self._values.astype(float)

    def codes(self) -> tuple[list[str], Items]:
        if not self.numeric:
            return super().codes()
        distinct, codes = np.unique(self._values, return_inverse=True)
        return list(map(as_text, distinct.tolist())), codes


@dataclass(frozen=True, eq=False)
class Table:
    """The contents of one file, folder, array or data frame."""

    source: str
    """What messages call it."""
    num_rows: int
    columns: tuple[Column, ...] = ()
    named: bool = True
    """False if the file has no header, so that the columns are called col1, col2, ..."""
    matrix: "Matrix | None" = None
    """Features that came as one block. The `columns` then only describe the rows."""
    images: tuple[Path, ...] = ()
    """One file a row, for an image folder."""
    row_numbers: Items | None = None
    """For a text file, each row's number as a spreadsheet shows it."""
    matrix_name: str = ""
    """The column or array that the `matrix` came from."""

    def where(self, row: int) -> str:
        """Name the file and the row, for a message."""
        return str(self.images[row]) if self.images else f"{self.source}, {self.row_name(row)}"

    def row_name(self, row: int) -> str:
        if self.row_numbers is None:
            return f"row {row} (counting from 0)"
        return f"row {self.row_numbers[row]}"

    @cached_property
    def _by_name(self) -> dict[str, list[Column]]:
        groups: dict[str, list[Column]] = {}
        for column in self.columns:
            groups.setdefault(fold(column.name), []).append(column)
        return groups

    @property
    def names(self) -> frozenset[str]:
        """What its columns may be called, those of the `matrix` included."""
        width = self.matrix.shape[1] if isinstance(self.matrix, np.ndarray) else 0
        block = (f"col{place + 1}" for place in range(width))
        return frozenset([self.matrix_name, *block, *(each.name for each in self.columns)])

    def find(self, name: str) -> Column | None:
        """Return the column of this name, in any letter case."""
        alike = self._by_name.get(fold(name), [])
        found = [each for each in alike if each.name == name] or alike
        if len(found) > 1:
            raise InputError(f"{self.source}: {len(found)} columns are called {name!r}")
        return found[0] if found else None

    def column(self, name: str) -> Column:
        """Return the column of this name, which must exist."""
        if (found := self.find(name)) is None:
            names = listing([each.name for each in self.columns], 12) or "no named columns"
            raise InputError(f"{self.source}: there is no column {name!r}. It has {names}")
        return found

    def numbers(self, column: Column) -> Floats:
        """Return a column's numbers, which must all be finite."""
        values = column.numbers()
        if not np.isfinite(values).all():
            bad = np.flatnonzero(~np.isfinite(values))
            row = int(bad[0])
            (cell,) = column.text(slice(row, row + 1))
            cause = f"{cell!r} is not a finite number" if cell else "the value is missing (NaN)"
            if re.fullmatch(r"-?\d+([.,'\s]\d+)+", cell):
                cause += ". Save the file with one kind of decimal mark and no thousands separator"
            more = f" (the first of {bad.size:,} such rows)" if bad.size > 1 else ""
            raise InputError(f"{self.where(row)}, column {column.name!r}: {cause}{more}")
        return values

    def labels(self, column: Column) -> list[Id]:
        """Return a column's labels, of which none may be missing."""
        labels = column.labels()
        if "" in labels:
            where = self.where(labels.index(""))
            raise InputError(f"{where}, column {column.name!r}: the value is missing")
        return labels

    def groups(self, name: str) -> list[Id]:
        """Return a column's labels, each in the first of its spellings."""
        labels = self.labels(self.column(name))
        spellings: dict[str, Id] = {}
        first = {
            each: spellings.setdefault(group_key(each), each) for each in dict.fromkeys(labels)
        }
        return [first[each] for each in labels]

    def amounts(self, name: str) -> Floats:
        """Return the weights, costs or scores in a column, of which none may be negative."""
        values = self.numbers(self.column(name))
        if values.min() < 0:
            row = int(np.argmax(values < 0))
            raise InputError(f"{self.where(row)}, column {name!r}: {values[row]:g} is negative")
        return values

    def weights(self, name: str) -> Floats:
        """Return `amounts` that are not all 0."""
        if not (weights := self.amounts(name)).any():
            raise InputError(f"{self.source}: every weight in column {name!r} is 0")
        return weights
