"""Ballots as a sparse matrix."""

from collections.abc import Collection
from typing import TypeAlias

import numpy as np
from scipy.sparse import csr_array

from flwr_fsm.arrays import Items

BallotMatrix: TypeAlias = "csr_array[np.float64, tuple[int, int]]"


def ballot_matrix(ballots: Collection[Items], num_items: int) -> BallotMatrix:
    """Return ballots × items, with a 1 where the ballot names the item."""
    starts = np.cumsum([0, *map(len, ballots)])
    named = np.concatenate([np.empty(0, np.int64), *ballots])
    return csr_array((np.ones(len(named)), named, starts), shape=(len(ballots), num_items))
