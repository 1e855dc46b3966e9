"""Array types shared by every layer."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Items: TypeAlias = NDArray[np.int64]
"""Indices into the catalogue."""

ItemsLike: TypeAlias = Sequence[int] | NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
