"""The catalogue's similarities to itself, with which a server can stand items in for records."""

from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import FacilityLocation
from flwr_fsm.objectives.facility import thinned
from flwr_fsm.objectives.matrix import Rows, as_matrix

MAX_PAIRS = 2**31
"""Above this many stand-ins × items, the stand-ins are thinned to a sample."""


class Geometry:
    """`similarity` is items × items, in any form that `FacilityLocation` takes."""

    def __init__(self, similarity: Any, num_items: int) -> None:
        if similarity is None:
            raise InputError(
                "this strategy needs the items' features: give it catalogue=load_catalogue(...) "
                "of a file that has some, or an items × items matrix as similarity="
            )
        self.matrix = as_matrix(similarity, "similarity")
        if (shape := (self.matrix.num_records, self.matrix.num_items)) != (num_items, num_items):
            raise InputError(
                f"num_items is {num_items}, but the catalogue's similarities have shape {shape}"
            )

    def __deepcopy__(self, memo: object) -> "Geometry":
        return self  # It never changes, so every run shares it.

    def stand_ins(
        self, weights: Floats, labelled: Items, baseline: Floats | None = None
    ) -> FacilityLocation:
        """Return facility location over records that each sit on an item, `weights` to each."""
        if np.count_nonzero(weights) > (most := max(MAX_PAIRS // len(weights), 1)):
            weights = thinned(weights, most)
        rows = Rows(self.matrix, np.flatnonzero(weights))
        floor = None if baseline is None else baseline[weights > 0]
        return FacilityLocation(rows, weights[weights > 0], floor).beyond(labelled)
