"""How alike two updates are expected to be, given who sent them and to which model.

The covariance is a non-negative mix of products: a likeness of the clients, from "all alike" to
"only itself", times a likeness of the rounds, from "all alike" to "only this one". The last
product is the noise of local training. The mix is fitted by maximum likelihood, with the
multiplicative steps that are usual for variance components.
"""

import numpy as np
from scipy.linalg import cholesky, inv

from flwr_fsm.arrays import Floats, Items

_STEPS = 15
_JITTER = 1e-4


class Covariance:
    """Fitted to some updates: their senders `who`, their rounds `when`, their inner `products`.

    `cosines` compares the clients' first updates. `distances`, at most 1, compares the rounds'
    global models.
    """

    def __init__(
        self, cosines: Floats, distances: Floats, who: Items, when: Items, products: Floats
    ) -> None:
        clients = np.array([*(cosines**power for power in (0, 1, 4, 32)), np.eye(len(cosines))])
        exponents = (0 * distances, distances**2, distances, 4 * distances)
        self._rounds = np.array([*np.exp(np.negative(exponents)), np.eye(len(distances))])
        mix = _fit(clients[:, who][:, :, who], self._rounds[:, when][:, :, when], products)
        self._clients = np.tensordot(mix.T, clients, 1)
        self.variance = float(mix.sum())

    def whitener(self, who: Items, when: Items) -> Floats:
        """Return the inverse of the Cholesky factor of these updates' covariance matrix."""
        matrix = _JITTER * np.eye(len(who))
        for clients, rounds in zip(self._clients, self._rounds, strict=True):
            matrix += clients[who].take(who, 1) * rounds[when].take(when, 1)
        return _whitener(matrix)

    def at(self, clients: Items, time: int, who: Items, when: Items) -> Floats:
        """Return the covariance of `clients` in round `time` with the updates `who`, `when`."""
        pairs = self._clients.take(who, axis=1)
        return np.asarray(np.einsum("kuc,ku->uc", pairs, self._rounds[:, time, when]).T[clients])


def _whitener(matrix: Floats) -> Floats:
    return np.asarray(inv(cholesky(matrix, lower=True)))


def _fit(clients: Floats, rounds: Floats, products: Floats) -> Floats:
    """Return the weight of each likeness of clients × each likeness of rounds."""
    mix = np.full((len(clients), len(rounds)), 1 / (len(clients) * len(rounds)))
    if not products.any():
        return mix
    size = len(products)
    products = products * size / np.trace(products)
    clients, rounds = clients.reshape(len(clients), -1), rounds.reshape(len(rounds), -1)
    for _ in range(_STEPS):
        matrix = np.einsum("ke,ke->e", mix.T @ clients, rounds).reshape(size, size)
        whitener = _whitener(matrix + _JITTER * np.eye(size))
        inverse = whitener.T @ whitener
        found, expected = (
            (clients * each.ravel()) @ rounds.T for each in (inverse @ products @ inverse, inverse)
        )
        mix *= np.sqrt(np.maximum(found, 1e-12) / np.maximum(expected, 1e-12))
    return mix
