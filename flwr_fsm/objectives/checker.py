"""Looks for proof that an objective is not what the algorithms assume."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from flwr_fsm.checks import as_count
from flwr_fsm.objectives.base import Objective

_EXHAUSTIVE_ITEMS = 8
_TOLERANCE = 1e-6
"""Relative to the values compared; above the rounding of float32."""


@dataclass(frozen=True)
class Check:
    """What `check_objective` found. It is true if it found no fault.

    Attributes
    ----------
    faults
        A counterexample, in words, for each property that failed: "finite", "monotone",
        "submodular", or "consistent" (`gains` agrees with `value`).
    exhaustive
        Whether every case was tried. If not, finding no fault proves nothing.
    """

    faults: dict[str, str] = field(default_factory=dict)
    exhaustive: bool = False

    def __bool__(self) -> bool:
        return not self.faults

    def __str__(self) -> str:
        if self.faults:
            return "\n".join(f"not {name}: {example}" for name, example in self.faults.items())
        return "monotone and submodular" if self.exhaustive else "no fault found in a sample"


def check_objective(
    objective: Objective, max_size: int = 30, trials: int = 500, seed: int = 0
) -> Check:
    """Test that `objective` is monotone and submodular, and that its `gains` match its `value`.

    Parameters
    ----------
    objective
        With at most eight items every case is tried, and otherwise a sample.
    max_size
        The size of the largest selections sampled. Make it at least your rank.
    trials, seed
        How many cases to sample, and which. A case takes four calls of `value`.
    """
    check = Check(exhaustive=objective.num_items <= _EXHAUSTIVE_ITEMS)
    if check.exhaustive:
        cases = _all_cases(objective.num_items)
    else:
        sizes = as_count(max_size, "max_size"), as_count(trials, "trials")
        cases = _sampled_cases(objective.num_items, *sizes, np.random.default_rng(seed))
    for small, large, item in cases:
        for name, example in _faults(objective, small, large, item):
            check.faults.setdefault(name, example)
    return check


_Case = tuple[list[int], list[int], int]
"""A selection, a larger one that holds it, and an item outside both."""


def _all_cases(num_items: int) -> Iterator[_Case]:
    for size in range(num_items):
        for large in combinations(range(num_items), size):
            for item in sorted(set(range(num_items)).difference(large)):
                for small in combinations(large, max(size - 1, 0)):
                    yield list(small), list(large), item


def _sampled_cases(
    num_items: int, max_size: int, trials: int, rng: np.random.Generator
) -> Iterator[_Case]:
    sizes = rng.integers(1, min(max_size, num_items - 1), size=trials, endpoint=True)
    for size in np.sort(sizes):  # small counterexamples are easier to read
        item, *large = rng.choice(num_items, size + 1, replace=False).tolist()
        kept = rng.choice([0, size - 1, rng.integers(size)])
        yield sorted(large[:kept]), sorted(large), item


def _faults(
    objective: Objective, small: list[int], large: list[int], item: int
) -> Iterator[tuple[str, str]]:
    selections = small, [*small, item], large, [*large, item]
    values = [float(objective.value(selection.copy())) for selection in selections]
    for selection, value in zip(selections, values, strict=True):
        if not math.isfinite(value):
            yield "finite", f"the value of {selection} is {value}"
            return
    early, late = values[1] - values[0], values[3] - values[2]
    slack = _TOLERANCE * max(map(abs, values))
    for selection, gain in ((small, early), (large, late)):
        if gain < -slack:
            yield "monotone", f"adding item {item} to {selection} changes the value by {gain:.6g}"
    if late > early + slack:
        yield "submodular", f"item {item} adds {early:.6g} to {small}, but {late:.6g} to {large}"
    if type(objective).gains is not Objective.gains:
        gains = np.asarray(objective.gains(large.copy()))
        if gains.shape != (objective.num_items,):
            yield "consistent", f"gains({large}) has shape {gains.shape}, not one entry an item"
            return
        for other, gain in [(item, late), *((inside, 0.0) for inside in large)]:
            if not abs(gains[other] - gain) <= 10 * slack:
                claim = f"gains({large})[{other}] is {gains[other]:.6g}"
                yield "consistent", f"{claim}, but by value it is {gain:.6g}"
