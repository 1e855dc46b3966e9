"""One round of training as a game: a coalition's utility is the loss that its updates remove."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

import numpy as np

from flwr_fsm.arrays import Floats, Mask
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.valuation.evaluators import Evaluator
from flwr_fsm.valuation.horizontal.layout import ModelLayout
from flwr_fsm.valuation.mixes import Mixes
from flwr_fsm.valuation.shapley.sampling import BatchUtility, smallest_budget
from flwr_fsm.valuation.shapley.values import ShapleyValues, shapley_values

GameName: TypeAlias = Literal["additive", "average"]


@dataclass(frozen=True, eq=False)
class Game:
    """The rules by which every round of a run is valued.

    In the ``"additive"`` game, clients outside the coalition count as zero updates, so a zero
    update is worth exactly 0. In the ``"average"`` game of Wang et al. (2020), the coalition's
    updates are averaged among themselves, and a zero update is paid for damping the others.
    """

    evaluator: Evaluator
    layout: ModelLayout
    name: GameName = "additive"
    weights: Mapping[int, float] = field(default_factory=dict)
    """Each client's weight in the average; 1 if not given."""
    budget: int | None = None
    """The most coalitions to score in a round."""
    seed: int = 0
    players: Mapping[int, Hashable] = field(default_factory=dict)
    """Clients with the same player join a coalition together, and split its value by weight."""
    effort: float = np.inf
    """Without a `budget`, at most this many times the fewest coalitions that give values."""

    def __post_init__(self) -> None:
        check_word("game", self.name, get_args(GameName))
        if not all(0 < weight < np.inf for weight in self.weights.values()):
            raise InputError("weights must be positive and finite")

    def utility(self, model: Floats, clients: Sequence[int], updates: Floats) -> BatchUtility:
        """Return the utility of coalitions of `clients`, who sent `updates` to `model`."""
        weights = self._weights(clients)
        losses = self.evaluator.around(self.layout, model, updates)
        shares = weights / weights.sum()
        before = losses(Mixes(np.zeros((1, len(clients)), bool), shares, np.ones(1)))[0]

        def utility(coalitions: Mask) -> Floats:
            scales = np.ones(len(coalitions))
            if self.name == "average":
                scales /= np.maximum(coalitions @ shares, shares.min())
            mixes = Mixes(coalitions, shares, scales)
            with np.errstate(invalid="ignore"):
                return np.asarray((before - losses(mixes)) * coalitions.any(axis=1))

        return utility

    def values(
        self, server_round: int, model: Floats, clients: Sequence[int], updates: Floats
    ) -> ShapleyValues:
        """Return the Shapley values of one round."""
        utility = self.utility(model, clients, updates)
        # Known null players sit out: it is cheaper, and rounding cannot give them a value.
        playing = np.flatnonzero(updates.any(axis=1) | (self.name == "average")).tolist()
        seats: dict[Hashable, int] = {}
        players = (self.players.get(clients[row], clients[row]) for row in playing)
        seat = np.array([seats.setdefault(player, len(seats)) for player in players], dtype=int)

        def among_players(coalitions: Mask) -> Floats:
            everyone = np.zeros((len(coalitions), len(clients)), dtype=bool)
            everyone[:, playing] = coalitions[:, seat]
            return utility(everyone)

        found = shapley_values(
            utility if len(seats) == len(clients) else among_players,
            len(seats),
            budget=self._budget(len(seats), self.effort),
            batched=True,
            seed=np.random.default_rng([self.seed, server_round]),
        )
        weights = self._weights(clients)[playing]
        parts = weights / np.bincount(seat, weights)[seat]
        values, stderr = np.zeros((2, len(clients)))
        values[playing], stderr[playing] = found.values[seat] * parts, found.stderr[seat] * parts
        return ShapleyValues(values, stderr, found.evaluations)

    def is_at_most(self, n: int) -> bool:
        """Tell whether more `effort` would score no more coalitions of `n` players."""
        return self._budget(n, self.effort) == self._budget(n, np.inf)

    def _weights(self, clients: Sequence[int]) -> Floats:
        return np.array([self.weights.get(client, 1.0) for client in clients], dtype=float)

    def _budget(self, n: int, effort: float) -> int:
        if self.budget is not None:
            return self.budget
        # Allow for a nearly quadratic game, or for one in which small coalitions dominate.
        most = max(1024, 12 * n if self.name == "additive" else n * min(n, 200))
        return int(min(most, effort * smallest_budget(n)))
