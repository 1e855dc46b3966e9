import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flwr_fsm.errors import InputError
from flwr_fsm.wire import masked


@given(st.lists(st.floats(-1e14, 1e14) | st.floats(-1e-6, 1e-6), min_size=3, max_size=40))
def test_the_digits_add_up_to_the_sum(numbers):
    digits = np.array([masked.encode_sums(np.array([number, 0])) for number in numbers])
    assert np.abs(digits).max() <= 1 and not ((digits + 1) * masked.RANGE / 2 % 1).any()
    total, zero = masked.sums_total(digits.mean(axis=0), len(numbers))
    slack = 1e-12 * len(numbers) + 1e-15 * np.abs(numbers).sum()
    assert (total, zero) == (pytest.approx(sum(numbers), abs=slack), 0)


def test_a_digits_total_does_not_show_how_many_sites_had_a_part_in_it():
    def lowest(sites):
        sums = np.tile(np.array(sites)[:, None], 4000)
        return sum(masked.encode_sums(row)[2] for row in sums)

    one, all_ = lowest([0.4999, 0, 0, 0, 0]), lowest([0.09998] * 5)
    assert abs(one.mean() - all_.mean()) < 0.15 * one.std()


def test_a_sum_too_large_is_refused():
    with pytest.raises(InputError, match="scale the objective"):
        masked.encode_sums(np.array([1e15]))
