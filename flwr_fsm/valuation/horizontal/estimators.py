"""What every estimator of a training run shares, and the simplest one, FedSV."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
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

    def __init__(self, history: History) -> None:
        self._history = history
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

    def play(self, game: Game, time: int, clients: Sequence[int], updates: Floats) -> Floats | None:
        """Value round `time` and add it, unless a loss is not finite."""
        if monotonic() - self._logged > _SECONDS_PER_LOG:
            self._logged = monotonic()
            logging.getLogger("flwr").info(
                "Valuing round %d/%d", time + 1, len(self._history.rounds)
            )
        try:
            found = game.values(time, self._history.rounds[time].model, clients, updates)
        except NotFiniteError:
            self.skipped.append(time + 1)
            return None
        self.add(clients, found)
        return found.values

    def close(self) -> Valuation:
        if self.skipped and not self.values:
            raise InputError("the evaluation function gave NaN or infinity in every round")
        clients, rounds = self._history.clients, self._history.rounds
        replies = Counter(client for round_ in rounds for client in round_.clients)
        failures = Counter(client for round_ in rounds for client in round_.failed)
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
    def estimate(self, history: History, game: Game, ledger: Earnings) -> None:
        """Enter each client's value in `ledger`."""


class FedSV(Estimator):
    """Value each round among those who trained in it; the others get 0 (Wang et al., 2020)."""

    def estimate(self, history: History, game: Game, ledger: Earnings) -> None:
        for time, round_ in enumerate(history.rounds):
            if round_.clients:
                ledger.play(game, time, round_.clients, round_.updates)
