"""Ways to value a run in which only some clients train in each round."""

import logging
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from time import monotonic

import numpy as np

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.constraints.checks import as_count
from flwr_fsm.errors import InputError
from flwr_fsm.valuation.completion import check_settings, complete
from flwr_fsm.valuation.evaluators import Evaluator
from flwr_fsm.valuation.games import Game, GameName
from flwr_fsm.valuation.history import History, Round
from flwr_fsm.valuation.prediction import Predictor
from flwr_fsm.valuation.result import Valuation
from flwr_fsm.valuation.sampling import distinct_rows, marginals, prefixes
from flwr_fsm.valuation.shapley import NotFiniteError, ShapleyValues, all_coalitions, exact_values

_SECONDS_PER_LOG = 10


class Ledger:
    """Adds up the values of a run's rounds."""

    def __init__(self, history: History) -> None:
        self._history = history
        self.values: dict[int, float] = {}
        self.variances: dict[int, float] = {}
        self.evaluations = 0
        self.skipped: list[int] = []
        self._logged = monotonic()

    def add(self, clients: Sequence[int], found: ShapleyValues) -> None:
        for client, value, error in zip(clients, found.values, found.stderr, strict=True):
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
    def estimate(self, history: History, game: Game, ledger: Ledger) -> None:
        """Enter each client's value in `ledger`."""


class FedSV(Estimator):
    """Value each round among those who trained in it; the others get 0 (Wang et al., 2020)."""

    def estimate(self, history: History, game: Game, ledger: Ledger) -> None:
        for time, round_ in enumerate(history.rounds):
            if round_.clients:
                ledger.play(game, time, round_.clients, round_.updates)


@dataclass(frozen=True)
class ComFedSV(Estimator):
    """Complete the matrix of utilities, rounds × coalitions (Fan et al., arXiv 2109.09046).

    Only the clients of the first round are valued, so it must be a full one. Beyond 12 clients
    the columns are the prefixes of sampled permutations, N log N of them by default.
    """

    rank: int = 1
    penalty: float = 0.01
    permutations: int | None = None

    def __post_init__(self) -> None:
        check_settings(self.rank, self.penalty)
        if self.permutations is not None:
            as_count(self.permutations, "permutations")

    def estimate(self, history: History, game: Game, ledger: Ledger) -> None:
        clients = history.rounds[0].clients
        if history.rounds[0].absent or not clients:
            raise InputError("ComFedSV needs every client in round 1: set full_first_round=True")
        n = len(clients)
        if n <= 12 and self.permutations is None:
            total = self._summed_utilities(history, game, ledger, all_coalitions(n))
            ledger.add(clients, ShapleyValues(exact_values(total), np.zeros(n), 0))
            return
        count = math.ceil(n * math.log(n)) if self.permutations is None else self.permutations
        if not 2 <= count <= 2**28 // n**2:
            raise InputError(f"permutations must be 2 to {2**28 // n**2} for {n} clients")
        orders = np.random.default_rng(game.seed).permuted(np.tile(range(n), (count, 1)), axis=1)
        coalitions = np.concatenate([prefixes(order) for order in orders])
        distinct, inverse = distinct_rows(np.packbits(coalitions, axis=1))
        total = self._summed_utilities(history, game, ledger, coalitions[distinct])
        added = marginals(orders, total[inverse].reshape(count, n + 1))
        stderr = added.std(axis=0, ddof=1) / math.sqrt(count)
        ledger.add(clients, ShapleyValues(added.mean(axis=0), stderr, 0))

    def _summed_utilities(
        self, history: History, game: Game, ledger: Ledger, coalitions: Mask
    ) -> Floats:
        """Return each column's sum over the rounds, after completion."""
        entries: list[tuple[Items, Items, Floats]] = []
        for time, round_ in enumerate(history.rounds):
            columns, utilities = _observe(history, game, round_, coalitions)
            ledger.evaluations += len(columns)
            if np.isfinite(utilities).all():
                entries.append((np.full(len(columns), len(entries)), columns, utilities))
            elif time == 0:
                raise InputError("the evaluation function gave NaN or infinity in round 1")
            else:
                ledger.skipped.append(time + 1)
        rows, columns, values = (np.concatenate(part) for part in zip(*entries, strict=True))

        # Columns seen only in round 1 weigh on the fit exactly as one column of their joint norm.
        first = entries[0][2]
        again = np.bincount(columns) > 1
        norm = float(np.linalg.norm(first[~again]))
        kept, place = again[columns], np.cumsum(again) * again
        left, right = complete(
            np.append(rows[kept], 0),
            np.append(place[columns[kept]], 0),
            np.append(values[kept], norm),
            (len(entries), int(again.sum()) + 1),
            rank=self.rank,
            penalty=self.penalty,
        )
        return np.asarray(
            (right @ left.sum(axis=0))[place] * np.where(again, 1.0, first / (norm or 1.0))
        )


