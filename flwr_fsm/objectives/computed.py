"""Similarities that are computed from features whenever they are read."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from flwr_fsm.arrays import Array, Floats, Items
from flwr_fsm.errors import InputError
from flwr_fsm.objectives.kernels import distances
from flwr_fsm.objectives.kernels.lanes import LANES
from flwr_fsm.objectives.matrix import MAX_HELD_ENTRIES, Block, Matrix, Stored

MAX_ENTRIES = 2**32
"""The most entries (16 GiB) in a similarity matrix that is asked for whole."""


class Computed(Matrix):
    """An entry has the same bits however it is asked for."""

    @abstractmethod
    def _fill(self, records: Items, items: Items | None, out: Array) -> Array:
        """Set and return `out`, records × items. None stands for all items."""

    def held(self, hold: bool | None) -> Matrix:
        """Return the matrix computed now, or else as it is. By default it is held if it fits."""
        if not (self.num_records * self.num_items <= MAX_HELD_ENTRIES if hold is None else hold):
            return self
        stored = Stored(self.whole())
        stored.peak = self.peak
        return stored

    def whole(self) -> Array:
        if (entries := self.num_records * self.num_items) > MAX_ENTRIES:
            raise InputError(
                f"the similarity matrix would be {self.num_records:,} × {self.num_items:,} and "
                f"take {entries / 2**28:,.0f} GiB, above the limit of {MAX_ENTRIES // 2**28} GiB; "
                "Metric.objective works without holding it"
            )
        out = np.empty((self.num_records, self.num_items), dtype=np.float32)

        def fill(records: Items) -> None:
            self._fill(records, None, out[records[0] : records[-1] + 1])

        list(self.map(fill, self.records, self.row_length))
        return out

    def block(self, records: Items) -> Block:
        out = np.empty((len(records), self.num_items), dtype=np.float32)
        return Block.dense(self._fill(records, None, out))

    def columns(self, records: Items, items: Items) -> Array:
        return self._fill(records, items, np.empty((len(records), len(items)), np.float32)).T


class Panels:
    """Items as the kernel reads them: `(features − centre) · factors`, LANES to a panel."""

    def __init__(self, features: Array, centre: Floats, factors: Floats) -> None:
        self.num_items, self.centre = len(features), centre
        self.all = np.zeros((math.ceil(len(features) / LANES), len(centre), LANES), np.float32)
        for lane in range(LANES):
            scaled = (features[lane::LANES] - centre) * factors[lane::LANES, None]
            self.all[: len(scaled), :, lane] = scaled.clip(-1e18, 1e18)

    def of(self, items: Items) -> Array:
        """Return the panels of these items only."""
        padded = np.resize(items, (math.ceil(len(items) / LANES), LANES))
        return self.all[padded // LANES, :, padded % LANES].transpose(0, 2, 1).copy()


class DenseSimilarities(Computed):
    """Any metric of `distances`, on dense features. `finish` maps its result, in place."""

    def __init__(
        self,
        features: Array,
        factors: Floats,
        items: Panels,
        metric: int,
        finish: Callable[[Array], object],
    ) -> None:
        super().__init__(len(features), items.num_items, items.num_items)
        self._features, self._factors, self._items, self._metric = features, factors, items, metric
        self._finish = finish

    def _fill(self, records: Items, items: Items | None, out: Array) -> Array:
        panels = self._items.all if items is None else self._items.of(items)
        features = self._features.view()
        features.setflags(write=False)  # one compiled version serves mapped files too
        scaled = np.zeros((distances.GROUP, features.shape[1]), dtype=np.float32)
        sums = np.empty((distances.GROUP, len(panels) * LANES), dtype=np.float32)
        centre, metric = self._items.centre, self._metric
        distances.compare(
            features, records, centre, self._factors, panels, metric, scaled, sums, out
        )
        self._finish(out)
        return out


class SparseCosines(Computed):
    """The cosines of sparse features, such as word counts, which are never made dense.

    Both arguments are float32 CSR arrays of unit vectors: records × features, features × items.
    """

    def __init__(self, features: Any, items: Any) -> None:
        super().__init__(features.shape[0], items.shape[1], items.shape[1])
        self._features, self._items = features, items

    def _fill(self, records: Items, items: Items | None, out: Array) -> Array:
        product = self._features[records] @ (
            self._items if items is None else self._items[:, items]
        )
        product.toarray(out=out)
        return out.clip(0, 1, out=out)
