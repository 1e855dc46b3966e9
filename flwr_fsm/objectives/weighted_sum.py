"""Several objectives as one."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items, ItemsLike, Mask
from flwr_fsm.checks import as_amounts, as_items
from flwr_fsm.errors import InputError
from flwr_fsm.objectives.base import Margins, Objective


class WeightedSum(Objective):
    """f(S) = Σₖ weights[k] · fₖ(S). This is also how the objectives of several sites are pooled.

    Parameters
    ----------
    objectives
        Objectives over one catalogue.
    weights
        One for each, 0 or more. By default all are 1.
    """

    def __init__(self, objectives: Iterable[Objective], weights: ArrayLike | None = None) -> None:
        self.objectives = list(objectives)
        sizes = sorted({objective.num_items for objective in self.objectives})
        if len(sizes) != 1:
            raise InputError(
                f"a sum needs objectives over one catalogue, but their num_items are {sizes}"
            )
        self.num_items = sizes[0]
        self.weights = as_amounts(weights, "weights", len(self.objectives), default=1)

    def value(self, selection: ItemsLike) -> float:
        chosen = as_items(selection, self.num_items).tolist()
        return float(sum(weight * term.value(chosen) for weight, term in self._terms()))

    def gains(self, selection: ItemsLike) -> Floats:
        chosen = as_items(selection, self.num_items).tolist()
        return self._sum(lambda term: term.gains(chosen))

    def nearest(self) -> tuple[Items, Floats] | None:
        found = [(weight, term.nearest()) for weight, term in self._terms()]
        parts = [(each[0], weight * each[1]) for weight, each in found if each]
        if not parts or len(parts) < len(found):
            return None
        items, weights = map(np.concatenate, zip(*parts, strict=True))
        return items, weights

    def margins(self, selection: Items, shortlist: Items) -> Margins:
        value, changes = 0.0, np.zeros(self.num_items)
        overlaps = np.zeros(math.comb(len(shortlist), 2))
        for weight, term in self._terms():
            part = term.margins(selection, shortlist)
            value += weight * part.value
            changes += weight * part.changes
            overlaps += weight * part.overlaps
        return Margins(value, changes, overlaps)

    def exact_gradient(self, x: Floats) -> Floats:
        return self._sum(lambda term: term.exact_gradient(x))

    @property
    def _lazy(self) -> bool:
        return any(term._lazy for _, term in self._terms())

    def _lazy_gains(self, selection: Items, items: Items) -> Floats:
        return self._sum(lambda term: term._some_gains(selection, items), len(items))

    def _running_values(self, chosen: list[int]) -> Floats:
        return self._sum(lambda term: term._running_values(chosen), len(chosen) + 1)

    def _mean_differences(self, items: Items, sets: Mask) -> Floats:
        return self._sum(lambda term: term._mean_differences(items, sets))

    def _terms(self) -> list[tuple[float, Objective]]:
        return [
            pair for pair in zip(self.weights.tolist(), self.objectives, strict=True) if pair[0]
        ]

    def _sum(self, vector: Callable[[Objective], Floats], length: int | None = None) -> Floats:
        total = np.zeros(self.num_items if length is None else length)
        for weight, term in self._terms():
            total += weight * np.asarray(vector(term))
        return total
