"""Everything that limits a selection, in one object."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np

from flwr_fsm.arrays import Floats, Items, ItemsLike, Mask
from flwr_fsm.checks import as_count, as_items
from flwr_fsm.constraints.all_of import AllOf
from flwr_fsm.constraints.base import Constraint
from flwr_fsm.constraints.budget import Budget
from flwr_fsm.constraints.ranking import top
from flwr_fsm.errors import InputError

MAX_ITEMS = 10_000_000

Constraints: TypeAlias = Constraint | Sequence[Constraint] | None
"""One constraint, or several that must all hold."""


class FeasibleSets:
    """The selections that a run may return.

    Parameters
    ----------
    num_items
        The size of the catalogue.
    rank
        The most items in a selection, those of `include` among them.
    constraint
        Quotas, a budget or a matroid that the selection must also obey, or a list of them.
    include, exclude
        Items that must be in, and items that must stay out.
    labelled
        Items that are at hand already. They stay out, and only what a selection adds counts.

    Attributes
    ----------
    costs
        Each item's cost under a budget, and otherwise None. Several budgets add up in the units
        of the first.
    parts
        The constraints, one by one.
    """

    def __init__(
        self,
        num_items: int,
        rank: int,
        constraint: Constraints = None,
        include: Iterable[int] = (),
        exclude: Iterable[int] = (),
        labelled: Iterable[int] = (),
    ) -> None:
        self.num_items = as_count(num_items, "num_items")
        self.rank = as_count(rank, "rank")
        parts = self.parts = _parts(constraint)
        self.constraint = AllOf(parts) if len(parts) > 1 else next(iter(parts), None)
        self.include = as_items(include, self.num_items, "include")
        self.labelled = as_items(labelled, self.num_items, "labelled")
        barred = np.append(as_items(exclude, self.num_items, "exclude"), self.labelled)
        self.exclude = as_items(barred, self.num_items, "exclude")
        self._included = frozenset(self.include.tolist())
        self._excluded = frozenset(self.exclude.tolist())
        self._check_sizes()
        for part in parts:
            self._check_constraint(part)
        self._budgets = budgets = [part for part in parts if isinstance(part, Budget)]
        costs = [each.costs * (budgets[0].total / each.total) for each in budgets]
        self.costs: Floats | None = np.sum(costs, axis=0) if budgets else None

    def _check_sizes(self) -> None:
        if self.num_items > MAX_ITEMS:
            raise InputError(f"num_items is {self.num_items:,}; the limit is {MAX_ITEMS:,}")
        if self.rank > self.num_items:
            raise InputError(f"rank {self.rank} is above the catalogue's {self.num_items} items")
        if self.rank > (left := self.num_items - len(self.exclude)):
            barred = "exclude and labelled leave" if len(self.labelled) else "exclude leaves"
            raise InputError(f"rank {self.rank} is above the {left} items that {barred}")
        if len(self.include) > self.rank:
            raise InputError(f"include has {len(self.include)} items, but rank is {self.rank}")
        if both := self._included & self._excluded:
            raise InputError(f"item {min(both)} is in both include and exclude")

    def _check_constraint(self, constraint: Constraint) -> None:
        if not isinstance(constraint, Constraint):
            raise InputError(f"constraint must be Quotas, Budget or Matroid, not {constraint!r}")
        if constraint.num_items not in (None, self.num_items):
            raise InputError(
                f"the constraint describes {constraint.num_items} items, "
                f"but the catalogue has {self.num_items}"
            )
        if len(self.include) and not constraint.allows(self.include):
            raise InputError("the items of include break the constraint")

    @property
    def limits(self) -> dict[str, Any]:
        """The keyword arguments with which a strategy keeps to these sets."""
        return {
            n: getattr(self, n) for n in ("rank", "constraint", "include", "exclude", "labelled")
        }

    def addable(self, selection: ItemsLike) -> Mask:
        """Tell, for each item, whether it may join `selection`. `include` counts as selected."""
        chosen = self._with_include(np.asarray(selection).tolist())
        mask = np.full(self.num_items, len(chosen) < self.rank)
        mask[chosen] = mask[self.exclude] = False
        if self.constraint is not None:
            mask[mask] = self.constraint.addable(chosen, mask.nonzero()[0])
        return mask

    def allows(self, items: ItemsLike) -> bool:
        """Tell whether untrusted integers are distinct items, feasible together with `include`."""
        if len(items) > self.rank:
            return False
        listed = np.asarray(items).tolist()
        distinct = set(listed)
        return (
            len(distinct) == len(listed)
            and (not listed or 0 <= min(listed) <= max(listed) < self.num_items)
            and distinct.isdisjoint(self._excluded)
            and len(distinct | self._included) <= self.rank
            and (self.constraint is None or self.constraint.allows(self._with_include(listed)))
        )

    def prices(self, selection: ItemsLike) -> Floats | None:
        """Return what to divide gains by, to choose the next item under a budget. Else None.

        An item uses up a place as well as money. So its price is its cost, but at least the money
        left for each place left. With money to spare, all prices are equal.
        """
        if self.costs is None:
            return None
        chosen = self._with_include(np.asarray(selection).tolist())
        left = sum(
            each.left(chosen) * (self._budgets[0].total / each.total) for each in self._budgets
        )
        return np.maximum(self.costs, left / max(self.rank - len(chosen), 1))

    def best(self, scores: Floats, rng: np.random.Generator | None = None) -> Items:
        """Return `include`, then the items of highest score, until nothing more fits.

        Under a budget it also tries them by score per price, and keeps the higher total. An item
        that scores -inf is never added. Ties fall by `rng`, or in a fixed order without one.
        """
        if self.constraint is None and not (self._included or self._excluded):
            return top(scores, self.rank, rng)
        scores = np.array(scores, dtype=np.float64)
        scores[self.include] = scores[self.exclude] = -np.inf
        if self.constraint is None:
            return np.concatenate([self.include, top(scores, self.rank - len(self.include), rng)])
        if (prices := self.prices(())) is None:
            return self._fill(self.constraint, scores, rng)
        fills = (
            self._fill(self.constraint, each, rng) for each in (scores / prices, scores.copy())
        )
        return max(fills, key=lambda chosen: scores[chosen[len(self.include) :]].sum())

    def completed(self, selection: Items, rng: np.random.Generator) -> Items:
        """Return the allowed `selection`, with items added at random until nothing more fits."""
        scores = np.where(self.addable(selection), rng.random(self.num_items), -np.inf)
        if self.constraint is None:
            return np.concatenate([selection, top(scores, self.rank - len(selection))])
        return self._fill(self.constraint, scores, rng, selection)

    def _fill(
        self,
        constraint: Constraint,
        scores: Floats,
        rng: np.random.Generator | None,
        start: Items | None = None,
    ) -> Items:
        """Add items by falling score, passing over those that do not fit. It uses up `scores`."""
        chosen, reach = self.include if start is None else start, 4 * self.rank
        while len(chosen) < self.rank and len(queue := top(scores, reach, rng)):
            scores[queue], reach = -np.inf, 8 * reach
            while len(queue) and len(chosen) < self.rank:
                if constraint.addable(chosen, queue[:1])[0]:
                    chosen, queue = np.concatenate([chosen, queue[:1]]), queue[1:]
                else:
                    queue = queue[1:][constraint.addable(chosen, queue[1:])]
        return chosen

    def _with_include(self, items: list[int]) -> Items:
        return np.array([*self._included.difference(items), *items], dtype=np.int64)


def _parts(constraint: Constraints) -> tuple[Constraint, ...]:
    if isinstance(constraint, AllOf):
        return _parts(constraint.parts)
    if isinstance(constraint, list | tuple):
        return tuple(part for each in constraint for part in _parts(each))
    return () if constraint is None else (cast(Constraint, constraint),)
