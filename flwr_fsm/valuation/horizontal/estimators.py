"""What every estimator of a training run shares, and the simplest one, FedSV."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from time import monotonic

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.errors import InputError
from flwr_fsm.valuation.horizontal.games import Game
from flwr_fsm.valuation.horizontal.history import History
from flwr_fsm.valuation.result import Valuation
from flwr_fsm.valuation.shapley.values import NotFiniteError, ShapleyValues

_SECONDS_PER_LOG = 10


class Earnings:
    """Adds up the values of a run's rounds."""

    def __init__(self) -> None:
        self.values: dict[int, float] = {}
        self.variances: dict[int, float] = {}
        self.evaluations = 0
        self.skipped: list[int] = []
        self._logged = monotonic()

    def add(self, clients: Sequence[int], found: ShapleyValues) -> None:
        for client, value, error in zip(
            clients, found.values.tolist(), found.stderr.tolist(), strict=True
        ):
            self.values[client] = self.values.get(client, 0.0) + value
            self.variances[client] = self.variances.get(client, 0.0) + error**2
        self.evaluations += found.evaluations

    def play(
        self, game: Game, time: int, model: Floats, clients: Sequence[int], updates: Floats
    ) -> Floats | None:
        """Value round `time` and add it, unless a loss is not finite."""
        if monotonic() - self._logged > _SECONDS_PER_LOG:
            self._logged = monotonic()
            logging.getLogger("flwr").info("Valuing round %d", time + 1)
        try:
            found = game.values(time, model, clients, updates)
        except NotFiniteError:
            self.skipped.append(time + 1)
            return None
        self.add(clients, found)
        return found.values

    def cap(self, clients: Iterable[int], other: "Earnings") -> None:
        """Give each of `clients` no more than it has in `other`."""
        self.evaluations += other.evaluations
        for client in clients:
            if other.values.get(client, np.inf) < self.values.get(client, -np.inf):
                self.values[client] = other.values[client]
                self.variances[client] = other.variances.get(client, np.nan)

    def forget_errors(self) -> None:
        """Give no standard errors, as those of sampling would leave out the larger part."""
        self.variances = {}

    def close(self, history: History, clients: Sequence[int]) -> Valuation:
        if self.skipped and not self.values:
            raise InputError("the evaluation function gave NaN or infinity in every round")
        replies = Counter(client for round_ in history.rounds for client in round_.clients)
        failures = Counter(client for round_ in history.rounds for client in round_.failed)
        return Valuation(
            clients,
            np.array([self.values.get(client, np.nan) for client in clients]),
            np.sqrt([self.variances.get(client, np.nan) for client in clients]),
            np.array([replies[client] for client in clients], dtype=np.int64),
            np.array([failures[client] for client in clients], dtype=np.int64),
            self.evaluations,
            tuple(self.skipped),
        )


class Estimator(ABC):
    """A rule for what the clients that were not asked in a round get for it."""

    @abstractmethod
    def estimate(self, history: History, game: Game) -> Earnings:
        """Return each client's value."""


class FedSV(Estimator):
    """Value each round among those whom the strategy asked; the others get 0 (Wang et al., 2020).

    If any were absent, the values have no standard error: it would be that of the strategy's
    choice of clients, which one run does not show.
    """

    def estimate(self, history: History, game: Game) -> Earnings:
        ledger = Earnings()
        for time, whole in enumerate(history.rounds):
            round_ = history.among(whole, {*whole.clients} - {*whole.surveyed})
            if round_.clients:
                ledger.play(game, time, round_.model, round_.clients, round_.updates)
        if any(round_.absent or round_.surveyed for round_ in history.rounds):
            ledger.forget_errors()
        return ledger
