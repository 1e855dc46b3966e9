"""Weighted coverage."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Items
from flwr_fsm.errors import InputError
from flwr_fsm.objectives.facility import FacilityLocation
from flwr_fsm.objectives.matrix import as_matrix


class Coverage(FacilityLocation):
    """The weight of the records that some selected item covers.

    This is facility location on similarities of 0 and 1.

    Parameters
    ----------
    covers
        Records × items: whether the item covers the record. Dense, memory-mapped or sparse.
    weights
        How much each record counts.
    """

    def __init__(self, covers: Any, weights: ArrayLike | None = None) -> None:
        matrix = as_matrix(covers, "covers", 1)

        def is_binary(records: Items) -> bool:
            entries = matrix.block(records).entries()
            return bool(np.all((entries == 0) | (entries == 1)))

        if not all(matrix.map(is_binary, matrix.records, matrix.row_length)):
            raise InputError(
                "covers must hold only 0 and 1; for chances, use ProbabilisticCoverage"
            )
        super().__init__(matrix, weights)
