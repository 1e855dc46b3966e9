import math

import numpy as np
import pytest

from flwr_fsm.objectives import ItemScores, SetFunction, check_objective


@pytest.mark.parametrize("num_items", [1, 6, 100])
def test_a_sound_function_passes(num_items):
    check = check_objective(SetFunction(lambda s: math.sqrt(len(s)), num_items))
    assert check and check.exhaustive == (num_items < 100)


@pytest.mark.parametrize("num_items", [6, 100])
@pytest.mark.parametrize(
    ("function", "faults"),
    [
        (lambda s: len(s) ** 2, {"submodular"}),
        (lambda s: len(s) * (6 - len(s)), {"monotone"}),
        (lambda s: 1e-12 * (len(s) - 3) ** 2, {"monotone", "submodular"}),
    ],
)
def test_each_fault_is_named(num_items, function, faults):
    check = check_objective(SetFunction(function, num_items))
    assert not check and set(check.faults) == faults


def test_one_bad_pair_is_found_and_shown():
    check = check_objective(SetFunction(lambda s: len(s) + ({2, 5} <= set(s)), 8))
    assert str(check) == "not submodular: item 5 adds 1 to [], but 2 to [2]"


@pytest.mark.parametrize("gains", [np.ones(5), np.zeros(5), np.ones(4), np.full(5, np.nan)])
def test_gains_that_contradict_value_are_found(gains):
    class Careless(ItemScores):
        def gains(self, selection):
            return gains

    assert set(check_objective(Careless(np.ones(5))).faults) == {"consistent"}
