"""The set function that a site holds."""

from abc import ABC, abstractmethod

import numpy as np

from flwr_fsm.arrays import Floats, Items, ItemsLike, Mask
from flwr_fsm.checks import as_items, as_point
from flwr_fsm.errors import InputError
from flwr_fsm.objectives.kernels.facility import NUM_SAMPLES


class Objective(ABC):
    """A monotone submodular function f of selections from a catalogue.

    A subclass sets `num_items` and defines `value`. It may override `gains` for speed.
    Everything else derives from those two.
    """

    num_items: int

    @abstractmethod
    def value(self, selection: ItemsLike) -> float:
        """Return f(S)."""

    def gains(self, selection: ItemsLike) -> Floats:
        """Return f(S + e) − f(S) for every item e, which is 0 for those in S."""
        return self._lazy_gains(as_items(selection, self.num_items), np.arange(self.num_items))

    def gains_of(self, selection: ItemsLike, items: ItemsLike) -> Floats:
        """Return `gains(selection)[items]`, without computing the others if that saves time."""
        wanted = as_items(items, self.num_items, "items")
        if len(wanted) < len(items):
            raise InputError("items must be distinct")
        order, gains = wanted.argsort(), np.empty(len(wanted))
        gains[order] = self._some_gains(as_items(selection, self.num_items), wanted[order])
        return gains

    def gradient(self, x: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Estimate the gradient of the multilinear extension F at `x`.

        This is the mean of f(S + e) − f(S − e) over ten fresh sets S, each of which holds item e
        with probability x[e].
        """
        x = as_point(x, self.num_items)
        support = x.nonzero()[0]
        sets = np.random.default_rng(rng).random((NUM_SAMPLES, len(support))) < x[support]
        drawn = sets.any(axis=0)
        return self._mean_differences(support[drawn], sets[:, drawn])

    def exact_gradient(self, x: Floats) -> Floats:
        """Return the gradient of the multilinear extension F at `x`, by its closed form."""
        raise InputError(
            f'{type(self).__name__} has no closed form for its gradient; use gradient="sampled"'
        )

    @property
    def _lazy(self) -> bool:
        """Whether the gains of a few items cost less than those of all, so that laziness pays."""
        return type(self).gains is Objective.gains

    def _lazy_gains(self, selection: Items, items: Items) -> Floats:
        """Return the gains of these items only, which are in rising order."""
        chosen = selection.tolist()
        inside, base = set(chosen), self.value(chosen)
        gains = [0.0 if e in inside else self.value([*chosen, e]) - base for e in items.tolist()]
        return np.array(gains, dtype=np.float64)

    def _some_gains(self, selection: Items, items: Items) -> Floats:
        """Return the gains of these items by whichever way is cheaper."""
        if self._lazy:
            return self._lazy_gains(selection, items)
        return np.asarray(self.gains(selection.tolist()), dtype=np.float64)[items]

    def _running_values(self, chosen: list[int]) -> Floats:
        """Return the value of each prefix of `chosen`, from the empty one to the whole."""
        return np.array([self.value(chosen[:size]) for size in range(len(chosen) + 1)], np.float64)

    def _mean_differences(self, items: Items, sets: Mask) -> Floats:
        """Average f(S + e) − f(S − e) over sets, each a row that marks its members in `items`."""
        total = np.zeros(self.num_items)
        for members, count in zip(*np.unique(sets, axis=0, return_counts=True), strict=True):
            chosen = items[members].tolist()
            differences = np.array(self.gains(chosen), dtype=np.float64)
            whole = self.value(chosen)
            for item in chosen:
                differences[item] = whole - self.value([e for e in chosen if e != item])
            total += count * differences
        return total / len(sets)
