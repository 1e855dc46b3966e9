"""ComFedSV: values from a low-rank completion of the matrix of utilities."""

import math
from dataclasses import dataclass

import numpy as np

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.checks import as_count
from flwr_fsm.errors import InputError
from flwr_fsm.valuation.completion import check_settings, complete
from flwr_fsm.valuation.horizontal.estimators import Earnings, Estimator
from flwr_fsm.valuation.horizontal.games import Game
from flwr_fsm.valuation.horizontal.history import History, TrainingRound
from flwr_fsm.valuation.shapley.sampling import distinct_rows, marginals, prefixes
from flwr_fsm.valuation.shapley.values import ShapleyValues, all_coalitions, exact_values


@dataclass(frozen=True)
class ComFedSV(Estimator):
    """Complete the matrix of utilities, rounds × coalitions (Fan et al., arXiv 2109.09046).

    Only the clients of the first round are valued, so it must be a full one. Beyond 12 clients
    the columns are the prefixes of sampled permutations, N log N of them by default. The values
    have no standard error, as that of the completion is unknown.
    """

    rank: int = 1
    penalty: float = 0.01
    permutations: int | None = None

    def __post_init__(self) -> None:
        check_settings(self.rank, self.penalty)
        if self.permutations is not None:
            as_count(self.permutations, "permutations")

    def estimate(self, history: History, game: Game) -> Earnings:
        ledger, clients = Earnings(), history.rounds[0].clients
        if history.rounds[0].absent or not clients:
            raise InputError(
                "ComFedSV needs every client in round 1: set survey or full_first_round"
            )
        n = len(clients)
        if n <= 12 and self.permutations is None:
            total = self._summed_utilities(history, game, ledger, all_coalitions(n))
            values = exact_values(total)
        else:
            values = self._sampled_values(history, game, ledger, n)
        ledger.add(clients, ShapleyValues(values, np.zeros(n), 0))
        ledger.forget_errors()
        return ledger

    def _sampled_values(self, history: History, game: Game, ledger: Earnings, n: int) -> Floats:
        count = math.ceil(n * math.log(n)) if self.permutations is None else self.permutations
        if not 2 <= count <= 2**28 // n**2:
            raise InputError(f"permutations must be 2 to {2**28 // n**2} for {n} clients")
        orders = np.random.default_rng(game.seed).permuted(np.tile(range(n), (count, 1)), axis=1)
        coalitions = np.concatenate([prefixes(order) for order in orders])
        distinct, inverse = distinct_rows(np.packbits(coalitions, axis=1))
        total = self._summed_utilities(history, game, ledger, coalitions[distinct])
        return np.asarray(marginals(orders, total[inverse].reshape(count, n + 1)).mean(axis=0))

    def _summed_utilities(
        self, history: History, game: Game, ledger: Earnings, coalitions: Mask
    ) -> Floats:
        """Return each column's sum over the rounds, after completion."""
        entries: list[tuple[Items, Items, Floats]] = []
        sizes = np.count_nonzero(coalitions, axis=1)
        for time, round_ in enumerate(history.rounds):
            small = np.flatnonzero(sizes <= len(round_.clients))
            within, utilities = _observe(history, game, round_, coalitions[small])
            columns = small[within]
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


def _observe(
    history: History, game: Game, round_: TrainingRound, coalitions: Mask
) -> tuple[Items, Floats]:
    """Return the coalitions of round 1's clients that lie within `round_`, and their utilities."""
    clients = history.rounds[0].clients
    sent = dict(zip(round_.clients, round_.updates, strict=True))
    updates = history.allocate(len(clients))
    for row, client in zip(updates, clients, strict=True):
        row[:] = sent.get(client, 0)
    columns = np.flatnonzero(~coalitions[:, [client not in sent for client in clients]].any(axis=1))
    return columns, game.utility(round_.model, clients, updates)(coalitions[columns])
