"""What a server knows of a selection: the items, the limits on it, and any scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.constraints import Budget, Constraint, Constraints, FeasibleSets, Quotas
from flwr_fsm.data.catalogue import Catalogue
from flwr_fsm.data.readers.table import Table, group_key, listing
from flwr_fsm.errors import InputError
from flwr_fsm.selection.id_lists import Ids, id_list, resolve

SCORE_WEIGHT = 0.1


@dataclass(frozen=True, eq=False)
class Task:
    """A selection from `items`, within `feasible`."""

    items: Catalogue
    feasible: FeasibleSets
    scores: Floats | None
    """What each item is worth to every record, whatever else is selected."""


def make_task(
    items: Catalogue,
    rank: int,
    *,
    score_column: str | None = None,
    score_weight: float = SCORE_WEIGHT,
    group_column: str | None = None,
    quotas: int | Mapping[Any, int] | None = None,
    cost_column: str | None = None,
    budget: float | None = None,
    constraint: Constraints = None,
    include: Ids = (),
    exclude: Ids = (),
    labelled: Ids = (),
    encoding: str | None = None,
) -> Task:
    """Check the options of `select` that need no site, and read their columns of the catalogue."""
    table = items.table
    assert table is not None
    if score_weight != SCORE_WEIGHT and not score_column:
        raise InputError("a score weight needs a score column")
    required = resolve(items, id_list(include), "include", encoding)
    barred = resolve(items, id_list(exclude), "exclude", encoding)
    known = resolve(items, id_list(labelled), "labelled", encoding)
    ruled_out = {*barred, *known}
    if both := [items.ids[item] for item in required if item in ruled_out]:
        raise InputError(f"item {both[0]!r} must be included, but is excluded or labelled")
    parts: Any = [
        _quotas(table, group_column, quotas),
        _budget(table, cost_column, budget),
        constraint,
    ]
    feasible = FeasibleSets(items.num_items, rank, parts, required, barred, known)
    if not (required or feasible.addable([]).any()):
        raise InputError("the constraint allows no item at all")
    scores = _scores(table, score_column, score_weight / rank) if score_column else None
    return Task(items, feasible, scores)


def _quotas(
    table: Table, column: str | None, quotas: int | Mapping[Any, int] | None
) -> Constraint | None:
    if (column is None) != (quotas is None):
        raise InputError("quotas and a group column go together: give both")
    if column is None or quotas is None:
        return None
    groups = [str(each) for each in table.groups(column)]
    if not isinstance(quotas, Mapping):
        return Quotas(groups, quotas)
    spelt = {group_key(group): group for group in set(groups)}
    limits = {spelt.get(group_key(group), str(group)): most for group, most in quotas.items()}
    if len(limits) < len(quotas):
        raise InputError(f"the quotas for {listing(list(quotas))} name one group twice")
    rest = dict.fromkeys(groups, limits.pop("*")) if "*" in limits else {}
    return Quotas(groups, rest | limits)


def _budget(table: Table, column: str | None, budget: float | None) -> Constraint | None:
    if (column is None) != (budget is None):
        raise InputError("a budget and a cost column go together: give both")
    if column is None or budget is None:
        return None
    costs = table.amounts(column)
    if not costs.all():
        raise InputError(
            f"{table.where(int(costs.argmin()))}, column {column!r}: a cost must be above 0"
        )
    return Budget(costs, budget)


def _scores(table: Table, column: str, weight: float) -> Floats:
    """Return a column's scores, scaled so that the highest is worth `weight`."""
    if not 0 <= weight < math.inf:
        raise InputError("the score weight must be a finite number, 0 or more")
    scores = table.amounts(column)
    return np.asarray(weight * scores / (scores.max() or 1))