def _observe(history: History, game: Game, round_: Round, coalitions: Mask) -> tuple[Items, Floats]:
    """Return the coalitions of round 1's clients that lie within `round_`, and their utilities."""
    clients = history.rounds[0].clients
    sent = dict(zip(round_.clients, round_.updates, strict=True))
    updates = history.allocate(len(clients))
    for row, client in zip(updates, clients, strict=True):
        row[:] = sent.get(client, 0)
    columns = np.flatnonzero(~coalitions[:, [client not in sent for client in clients]].any(axis=1))
    return columns, game.utility(round_.model, clients, updates)(coalitions[columns])


@dataclass(frozen=True)
class Predicted(Estimator):
    """Value each round among all connected clients, with the absent ones' updates predicted.

    A client that failed the last time it was asked earns nothing until it answers again. The
    standard error includes the error of prediction, measured by hiding a few rounds' updates.
    """

    gradients: bool = True
    """Whether to use the gradients that the evaluator knows, if any."""

    def estimate(self, history: History, game: Game, ledger: Ledger) -> None:
        guests = list(_guests(history))
        if not any(guests):
            return FedSV().estimate(history, game, ledger)
        predictor = Predictor(history, game.evaluator if self.gradients else None)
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
        error = self._error_per_doubt(history, game, ledger, guests, played)
        for client in ledger.variances:
            # Errors persist through a stretch of absence, and start afresh at each sighting.
            stretches = groupby((doubt.get(client, 0.0) for doubt in doubts), key=bool)
            ledger.variances[client] += sum((error * sum(run)) ** 2 for _, run in stretches)
        return None

    def _error_per_doubt(
        self,
        history: History,
        game: Game,
        ledger: Ledger,
        guests: list[tuple[int, ...]],
        played: dict[int, Floats],
    ) -> float:
        """Hide a few rounds' updates, and see how far predicting them moves their values."""
        later = [time for time in played if time and history.rounds[time].clients]
        hidden = later[:: max(3, len(later) // 3)][:4]
        predictor = Predictor(history, game.evaluator if self.gradients else None, hidden)
        trial, errors, doubts = Ledger(history), 0.0, 0.0
        for time in hidden:
            known = history.rounds[time].clients
            updates = history.allocate(len(known + guests[time]))
            doubt = predictor.predict(time, known + guests[time], updates)
            if (values := trial.play(game, time, known + guests[time], updates)) is not None:
                errors += np.square(values - played[time])[: len(known)].sum()
                doubts += np.square(doubt[: len(known)]).sum()
        ledger.evaluations += trial.evaluations
        return math.sqrt(errors / doubts) if doubts else 0.0


def _guests(history: History) -> Iterator[tuple[int, ...]]:
    """Yield, for each round, the absent clients that are credited with a predicted update."""
    credited = {client for round_ in history.rounds for client in round_.clients}
    for round_ in history.rounds:
        yield tuple(client for client in round_.absent if client in credited)
        credited = credited.difference(round_.failed).union(round_.clients)


ESTIMATORS: dict[str, Callable[[], Estimator]] = {
    "predicted": Predicted,
    "fedsv": FedSV,
    "comfedsv": ComFedSV,
}


def value_history(
    history: History,
    evaluator: Evaluator,
    estimator: str | Estimator = "predicted",
    *,
    game: GameName = "additive",
    weights: Mapping[int, float] | None = None,
    budget: int | None = None,
    seed: int = 0,
) -> Valuation:
    """Value the clients of a recorded run.

    Parameters
    ----------
    estimator
        ``"predicted"``, ``"fedsv"``, ``"comfedsv"``, or an `Estimator` with its own settings.
    game
        ``"additive"`` or ``"average"``: see `Game`.
    weights
        Each client's weight in the average, by node id; 1 if not given. The example counts that
        clients claim are never used.
    budget
        The most coalitions to score in a round. The default is exact up to 10 clients.
    """
    if isinstance(estimator, str):
        if estimator not in ESTIMATORS:
            raise InputError(f"estimator must be one of {list(ESTIMATORS)}, not {estimator!r}")
        estimator = ESTIMATORS[estimator]()
    if strangers := sorted(set(weights or ()) - set(history.clients)):
        raise InputError(f"weights names nodes that were not in the run: {strangers}")
    if not history.rounds:
        raise InputError("there is nothing to value: no round of training was recorded")
    rules, ledger = (
        Game(evaluator, history.layout, game, weights or {}, budget, seed),
        Ledger(history),
    )
    estimator.estimate(history, rules, ledger)
    return ledger.close()
