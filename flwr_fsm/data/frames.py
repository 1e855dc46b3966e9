"""pandas data frames, and the Parquet files that hold them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from flwr_fsm.data.delimited import TextColumn
from flwr_fsm.data.table import ArrayColumn, Column, Table, listing
from flwr_fsm.errors import InputError


def read_parquet(path: Path) -> Table:
    try:
        frame = pd.read_parquet(path)
    except pa.ArrowException as error:
        raise InputError(f"{path}: cannot be read as Parquet ({error})") from error
    return read_frame(frame, str(path))


def read_frame(frame: pd.DataFrame, source: str) -> Table:
    """An index that is not 0, 1, 2, ... is a column, and a column of vectors is the features."""
    series: list[tuple[str, Any]] = [(str(name), values) for name, values in frame.items()]
    if frame.index.name or not frame.index.equals(pd.RangeIndex(len(frame))):
        levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
        names = {name for name, _ in series}
        index = [(str(level.name or ""), level.to_series()) for level in levels]
        series = [(name, values) for name, values in index if name not in names] + series

    vectors = {name: values for name, values in series if _holds_vectors(values)}
    if len(vectors) > 1:
        raise InputError(f"{source}: the columns {listing(list(vectors))} hold vectors. Keep one")
    columns = tuple(_column(name, values) for name, values in series if name not in vectors)
    matrix = _stack(source, *vectors.popitem()) if vectors else None
    return Table(source, len(frame), columns, matrix=matrix)


def _holds_vectors(values: "pd.Series[Any]") -> bool:
    first = values.iloc[:100].dropna().head(1).tolist() if values.dtype.kind == "O" else []
    return bool(first) and np.ndim(first[0]) == 1 and np.asarray(first[0]).dtype.kind in "iuf"


def _stack(source: str, name: str, values: "pd.Series[Any]") -> NDArray[Any]:
    vectors = values.tolist()
    widths = np.array([len(each) if np.ndim(each) == 1 else 0 for each in vectors])
    usual = np.bincount(widths).argmax()
    if (odd := np.flatnonzero(widths != usual)).size:
        raise InputError(
            f"{source}, row {odd[0]} (counting from 0), column {name!r}: "
            f"it has {widths[odd[0]]} values, but the other rows have {usual}"
        )
    return np.stack(vectors)


def _column(name: str, values: "pd.Series[Any]") -> Column:
    values = values.infer_objects()
    if values.dtype.kind in "biuf":
        exact = not values.hasnans
        return ArrayColumn(
            name, values.to_numpy() if exact else values.to_numpy(float, na_value=np.nan)
        )
    text = values.astype(object).where(values.notna(), "").astype(str)
    # Numbers kept as text or decimals, or spoilt by one word, must not drop out of the features.
    if isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.kind != "O":
        return ArrayColumn(name, text.to_numpy(object))
    if pd.to_numeric(text.iloc[:200], errors="coerce").notna().mean() < 0.5:
        return ArrayColumn(name, text.to_numpy(object))
    return TextColumn(name, pa.chunked_array([text.tolist()]), numeric=True, decimal=".")
