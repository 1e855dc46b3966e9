"""Centralized greedy and local search: the yardstick for the federated strategies."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from flwr_fsm.arrays import Floats, Items, ItemsLike
from flwr_fsm.constraints import Constraints, FeasibleSets
from flwr_fsm.errors import InputError
from flwr_fsm.objectives.base import Objective

_IMPROVEMENT = 1e-9
"""The least relative rise that counts, so that rounding cannot make swaps cycle."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A selection in order of choice, what each item adds to those before it, and its value."""

    selection: Items
    gains: Floats
    value: float


def greedy(
    objective: Objective,
    rank: int,
    constraint: Constraints = None,
    include: Iterable[int] = (),
    exclude: Iterable[int] = (),
    seed: int = 0,
    *,
    lazy: bool = True,
) -> Solution:
    """Add the item of largest gain until nothing more fits.

    For a monotone submodular objective this reaches 1 − 1/e of the optimum under a rank, and half
    under a matroid (Nemhauser, Wolsey and Fisher, 1978). Under a budget it runs by gain, by gain
    per cost and by gain per `FeasibleSets.prices`, and keeps the best.

    Parameters
    ----------
    objective
        What to maximize.
    rank, constraint, include, exclude
        What limits the selection, as in `FeasibleSets`.
    seed
        Breaks ties.
    lazy
        Whether to skip items whose earlier gain is already beaten (Minoux, 1978). That changes
        nothing if the objective is submodular; turn it off for one that is not.
    """
    feasible = FeasibleSets(objective.num_items, rank, constraint, include, exclude)
    search = _Search(objective, feasible, seed, lazy)
    return search.describe(search.greedy())


def greedy_selection(objective: Objective, feasible: FeasibleSets, seed: int) -> Items:
    """Return the selection of `greedy` alone, which spares the work of its gains."""
    return np.array(_Search(objective, feasible, seed, lazy=True).greedy(), np.int64)


def local_search(
    objective: Objective,
    rank: int,
    constraint: Constraints = None,
    include: Iterable[int] = (),
    exclude: Iterable[int] = (),
    seed: int = 0,
    *,
    restarts: int = 20,
) -> Solution:
    """Start from `greedy`, and swap one item for another while that raises the value.

    Then, `restarts` times, replace a few items at random, swap again, and keep the result unless
    it is worse. The other parameters are those of `greedy`.
    """
    if restarts < 0:
        raise InputError(f"restarts must not be negative, not {restarts}")
    feasible = FeasibleSets(objective.num_items, rank, constraint, include, exclude)
    search = _Search(objective, feasible, seed, lazy=True)
    best, best_value = search.descend(search.greedy())
    for _ in range(restarts):
        chosen, value = search.descend(search.shake(best))
        if value >= best_value:
            best, best_value = chosen, value
    others = np.setdiff1d(np.arange(objective.num_items), best)
    return search.describe(search.fill(search.include, barred=others))


_Pricing = Callable[[list[int]], Floats | None]
"""What to divide each item's gain by, given the selection so far."""


def _free(chosen: list[int]) -> None:
    return None


class _Search:
    """The moves of both optimizers. A selection is a list that starts with `include`."""

    def __init__(self, objective: Objective, feasible: FeasibleSets, seed: int, lazy: bool) -> None:
        self.objective, self.feasible = objective, feasible
        self.lazy = lazy and objective._lazy
        self.include: list[int] = feasible.include.tolist()
        self.rng = np.random.default_rng(seed)
        self.priority = self.rng.permutation(feasible.num_items)

    def greedy(self) -> list[int]:
        feasible, chosen = self.feasible, self.include
        if feasible.constraint is None:
            left, count = feasible.addable(chosen), feasible.rank - len(chosen)
            steps = self.objective._greedy_steps(chosen, left, count, self.priority)
            if steps is not None:
                return [*chosen, *steps.tolist()]
        if self.feasible.costs is None:
            return self.fill(self.include)
        rules: list[_Pricing] = [self.feasible.prices, lambda _: self.feasible.costs, _free]
        return max((self.fill(self.include, rule) for rule in rules), key=self.objective.value)

    def fill(
        self, chosen: list[int], pricing: _Pricing = _free, barred: ItemsLike = ()
    ) -> list[int]:
        """Extend `chosen` by gain, or by gain per price, until nothing more fits."""
        bounds = np.full(self.feasible.num_items, np.inf)
        bounds[list(barred)] = -np.inf
        while len(chosen) < self.feasible.rank:
            bounds[~self.feasible.addable(chosen)] = -np.inf
            if (item := self._leader(chosen, bounds, pricing(chosen))) is None:
                break
            chosen = [*chosen, item]
        return chosen

    def descend(self, chosen: list[int]) -> tuple[list[int], float]:
        """Reopen each place in turn, until no item can be replaced for the better."""
        fixed, value, kept = len(self.include), self.objective.value(chosen), 0
        while kept < len(chosen) - fixed:
            item, rest = chosen[fixed], chosen[:fixed] + chosen[fixed + 1 :]
            trial = self.fill(rest)
            if trial != [*rest, item] and (
                (trial_value := self.objective.value(trial)) > value + _IMPROVEMENT * abs(value)
            ):
                chosen, value, kept = trial, trial_value, 0
            else:
                chosen, kept = [*rest, item], kept + 1
        return chosen, value

    def shake(self, chosen: list[int]) -> list[int]:
        """Drop up to half of the free items, and fill their places at random."""
        free = self.rng.permutation(chosen[len(self.include) :]).tolist()
        dropped = self.rng.integers(1, max(len(free) // 2, 2), endpoint=True)
        chosen = [*self.include, *free[dropped:]]
        while len(candidates := np.flatnonzero(self.feasible.addable(chosen))):
            chosen.append(int(self.rng.choice(candidates)))
        return chosen

    def describe(self, chosen: list[int]) -> Solution:
        values = self.objective._running_values(chosen)
        return Solution(np.array(chosen, dtype=np.int64), np.diff(values), float(values[-1]))

    def _leader(self, chosen: list[int], bounds: Floats, prices: Floats | None) -> int | None:
        """Return the best item to add, tightening only the `bounds` on gains that could hide it."""
        selection = np.array(chosen, dtype=np.int64)
        worth = bounds if prices is None else bounds / prices
        stale, batch = np.flatnonzero(bounds > -np.inf), 2
        leader = None
        while len(stale):
            if self.lazy and batch < len(stale) and bounds[stale[0]] < np.inf:
                places = np.argpartition(-worth[stale], batch)[:batch]
                items, stale = np.sort(stale[places]), np.delete(stale, places)
            else:
                items, stale = stale, stale[:0]
            bounds[items] = gains = self.objective._some_gains(selection, items)
            if not np.isfinite(gains).all():
                raise InputError(f"the objective's gains on {chosen} are not all finite")
            if prices is not None:
                worth[items] = gains / prices[items]
            rivals = items if leader is None else np.append(items, leader)
            highest = worth[rivals].max()
            tied = rivals[worth[rivals] == highest]
            leader = int(tied[self.priority[tied].argmin()])
            stale = stale[worth[stale] >= highest]
            stale = stale[(worth[stale] > highest) | (self.priority[stale] < self.priority[leader])]
            batch *= 4
        return leader
