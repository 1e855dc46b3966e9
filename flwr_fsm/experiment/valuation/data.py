"""The labelled tables that valuation studies train on."""

import gzip
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import InputError


class Labelled(NamedTuple):
    features: Floats
    labels: Items
    columns: list[Items]
    """The features that belong together, and that one owner holds in a vertical split."""


@cache
def digits(data_dir: Path | None = None) -> Labelled:
    """scikit-learn's 1,797 bundled digits."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    return Labelled(pixels.astype(np.float32) / 16, labels, np.split(np.arange(64), 8))


@cache
def mnist(data_dir: Path | None) -> Labelled:
    """MNIST's 10,000 test images (LeCun, Cortes and Burges)."""
    pixels = _idx(_find(data_dir, "mnist/t10k-images-idx3-ubyte.gz"), 16, (10_000, 784))
    labels = _idx(_find(data_dir, "mnist/t10k-labels-idx1-ubyte.gz"), 8, (10_000,))
    return Labelled(pixels.astype(np.float32) / 255, labels, np.split(np.arange(784), 28))


@cache
def adult(data_dir: Path | None) -> Labelled:
    """UCI Adult (Becker and Kohavi), with numbers standardised and categories one-hot."""
    path = _find(data_dir, "adult.data")
    try:
        table = pd.read_csv(path, header=None, skipinitialspace=True)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    numeric = list(table.select_dtypes("number"))
    labels = set(table.get(14, ()))
    if (
        numeric != [0, 2, 4, 10, 11, 12]
        or labels != {"<=50K", ">50K"}
        or table.isna().any(axis=None)
    ):
        raise InputError(f"{path} is not UCI's file: 15 columns with commas, and no header or gaps")
    numbers = table.select_dtypes("number")
    table[numbers.columns] = (numbers - numbers.mean()) / numbers.std().replace(0, 1)
    parts = [pd.get_dummies(table[[column]]).to_numpy(np.float32) for column in range(14)]
    ends = np.cumsum([part.shape[1] for part in parts])
    rich = (table[14] == ">50K").to_numpy().astype(np.int64)
    return Labelled(np.hstack(parts), rich, np.split(np.arange(ends[-1]), ends[:-1]))


TABLES: dict[str, Callable[[Path | None], Labelled]] = {
    "digits": digits,
    "mnist": mnist,
    "adult": adult,
}


def _find(data_dir: Path | None, name: str) -> Path:
    if data_dir is None or not (data_dir / name).is_file():
        raise InputError(f"{name} is not bundled: pass a --data-dir that holds it")
    return data_dir / name


def _idx(path: Path, header: int, shape: tuple[int, ...]) -> Items:
    try:
        with gzip.open(path) as file:
            content = file.read(2**23)
        return np.frombuffer(content, np.uint8, offset=header).reshape(shape).astype(np.int64)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise InputError(f"{path} is not MNIST's file: {error}") from error
