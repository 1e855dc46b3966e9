"""Attacks that follow the honest protocol on false data."""

import numpy as np
from flwr.client import NumPyClient

from flwr_fsm.arrays import Floats, Items, ItemsLike
from flwr_fsm.clients.attacks.coalition import Attacker, Coalition
from flwr_fsm.clients.honest import merits
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import FacilityLocation, Objective
from flwr_fsm.objectives.base import Margins
from flwr_fsm.protocols.requests import ItemRequest


class PoisonAttacker(Attacker):
    """Answers as an honest client would, if it held `objective`."""

    def __init__(self, coalition: Coalition, member: int, objective: Objective) -> None:
        super().__init__(coalition, member)
        self.objective = objective

    def scores(self, request: ItemRequest, rng: np.random.Generator) -> Floats:
        return merits(self.objective, request, rng)

    def pretends(self, rng: np.random.Generator) -> Objective:
        return self.objective


def outliers(coalition: Coalition) -> list[NumPyClient]:
    """Each member keeps only its tenth of records that are least like the catalogue."""
    kept = [_lowest(matrix, matrix.sum(axis=1), 0.1) for matrix in _matrices(coalition)]
    return _holding(coalition, [FacilityLocation(matrix) for matrix in kept])


def cluster(coalition: Coalition) -> list[NumPyClient]:
    """All hold the twentieth of the pooled records that are most like the least valuable item."""
    if not coalition:
        return []
    matrices, centre = _matrices(coalition), coalition.worst_first[0]
    nearness = np.concatenate([matrix[:, centre] for matrix in matrices])
    cutoff = np.quantile(nearness, 0.95)
    kept = np.vstack([matrix[matrix[:, centre] >= cutoff] for matrix in matrices])
    return _holding(coalition, [FacilityLocation(kept)] * len(coalition))


def clone(coalition: Coalition) -> list[NumPyClient]:
    """All hold the data of one member."""
    if not coalition:
        return []
    chosen = coalition.objectives[coalition.rng().integers(len(coalition))]
    return _holding(coalition, [chosen] * len(coalition))


def impostors(coalition: Coalition) -> list[NumPyClient]:
    """The members keep their data, but swap the best items' names with the worst's.

    They then look exactly like a real population, one that loves what the honest sites do not.
    """
    if not coalition:
        return []
    alias = np.empty_like(coalition.worst_first)
    alias[coalition.worst_first] = coalition.worst_first[::-1]
    return _holding(coalition, [_Renamed(objective, alias) for objective in coalition.objectives])


class _Renamed(Objective):
    """An objective that values item e as `objective` values item `alias[e]`."""

    def __init__(self, objective: Objective, alias: Items) -> None:
        self.num_items = objective.num_items
        self._objective, self._alias, self._inverse = objective, alias, np.argsort(alias)

    def value(self, selection: ItemsLike) -> float:
        return self._objective.value(self._alias[list(selection)].tolist())

    def gains(self, selection: ItemsLike) -> Floats:
        return self._objective.gains(self._alias[list(selection)].tolist())[self._alias]

    @property
    def size(self) -> float:
        return self._objective.size

    def nearest(self) -> tuple[Items, Floats] | None:
        found = self._objective.nearest()
        return found and (self._inverse[found[0]], found[1])

    def margins(self, selection: Items, shortlist: Items) -> Margins:
        margins = self._objective.margins(self._alias[selection], self._alias[shortlist])
        return margins._replace(changes=margins.changes[self._alias])

    def gradient(self, x: Floats, rng: np.random.Generator | None = None) -> Floats:
        return self._objective.gradient(x[self._inverse], rng)[self._alias]

    def exact_gradient(self, x: Floats) -> Floats:
        return self._objective.exact_gradient(x[self._inverse])[self._alias]


def _holding(coalition: Coalition, objectives: list[Objective]) -> list[NumPyClient]:
    return [PoisonAttacker(coalition, *pair) for pair in enumerate(objectives)]


def _matrices(coalition: Coalition) -> list[Floats]:
    matrices = []
    for objective in coalition.objectives:
        if not isinstance(objective, FacilityLocation):
            raise InputError(
                f"this attack picks among records, so it needs FacilityLocation, "
                f"not {type(objective).__name__}"
            )
        matrix = objective.similarity
        matrices.append(matrix if isinstance(matrix, np.ndarray) else matrix.toarray())
    return matrices


def _lowest(matrix: Floats, scores: Floats, share: float) -> Floats:
    return matrix[np.argsort(scores)[: max(3, round(share * len(matrix)))]]
