"""The default estimator, which values absent clients by the updates they would have sent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.valuation.horizontal.estimators import Earnings, Estimator, FedSV
from flwr_fsm.valuation.horizontal.games import Game
from flwr_fsm.valuation.horizontal.history import History
from flwr_fsm.valuation.horizontal.update_regression import Predictor


@dataclass(frozen=True)
class Predicted(Estimator):
    """Value each round among all connected clients, with the absent ones' updates predicted.

    A client that failed the last time it was asked earns nothing until it answers again. The
    standard error includes the error of prediction, measured by hiding a few rounds' updates.
    """

    gradients: bool = True
    """Whether to use the gradients that the evaluator knows, if any."""

    def estimate(self, history: History, game: Game, ledger: Earnings) -> None:
        guests = list(_guests(history))
        if not any(guests):
            return FedSV().estimate(history, game, ledger)
        directions = _directions(history, game) if self.gradients else None
        predictor = Predictor(history, directions)
        played, doubts = {}, []
        for time, round_ in enumerate(history.rounds):
            clients, updates = round_.clients + guests[time], round_.updates
            doubt: Floats = np.zeros(0)
            if guests[time]:
                updates = history.allocate(len(clients))
                updates[: len(round_.clients)] = round_.updates
                doubt = predictor.predict(time, guests[time], updates[len(round_.clients) :])
            doubts.append(dict(zip(guests[time], doubt.tolist(), strict=True)))
            if clients and (values := ledger.play(game, time, clients, updates)) is not None:
                played[time] = values
        error = _error_per_doubt(history, game, ledger, directions, guests, played)
        for client in ledger.variances:
            # Errors persist through a stretch of absence, and start afresh at each sighting.
            stretches = groupby((doubt.get(client, 0.0) for doubt in doubts), key=bool)
            ledger.variances[client] += sum((error * sum(run)) ** 2 for _, run in stretches)
        return None


def _error_per_doubt(
    history: History,
    game: Game,
    ledger: Earnings,
    directions: Floats | None,
    guests: list[tuple[int, ...]],
    played: dict[int, Floats],
) -> float:
    """Hide a few rounds' updates, and see how far predicting them moves their values."""
    later = [time for time in played if time and history.rounds[time].clients]
    hidden = later[:: max(3, len(later) // 3)][:4]
    predictor = Predictor(history, directions, hidden)
    trial, errors, doubts = Earnings(history), 0.0, 0.0
    for time in hidden:
        known = history.rounds[time].clients
        updates = history.allocate(len(known + guests[time]))
        doubt = predictor.predict(time, known + guests[time], updates)
        if (values := trial.play(game, time, known + guests[time], updates)) is not None:
            errors += np.square(values - played[time])[: len(known)].sum()
            doubts += np.square(doubt[: len(known)]).sum()
    ledger.evaluations += trial.evaluations
    return math.sqrt(errors / doubts) if doubts else 0.0


def _directions(history: History, game: Game) -> Floats | None:
    """Return the evaluator's gradients, rounds × groups × parameters, if it knows any."""
    stack = None
    for time, round_ in enumerate(history.rounds):
        if (found := game.evaluator.directions(history.layout, round_.model)) is None:
            return None
        if stack is None:
            stack = history.allocate(len(history.rounds) * len(found)).reshape(-1, *found.shape)
        stack[time] = np.where(np.isfinite(found), found, 0)
    return stack


def _guests(history: History) -> Iterator[tuple[int, ...]]:
    """Yield, for each round, the absent clients that are credited with a predicted update."""
    credited = {client for round_ in history.rounds for client in round_.clients}
    for round_ in history.rounds:
        yield tuple(client for client in round_.absent if client in credited)
        credited = credited.difference(round_.failed).union(round_.clients)
