import numpy as np
import pytest

from flwr_fsm.valuation.horizontal.covariance import Covariance

WHO, WHEN = np.divmod(np.arange(60), 6)
RNG = np.random.default_rng(0)
PLANTED = {
    "client": (RNG.normal(size=(10, 2000))[WHO], 1, 0),
    "round": (RNG.normal(size=(6, 2000))[WHEN], 0, 1),
    "noise": (RNG.normal(size=(60, 2000)), 0, 0),
}


@pytest.mark.parametrize("source", PLANTED)
def test_the_fit_finds_what_updates_share(source):
    updates, same_client, same_round = PLANTED[source]
    distances = np.abs(np.subtract.outer(range(6), range(6))) / 5
    fitted = Covariance(np.eye(10), distances, WHO, WHEN, updates @ updates.T)
    found = fitted.at(np.array([0]), 0, np.array([0, 1]), np.array([5, 0]))[0] / fitted.variance
    assert found == pytest.approx([same_client, same_round], abs=0.05)
