import numpy as np
import pytest

from flwr_fsm.constraints import Budget, FeasibleSets, Matroid, Quotas, pipage_round
from flwr_fsm.errors import InputError

X = np.array([0.5, 0.3, 0.1, 0.9, 0.6, 0.2, 0.0, 0.4])
QUOTAS = Quotas([0, 0, 0, 1, 1, 1, 2, 2], [1, 2, 1])


def draws(x, feasible, count=2000):
    rng, kept = np.random.default_rng(0), np.zeros((count, len(x)), dtype=bool)
    for row in kept:
        selection = pipage_round(x, feasible, rng)
        assert len(selection) == feasible.rank and feasible.allows(selection)
        row[selection] = True
    return kept


@pytest.mark.parametrize("constraint", [None, QUOTAS])
def test_items_keep_their_chance_and_coverage_its_mean(constraint):
    kept = draws(X, FeasibleSets(8, 3, constraint))
    assert kept.mean(axis=0) == pytest.approx(X, abs=0.04)
    for pair in ([0, 1], [0, 4], [4, 7], [1, 5]):
        assert kept[:, pair].any(axis=1).mean() >= 1 - (1 - X[pair]).prod() - 0.03


@pytest.mark.parametrize("constraint", [None, QUOTAS])
@pytest.mark.parametrize("share", [0, 0.45])
def test_missing_mass_is_filled(constraint, share):
    kept = draws(X * share, FeasibleSets(8, 3, constraint), 1000)
    assert (kept.mean(axis=0) >= X * share - 0.03).all()


def test_include_and_exclude_hold_whatever_x_says():
    kept = draws(X, FeasibleSets(8, 3, QUOTAS, include=[6], exclude=[3]), 100)
    assert kept[:, 6].all() and not kept[:, 3].any()


@pytest.mark.parametrize("constraint", [Budget(np.ones(8), 3), Matroid(lambda s: True)])
def test_other_constraints_are_refused_with_the_reason(constraint):
    with pytest.raises(InputError, match=f"not under a {type(constraint).__name__}"):
        pipage_round(X, FeasibleSets(8, 3, constraint), np.random.default_rng(0))
