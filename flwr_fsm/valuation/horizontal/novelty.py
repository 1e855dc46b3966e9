"""What is new in each update: the part that nobody could have made from the server's models.

Any node can mix the global models so far, array by array, and add a constant to each row. That
gives it momentum, a step back, an average or a larger last layer, all without a single record.
What is left of an update, once all of this is taken out, is its new part.
"""

import math
from collections.abc import Iterator

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.valuation.horizontal.history import History

_ROUNDING = 4
"""Units in the last place of a model's numbers that count as rounding."""


def new_parts(history: History) -> Iterator[Floats]:
    """Yield, for each round, the new part of each of its updates."""
    layout = history.layout
    basis = history.allocate(len(history.rounds))
    ranks = dict.fromkeys(layout.columns, 0)
    previous: Floats = np.zeros(layout.size, layout.dtype)
    for round_ in history.rounds:
        new = history.allocate(len(round_.clients))
        for key, columns in layout.columns.items():
            known, model = basis[: ranks[key], columns], round_.model[columns]
            with np.errstate(all="ignore"):  # A run may diverge.
                rounding = _ROUNDING * layout.precisions[key] * np.linalg.norm(model)
                step = _centred(model - previous[columns], layout.shapes[key])
                # Twice, as once leaves the rounding errors of what was taken out.
                step = _without(known, _without(known, step))
                if len(known) < len(step) and rounding < (length := np.linalg.norm(step)) < np.inf:
                    basis[ranks[key], columns] = step / length
                    ranks[key] += 1
                rest = _centred(round_.updates[:, columns], layout.shapes[key])
                rest = _without(basis[: ranks[key], columns], rest)
                rest[~(_squares(rest) > rounding**2)] = 0
            new[:, columns] = rest
        previous = round_.model
        yield new


def likeness(history: History, first: Floats, second: Floats) -> Floats:
    """Return the cosine of each of the `first` updates with each of the `second`.

    They are taken array by array and weighted by size, so that a few large numbers, such as the
    statistics of batch normalisation, cannot decide them. Frozen arrays do not count.
    """
    cosines, size = np.zeros((len(first), len(second))), 0
    for columns in history.layout.columns.values():
        left, right = first[:, columns], second[:, columns]
        lengths = np.sqrt(np.outer(_squares(left), _squares(right)))
        if lengths.any():
            cosines += left.shape[1] * (left @ right.T / np.where(lengths, lengths, 1))
            size += left.shape[1]
    return cosines / max(size, 1)


def _squares(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("cp,cp->c", vectors, vectors), dtype=float)


def _centred(vectors: Floats, shape: tuple[int, ...]) -> Floats:
    """Take out the mean of each row of the flattened arrays of this `shape`."""
    width = math.prod(shape[1:] if len(shape) > 1 else shape)
    if width < 2:
        return vectors
    rows = vectors.reshape(-1, width)
    return np.asarray((rows - rows.mean(axis=1, keepdims=True)).reshape(vectors.shape))


def _without(basis: Floats, vectors: Floats) -> Floats:
    return np.asarray(vectors - (vectors @ basis.T) @ basis)
