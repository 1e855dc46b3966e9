"""Predicts the update that a client would have sent in a round it was not asked.

Updates are modelled as a Gaussian process over (client, round). Two updates are alike if their
clients' first updates pointed the same way, and if the global models they started from were
close. So a client's own past and future, and its look-alikes in the same round, all count; how
much is fitted to each run. Where the evaluator knows gradients, each client's updates are first
regressed on those, and the process explains the rest.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.linalg import get_blas_funcs

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.valuation.horizontal.covariance import Covariance
from flwr_fsm.valuation.horizontal.history import History

_POOLING = 16
_SWEEPS = 10
_MAX_UNEXPLAINED = 0.25
_CLIENTS_TO_FIT = 32
_UPDATES_TO_FIT = 160
_UPDATES_PER_WINDOW = 400
_CELLS_PER_BLOCK = 2**23


class Predictor:
    """Fits a whole run. The updates of `hidden` rounds are ignored, but for a client's first.

    `directions` holds the server's gradients, rounds × groups × parameters.
    """

    def __init__(
        self, history: History, directions: Floats | None, hidden: Collection[int] = ()
    ) -> None:
        self._history, self._directions = history, directions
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
        self._mixes = None if directions is None else self._regress_on(directions)
        self._covariance = self._fit_covariance()
        self._window_of = np.searchsorted(self._when, np.arange(len(history.rounds)))
        self._window_of //= _UPDATES_PER_WINDOW
        self._window = lru_cache(maxsize=1)(self._factorise)

    def predict(self, time: int, clients: Sequence[int], out: Floats) -> Floats:
        """Write to `out` the updates of `clients` in round `time`, counted from 0.

        Returns the doubt in each: its posterior standard deviation, up to a common factor.
        """
        who = np.array([self._place[client] for client in clients], dtype=int)
        used, whitener, whitened = self._window(int(self._window_of[time]))
        covariances = self._covariance.at(who, time, self._who[used], self._when[used])
        triangular_product = get_blas_funcs("trmm", [whitener])
        weights = triangular_product(1, whitener, covariances.astype(out.dtype).T, lower=True).T
        variances = self._covariance.variance - np.einsum("cu,cu->c", weights, weights)
        weights *= self._scales[who, None].astype(out.dtype)
        np.matmul(weights, whitened, out=out)
        if self._directions is not None and self._mixes is not None:
            mixes = self._mixes[who].astype(out.dtype)
            for columns in _blocks(len(who), out.shape[1]):
                out[:, columns] += mixes @ self._directions[time, :, columns]
        return np.asarray(self._scales[who] * np.sqrt(np.maximum(variances, 0)))

    def _fit_covariance(self) -> Covariance:
        """Fit to the earliest updates of the clients that were seen most often."""
        gram = _gram([round_.model for round_ in self._history.rounds], centre=True)
        squares = gram.diagonal() + gram.diagonal()[:, None] - 2 * gram
        squares = np.nan_to_num(squares, posinf=0).clip(0)  # A run may diverge.
        distances = np.sqrt(squares / (squares.max() or 1.0))
        moving = np.flatnonzero(self._scales)
        often = moving[np.argsort(-np.bincount(self._who)[moving], kind="stable")]
        rows = np.flatnonzero(np.isin(self._who, often[:_CLIENTS_TO_FIT]))[:_UPDATES_TO_FIT]
        who, when = self._who[rows], self._when[rows]
        products = _gram([self._updates[row] for row in rows])
        products /= np.outer(self._scales[who], self._scales[who])
        return Covariance(self._cosines, distances, who, when, products)

    def _factorise(self, window: int) -> tuple[Items, Floats, Floats]:
        """Whiten the updates of a stretch of rounds, and each client's nearest on either side."""
        used = self._window_of[self._when] == window
        for side, nearest in ((np.less, -1), (np.greater, 1)):
            rows = np.flatnonzero(side(self._window_of[self._when], window))[::nearest]
            used[rows[np.unique(self._who[rows], return_index=True)[1]]] = True
        rows = np.flatnonzero(used & (self._scales[self._who] > 0))
        whitened = self._history.allocate(len(rows))
        for place, row in enumerate(rows):
            whitened[place] = self._updates[row] / float(self._scales[self._who[row]])
        whitener = self._covariance.whitener(self._who[rows], self._when[rows])
        whitener = whitener.astype(whitened.dtype, order="F")
        for columns in _blocks(*whitened.shape):
            whitened[:, columns] = whitener @ whitened[:, columns]
        return rows, whitener, whitened

    def _relative_lengths(self) -> Floats:
        """Fit each update's length as its client's scale × its round's; return the clients'."""
        lengths = np.array([np.linalg.norm(update) for update in self._updates], dtype=float)
        moving, sightings = lengths > 0, np.bincount(self._who)
        who, when, lengths = self._who[moving], self._when[moving], lengths[moving]
        counts, scales = np.bincount(when), np.ones(len(sightings))
        low, high = (np.cumsum(counts) - counts + (counts - odd) // 2 for odd in (1, 0))
        for _ in range(_SWEEPS):
            ratios = lengths / scales[who]
            ranked = ratios[np.lexsort((ratios, when))]
            # A round's scale is a median, so that no one client can move the others'.
            rounds = np.sqrt(ranked[low[when]] * ranked[high[when]])
            scales = np.bincount(who, lengths / rounds, len(scales)) / sightings
        return scales

    def _regress_on(self, directions: Floats) -> Floats | None:
        """Return each client's mix of the directions, and keep only what it leaves unexplained.

        After long local training updates are unlike gradients, which then mislead: return None.
        """
        grams = np.zeros((len(self._place), directions.shape[1], directions.shape[1]))
        moments = np.zeros(grams.shape[:2])
        residuals = self._history.allocate(len(self._updates))
        for residual, update in zip(residuals, self._updates, strict=True):
            residual[:] = update
        total = np.vdot(residuals, residuals)
        starts = np.searchsorted(self._when, np.arange(len(directions) + 1))
        rounds = [slice(*ends) for ends in pairwise(starts)]
        for rows, own in zip(rounds, directions, strict=True):
            precise = own.astype(float)
            grams[self._who[rows]] += precise @ precise.T
            moments[self._who[rows]] += residuals[rows] @ precise.T
        # Near-twins pool their evidence, so that one who was seldom seen gets the same mix.
        pooling = np.maximum(self._cosines, 0) ** _POOLING * self._scales
        grams, moments = np.tensordot(pooling * self._scales, grams, 1), pooling @ moments
        mixes = (np.linalg.pinv(grams, 1e-6, hermitian=True) @ moments[..., None])[..., 0]
        mixes *= self._scales[:, None]
        for rows, own in zip(rounds, directions, strict=True):
            residuals[rows] -= mixes[self._who[rows]].astype(own.dtype) @ own
        if np.vdot(residuals, residuals) > _MAX_UNEXPLAINED * total:
            return None
        self._updates = list(residuals)
        return np.asarray(mixes)


def _blocks(height: int, width: int) -> list[slice]:
    """Cut the columns of a matrix into blocks that fit in memory."""
    step = max(1, _CELLS_PER_BLOCK // max(height, 1))
    return [slice(start, start + step) for start in range(0, width, step)]


def _gram(vectors: list[Floats], centre: bool = False) -> Floats:
    gram = np.zeros((len(vectors), len(vectors)))
    for columns in _blocks(len(vectors), len(vectors[0]) if vectors else 0):
        block = np.array([vector[columns] for vector in vectors], dtype=float)
        if centre:
            block -= block[0]
        gram += block @ block.T
    return gram
