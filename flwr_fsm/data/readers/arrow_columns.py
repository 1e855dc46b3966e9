"""Columns as Arrow holds them. Text stays text until it is used, so that ids keep their zeros.

Arrow imports pandas, which takes a third of a second, to convert a chunked array or a Python
scalar. The paths that clean files take do neither.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.data.readers.table import Column, Id, as_text
from flwr_fsm.data.readers.written import mostly_numeric

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
_TO_FLOAT = pc.CastOptions.safe(pa.float64())
_SHORT = 10_000
"""Above so many rows, a call for each column costs nothing beside the parsing."""
_TEXT_IDS = {kind.id for kind in TEXT_TYPES}


class ArrowColumn(Column):
    """A column of a text file, a Parquet file or a data frame.

    Only a text file has no types, and must say whether the column is `numeric`.
    """

    def __init__(
        self, name: str, cells: pa.ChunkedArray, *, numeric: bool | None = None, decimal: str = "."
    ) -> None:
        self.cells, self._decimal = cells, decimal
        self._written = cells.type.id in _TEXT_IDS
        self._typed = numeric is None
        if numeric is None:
            # Numbers kept as text, or spoilt by one word, must not drop out of the features.
            numeric = mostly_numeric(self.text(slice(200))) if self._written else _is_number(cells)
        super().__init__(name, numeric=numeric)

    def text(self, rows: slice = slice(None)) -> list[str]:
        return [as_text(cell).strip() for cell in self.cells[rows].to_pylist()]

    def labels(self) -> list[Id]:
        if pa.types.is_integer(self.cells.type) and not self.cells.null_count:
            return list(self.cells.to_pylist())
        return list(self.text()) if self._typed and self._written else super().labels()

    def numbers(self) -> Floats:
        cells = self.cells
        if self._written:
            cells = self._parsed()
        elif not self.numeric:
            return np.full(len(cells), np.nan)
        elif cells.type != pa.float32():
            cells = cells.cast(pa.float64(), safe=False)
        return to_numpy(cells.fill_null(np.nan) if cells.null_count else cells)

    def stacked(self, others: Sequence[Column]) -> Floats | None:
        """Each call to Arrow hands the interpreter to another thread, so one call parses all."""
        written = [each for each in (self, *others) if isinstance(each, ArrowColumn)]
        written = [each for each in written if not each._typed]
        if len(written) <= len(others) or len(self.cells) > _SHORT:
            return None
        cells = pa.chunked_array([chunk for each in written for chunk in each.cells.chunks])
        joined = ArrowColumn("", cells, numeric=True, decimal=self._decimal)
        return joined.numbers().reshape(len(written), -1)

    def codes(self) -> tuple[list[str], Items]:
        if self.cells.null_count or not (self._written or pa.types.is_integer(self.cells.type)):
            return super().codes()
        coded = self.cells.combine_chunks().dictionary_encode()
        distinct, merged = Column.codes(ArrowColumn("", pa.chunked_array([coded.dictionary])))
        return distinct, merged[to_numpy(pa.chunked_array([coded.indices]))]

    def _parsed(self) -> pa.ChunkedArray:
        cells = self.cells
        if cells.type == pa.string_view():
            cells = cells.cast(pa.large_string())
        if self._decimal == ",":
            # A point is then a thousands separator or a slip, and must not parse.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        try:
            return pc.call_function("cast", [cells], _TO_FLOAT)
        except pa.ArrowInvalid:
            cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
            for written, meant in (("−", "-"), ("true", "1"), ("false", "0")):
                cells = pc.replace_substring(cells, written, meant)
            valid = pc.match_substring_regex(cells, _NUMBER)
            return pc.if_else(valid, cells, "nan").cast(pa.float64())


def to_numpy(cells: pa.ChunkedArray) -> NDArray[Any]:
    """Return numbers, of which none may be null, as an array."""
    return np.from_dlpack(cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks())


def _is_number(cells: pa.ChunkedArray) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(cells.type) for test in tests)
