import numpy as np
import pytest

from flwr_fsm.errors import InputError
from flwr_fsm.valuation.completion import complete


@pytest.mark.parametrize("rank", [1, 3])
def test_recovers_a_planted_matrix(rank):
    rng = np.random.default_rng(rank)
    planted = rng.normal(size=(40, rank)) @ rng.normal(size=(rank, 200))
    seen = np.nonzero(rng.random(planted.shape) < 0.35)
    left, right = complete(*seen, planted[seen], planted.shape, rank=rank, penalty=1e-4)
    assert np.linalg.norm(left @ right.T - planted) < 1e-3 * np.linalg.norm(planted)


def test_a_full_matrix_has_its_singular_values_shrunk_by_the_penalty():
    matrix = np.random.default_rng(0).normal(size=(6, 9))
    seen = np.nonzero(matrix)
    left, right = complete(*seen, matrix[seen], matrix.shape, rank=2, penalty=0.5)
    u, singular, vt = np.linalg.svd(matrix)
    assert left @ right.T == pytest.approx(u[:, :2] * (singular[:2] - 0.5) @ vt[:2], abs=1e-3)


@pytest.mark.parametrize(("rank", "penalty"), [(0, 1.0), (1, 0.0), (1, np.nan)])
def test_refuses_bad_settings(rank, penalty):
    with pytest.raises(InputError):
        complete(np.array([0]), np.array([0]), np.ones(1), (1, 1), rank=rank, penalty=penalty)
