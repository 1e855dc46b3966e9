"""Checks the numbers that users pass, and turns them into what the code works on."""

from collections.abc import Iterable
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import InputError


def as_count(count: object, name: str, least: int = 1) -> int:
    """Return `count` as a whole number of `least` or more."""
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < least:
        raise InputError(f"{name} must be a whole number of {least} or more, not {count!r}")
    return int(count)


def as_seed(seed: object) -> int:
    """Return `seed` as a number that NumPy's generators take."""
    return as_count(seed, "seed", 0)


def as_tolerance(share: object) -> float:
    """Return the share of the sites' weight that may lie."""
    if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) < 0.5:
        raise InputError(f"tolerate must be a share from 0 to below 0.5, not {share!r}")
    return float(share)


def as_epsilon(epsilon: object) -> float | None:
    """Return a privacy budget, or None for no noise."""
    if epsilon is None:
        return None
    if (
        isinstance(epsilon, bool)
        or not isinstance(epsilon, Real)
        or not 1e-6 <= float(epsilon) < np.inf
    ):
        raise InputError(f"epsilon must be a finite number, at least 1e-06, not {epsilon!r}")
    return float(epsilon)


def as_items(items: Iterable[int], num_items: int, name: str = "selection") -> Items:
    """Return `items` as indices into the catalogue, in their order and without repeats."""
    plain = isinstance(items, np.ndarray) or not isinstance(items, Iterable)
    array = np.asarray(items if plain else list(items))
    if array.size and (array.ndim != 1 or array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a list of item indices, not {items!r:.80}")
    listed = list(dict.fromkeys(array.ravel().tolist()))
    if listed and not 0 <= min(listed) <= max(listed) < num_items:
        stray = next(item for item in listed if not 0 <= item < num_items)
        raise InputError(f"{name}: item {stray} is outside the catalogue of {num_items} items")
    return np.array(listed, dtype=np.int64)


def as_amounts(
    amounts: ArrayLike | None, name: str, length: int | None = None, default: float | None = None
) -> Floats:
    """Return a copy of `amounts` as a vector of finite numbers, none below 0."""
    if amounts is None and length is not None and default is not None:
        return np.full(length, default, dtype=np.float64)
    try:
        vector = np.array(amounts, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers: {error}") from error
    if vector.ndim != 1 or length not in (None, len(vector)):
        wanted = "a list of" if length is None else length
        raise InputError(f"{name} must be {wanted} numbers, not an array of shape {vector.shape}")
    if len(bad := np.flatnonzero(~np.isfinite(vector) | (vector < 0))):
        raise InputError(
            f"{name} must be finite and not negative, but entry {bad[0]} is {vector[bad[0]]}"
        )
    return vector


def as_point(x: ArrayLike, num_items: int) -> Floats:
    """Return `x` as one probability for each item, forgiving rounding errors."""
    point = np.asarray(x, dtype=np.float64)
    if point.shape != (num_items,):
        raise InputError(f"x must be {num_items} numbers, not an array of shape {point.shape}")
    low, high = point.min(), point.max()
    if not -1e-5 <= low <= high <= 1 + 1e-5:
        raise InputError(f"x must lie between 0 and 1, but runs from {low} to {high}")
    return point if 0 <= low <= high <= 1 else point.clip(0, 1)
