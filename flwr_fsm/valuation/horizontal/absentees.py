"""The default estimator, which values absent clients by the updates they would have sent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.valuation.horizontal.estimators import Earnings, Estimator
from flwr_fsm.valuation.horizontal.games import Game
from flwr_fsm.valuation.horizontal.history import History
from flwr_fsm.valuation.horizontal.update_regression import Predictor

SAMPLING_PER_PREDICTION_ERROR = 1 / 3
"""Sampling stops at this error, which adds a twentieth to the whole."""


@dataclass(frozen=True)
class Predicted(Estimator):
    """Value each round among all connected clients, with the absent ones' updates predicted.

    A client that failed the last time it was asked earns nothing until it answers again. The
    standard error includes the error of prediction, measured by hiding a few rounds' updates.
    """

    gradients: bool = True
    """Whether to use the gradients that the evaluator knows, if any."""

    def estimate(self, history: History, game: Game) -> Earnings:
        guests = list(_guests(history))
        if not any(guests):
            ledger = Earnings()
            for time, round_ in enumerate(history.rounds):
                if round_.clients:
                    ledger.play(game, time, round_.model, round_.clients, round_.updates)
            return ledger
        run = _FilledRun(history, guests, _directions(history, game) if self.gradients else None)
        effort, spent = 1.0, 0
        while True:
            ledger, predicting = run.play(rules := replace(game, effort=effort))
            spent = ledger.evaluations = ledger.evaluations + spent
            sampling = sum(ledger.variances.values())
            allowed = SAMPLING_PER_PREDICTION_ERROR**2 * sum(predicting.values())
            if sampling <= allowed or rules.is_at_most(len(ledger.values)):
                break
            effort *= 2 * sampling / max(allowed, 1e-6 * sampling)
        for client, variance in predicting.items():
            ledger.variances[client] += variance
        return ledger


@dataclass(eq=False)
class _FilledRun:
    """A run with a predicted update for each of every round's `guests`."""

    history: History
    guests: list[tuple[int, ...]]
    directions: Floats | None

    def play(self, game: Game) -> tuple[Earnings, dict[int, float]]:
        """Value every round. Also return the variance that prediction gives each client's sum."""
        ledger, predictor = Earnings(), Predictor(self.history, self.directions)
        played, doubts = {}, []
        for time, round_ in enumerate(self.history.rounds):
            values, doubt = self._round(ledger, game, predictor, time, len(round_.clients))
            doubts.append(dict(zip(self.guests[time], doubt.tolist(), strict=True)))
            if values is not None:
                played[time] = values
        error, bias = self._error_per_doubt(ledger, game, played)
        variances = {}
        for client in ledger.values:
            # Errors persist through a stretch of absence, and start afresh at each sighting.
            stretches = groupby((doubt.get(client, 0.0) for doubt in doubts), key=bool)
            sums = np.array([sum(run) for _, run in stretches])
            variances[client] = float(error**2 * sums @ sums + (bias * sums.sum()) ** 2)
        return ledger, variances

    def _round(
        self, ledger: Earnings, game: Game, predictor: Predictor, time: int, known: int
    ) -> tuple[Floats | None, Floats]:
        """Play a round with its first `known` updates real. Return the values, and the doubts."""
        round_ = self.history.rounds[time]
        clients, updates = round_.clients + self.guests[time], round_.updates
        doubt: Floats = np.zeros(0)
        if known < len(clients):
            updates = self.history.allocate(len(clients))
            updates[:known] = round_.updates[:known]
            doubt = predictor.predict(time, clients[known:], updates[known:])
        values = ledger.play(game, time, round_.model, clients, updates) if clients else None
        if values is None and known < len(clients):
            # A prediction can leave the range in which a model works: a variance below 0.
            ledger.skipped.pop()
            np.clip(updates[known:], *(self._range - round_.model), out=updates[known:])
            values = ledger.play(game, time, round_.model, clients, updates)
        return values, doubt

    @cached_property
    def _range(self) -> Floats:
        """The least and the greatest that any client made of each parameter."""
        rounds = self.history.rounds
        low, high = bounds = np.array([rounds[0].model] * 2)
        for model in (round_.model + update for round_ in rounds for update in round_.updates):
            np.minimum(low, model, out=low)
            np.maximum(high, model, out=high)
        return bounds

    def _error_per_doubt(
        self, ledger: Earnings, game: Game, played: dict[int, Floats]
    ) -> tuple[float, float]:
        """Hide a few rounds' updates, and see how far predicting them moves their values.

        Returns the typical move and the mean one, which no number of rounds averages out.
        """
        later = [time for time in played if time and self.history.rounds[time].clients]
        hidden = later[:: max(3, len(later) // 3)][:4]
        predictor = Predictor(self.history, self.directions, hidden)
        trial, errors, doubts = Earnings(), [], []
        for time in hidden:
            values, doubt = self._round(trial, game, predictor, time, 0)
            if values is not None:
                known = len(self.history.rounds[time].clients)
                errors.append((values - played[time])[:known])
                doubts.append(doubt[:known])
        ledger.evaluations += trial.evaluations
        moves, sizes = (np.array([each.sum() for each in side]) for side in (errors, doubts))
        if not sizes.any():
            return 0.0, 0.0
        typical = math.hypot(*np.concatenate(errors)) / math.hypot(*np.concatenate(doubts))
        # Products of different rounds' moves leave out what is mere chance in each.
        common, scale = (each.sum() ** 2 - each @ each for each in (moves, sizes))
        return typical, math.sqrt(max(common, 0) / scale) if scale > 0 else 0.0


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
