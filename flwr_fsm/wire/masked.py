"""Replies in the form that SecAgg+ adds up exactly: whole numbers below `RANGE`, within ±1.

A ballot is a 0 or a 1 for each item. A sum may be of any size, so it travels as the digits of a
fixed-point number. Each digit lends a random amount to the next, which leaves the number as it is,
and keeps the totals of the digits from telling more than the total of the numbers.
"""

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import InputError

RANGE = 2**20
MODULUS = 2**32
MIN_SITES = 3
"""The sum of fewer ballots would hide next to nothing."""
MAX_SITES = MODULUS // RANGE - 1
"""More could overflow SecAgg+'s modulus."""

_BASE, _DIGITS, _LOANS = 2**14, 6, 63
_UNIT = 2.0**-40
_SIGN = RANGE // 2
"""Added to the top digit, so that a noised count may be negative."""
_LARGEST = _UNIT * _BASE ** (_DIGITS - 1) * (_SIGN - _LOANS - 1)


def encode_ballot(ballot: Items, num_items: int) -> Floats:
    return np.isin(np.arange(num_items), ballot).astype(np.float64)


def ballots_total(mean: Floats, sites: int) -> Floats:
    """Return how many of the ballots name each item, from the mean that SecAgg+ gives."""
    return np.rint(mean * sites)


def encode_sums(sums: Floats) -> Floats:
    """Return digits × sums. They resolve 10⁻¹², and reach 5 × 10¹⁴."""
    if not np.abs(sums).max(initial=0) < _LARGEST:
        raise InputError(f"secure aggregation takes sums up to {_LARGEST:.0e}: scale the objective")
    rest, digits = np.rint(sums / _UNIT), np.empty((_DIGITS, len(sums)))
    for place in range(_DIGITS - 1):
        rest, digits[place] = np.divmod(rest, _BASE)
    digits[-1] = rest + _SIGN
    loans = np.random.default_rng().integers(_LOANS, size=(_DIGITS - 1, len(sums)))
    digits[:-1] += _BASE * loans
    digits[1:] -= loans
    return (digits + _LOANS) * (2 / RANGE) - 1


def sums_total(mean: Floats, sites: int) -> Floats:
    """Return the total of the sites' sums, from the mean that SecAgg+ gives."""
    digits = np.rint((mean + 1) * (sites * RANGE / 2)).astype(np.int64) - sites * _LOANS
    digits[-1] -= sites * _SIGN
    for place in range(_DIGITS - 1):
        carry, digits[place] = np.divmod(digits[place], _BASE)
        digits[place + 1] += carry
    total = np.zeros(digits.shape[1])
    for digit in digits[::-1]:
        total = total * _BASE + digit
    return total * _UNIT
