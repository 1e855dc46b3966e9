"""Predicts the update that a client would have sent in a round it was not asked.

Updates are modelled as a Gaussian process over (client, round). Two updates are alike if their
clients' first updates pointed the same way, and if the global models they started from were
close. So a client's own past and future, and its look-alikes in the same round, all count. Where
the evaluator knows gradients, each client's updates are first regressed on those, and the process
explains the rest.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
from scipy.linalg import inv

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.valuation.evaluators import Evaluator
from flwr_fsm.valuation.history import History

_NOISE = 0.015
_POOLING = 16
_UPDATES_PER_WINDOW = 1500
_CELLS_PER_BLOCK = 2**23


class Predictor:
    """Fits a whole run. The updates of `hidden` rounds are ignored, but for a client's first."""

    def __init__(
        self, history: History, evaluator: Evaluator | None, hidden: Collection[int] = ()
    ) -> None:
        self._history, self._evaluator = history, evaluator
        self._place: dict[int, int] = {}
        seen, self._updates, firsts = [], [], []
        for time, round_ in enumerate(history.rounds):
            for client, update in zip(round_.clients, round_.updates, strict=True):
                if client not in self._place:
                    self._place[client] = len(self._place)
                    firsts.append(update)
                elif time in hidden:
                    continue
                seen.append((self._place[client], time))
                self._updates.append(update)
        self._who, self._when = np.array(seen).T
        self._scales = self._relative_lengths()

        gram = _gram(firsts)
        lengths = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        self._cosines = gram / lengths / lengths[:, None]
        gram = _gram([round_.model for round_ in history.rounds], centre=True)
        squares = np.maximum(gram.diagonal() + gram.diagonal()[:, None] - 2 * gram, 0)
        self._distances = np.sqrt(squares / (squares.max() or 1.0))

        self._mixes = self._regress_on_directions()
        self._window_of = np.searchsorted(self._when, np.arange(len(history.rounds)))
        self._window_of //= _UPDATES_PER_WINDOW
        self._window = lru_cache(maxsize=1)(self._factorise)

    def predict(self, time: int, clients: Sequence[int], out: Floats) -> Floats:
        """Write to `out` the updates of `clients` in round `time`, counted from 0.

        Returns the doubt in each: its posterior standard deviation, up to a common factor.
        """
        who = np.array([self._place[client] for client in clients], dtype=int)
        used, inverse, known = self._window(int(self._window_of[time]))
        covariances = self._kernel(used, who, np.array([time]))
        weights = covariances.T @ inverse
        variances = _covariance(1.0, True, 0.0) - (weights * covariances.T).sum(axis=1)
        weights *= self._scales[who, None] / self._scales[self._who[used]]
        directions = None if self._mixes is None else self._directions(time)
        for columns in _blocks(len(used) + len(who), out.shape[1]):
            out[:, columns] = weights.astype(out.dtype) @ known[:, columns]
            if self._mixes is not None and directions is not None:
                out[:, columns] += self._mixes[who].astype(out.dtype) @ directions[:, columns]
        return np.asarray(self._scales[who] * np.sqrt(np.maximum(variances, 0)))

    def _kernel(self, rows: Items, who: Items, when: Items) -> Floats:
        """Return the covariance of the updates in `rows` with those of `who` at `when`."""
        return _covariance(
            self._cosines[:, who][self._who[rows]],
            self._who[rows, None] == who,
            self._distances[:, when][self._when[rows]],
        )

    def _factorise(self, window: int) -> tuple[Items, Floats, Floats]:
        """Pick a stretch of rounds, with each client's nearest update on either side of it."""
        used = self._window_of[self._when] == window
        for side, nearest in ((np.less, -1), (np.greater, 1)):
            rows = np.flatnonzero(side(self._window_of[self._when], window))[::nearest]
            used[rows[np.unique(self._who[rows], return_index=True)[1]]] = True
        rows = np.flatnonzero(used & (self._scales[self._who] > 0))
        kernel = self._kernel(rows, self._who[rows], self._when[rows])
        known = self._history.allocate(len(rows))
        for place, row in enumerate(rows):
            known[place] = self._updates[row]
        return rows, inv(kernel + _NOISE * np.eye(len(rows))), known

    def _relative_lengths(self) -> Floats:
        lengths = np.array([np.linalg.norm(update) for update in self._updates], dtype=float)
        for time in np.unique(self._when[lengths > 0]):
            moving = (self._when == time) & (lengths > 0)
            lengths[moving] /= np.sort(lengths[moving])[moving.sum() // 2]
        return np.bincount(self._who, lengths) / np.bincount(self._who)

    def _directions(self, time: int) -> Floats | None:
        if self._evaluator is None:
            return None
        found = self._evaluator.directions(self._history.layout, self._history.rounds[time].model)
        return None if found is None else np.nan_to_num(found, posinf=0.0, neginf=0.0)

    def _regress_on_directions(self) -> Floats | None:
        """Return each client's mix of the directions, and keep only what it leaves unexplained."""
        if (first := self._directions(0)) is None:
            return None
        grams = np.zeros((len(self._place), len(first), len(first)))
        moments = np.zeros(grams.shape[:2])
        rounds = [(time, np.flatnonzero(self._when == time)) for time in np.unique(self._when)]
        for time, rows in rounds:
            directions = np.asarray(self._directions(time), dtype=float)
            grams[self._who[rows]] += directions @ directions.T
            moments[self._who[rows]] += [directions @ self._updates[row] for row in rows]
        # Near-twins pool their evidence, so that one who was seldom seen gets the same mix.
        pooling = np.maximum(self._cosines, 0) ** _POOLING * self._scales
        grams, moments = np.tensordot(pooling * self._scales, grams, 1), pooling @ moments
        mixes = (np.linalg.pinv(grams, 1e-6, hermitian=True) @ moments[..., None])[..., 0]
        mixes *= self._scales[:, None]
        residuals = self._history.allocate(len(self._updates))
        for time, rows in rounds:
            directions = np.asarray(self._directions(time))
            for row in rows:
                residuals[row] = self._updates[row] - mixes[self._who[row]] @ directions
        self._updates = list(residuals)
        return np.asarray(mixes)


def _covariance(alike: Floats | float, same: Mask | bool, distance: Floats | float) -> Floats:
    """Return the kernel, given the clients' cosine and the models' distance, which is at most 1.

    The coefficients are rounded from a fit to logistic regression, on skewed and on even data.
    """
    smooth = np.exp(-(distance**2)) * (1 + 0.2 * alike)
    rough = np.exp(-distance) * (0.02 + 0.06 * alike + 0.02 * (alike * alike) ** 2 + 0.01 * same)
    return np.asarray(0.5 * alike + smooth + rough)


def _blocks(height: int, width: int) -> list[slice]:
    """Cut the columns of a matrix into blocks that fit in memory."""
    step = max(1, _CELLS_PER_BLOCK // max(height, 1))
    return [slice(start, start + step) for start in range(0, width, step)]


def _gram(vectors: list[Floats], centre: bool = False) -> Floats:
    gram = np.zeros((len(vectors), len(vectors)))
    for columns in _blocks(len(vectors), len(vectors[0])):
        block = np.array([vector[columns] for vector in vectors], dtype=float)
        if centre:
            block -= block[0]
        gram += block @ block.T
    return gram
