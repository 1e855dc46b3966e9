"""Facility location: every record is served by the selected item most like it."""

import math
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Array, Floats, Items, ItemsLike, Mask
from flwr_fsm.checks import as_amounts, as_items, as_point
from flwr_fsm.errors import InputError
from flwr_fsm.objectives.base import Margins, Objective
from flwr_fsm.objectives.kernels import facility as kernels
from flwr_fsm.objectives.kernels import neighbours
from flwr_fsm.objectives.kernels.facility import NUM_SAMPLES
from flwr_fsm.objectives.kernels.lanes import LANES
from flwr_fsm.objectives.matrix import MAX_ENTRY, MAX_HELD_ENTRIES, Columns, Rows, as_matrix

_REMEMBERED_VALUES = 64
_ONE_THREAD = 2**23
"""Up to so many entries, a whole greedy run in compiled code beats threads within each step."""


class _Position(NamedTuple):
    """A selection, each record's best similarity to it, and every item's gain on it."""

    selection: frozenset[int]
    best: Array
    gains: Floats


class FacilityLocation(Objective):
    """How well a selection represents the records: f(S) = Σᵢ wᵢ · max over e in S of sᵢₑ.

    `gains` starts from its last answer and reads only the records whose best item has changed.
    Its sums are exact, so no answer depends on earlier calls or on the number of threads.

    Parameters
    ----------
    similarity
        Records × items, 0 or more: dense in any order, memory-mapped or sparse. It is read as
        float32. An array that is that already is not copied, so leave it unchanged afterwards.
    weights
        How much each record counts. By default, 1.
    baseline
        Each record's similarity to what is already at hand, such as the images labelled last
        month. Only what a selection adds to that counts.

    Examples
    --------
    >>> objective = FacilityLocation([[1.0, 0.5, 0.0], [0.0, 0.5, 0.75]])
    >>> objective.value([0]), objective.gains([0]).tolist()
    (1.0, [0.0, 0.5, 0.75])
    """

    def __init__(
        self, similarity: Any, weights: ArrayLike | None = None, baseline: ArrayLike | None = None
    ) -> None:
        self._matrix = as_matrix(similarity, "similarity")
        self.num_records, self.num_items = self._matrix.num_records, self._matrix.num_items
        self.weights = as_amounts(weights, "weights", self.num_records, default=1)
        floor = as_amounts(baseline, "baseline", self.num_records, default=0)
        if floor.max(initial=0) > MAX_ENTRY:
            raise InputError(f"baseline must be at most {MAX_ENTRY:g}, not {floor.max():g}")
        self.baseline = floor.astype(np.float32)
        # The kernels take float32 weights of at most 1; `_unit` scales their results back.
        self._unit = _power_of_two_above(self.weights.max(initial=0))
        self._weights = (self.weights / self._unit).astype(np.float32)
        self._bound = _power_of_two_above(self._weights.sum(dtype=float) * self._matrix.peak)
        self._position: _Position | None = None
        self._values: dict[frozenset[int], float] = {}
        self._orders: dict[int, Array] = {}

    @property
    def similarity(self) -> Any:
        """The records × items matrix."""
        return self._matrix.whole()

    def value(self, selection: ItemsLike) -> float:
        chosen = frozenset(as_items(selection, self.num_items).tolist())
        if (value := self._values.get(chosen)) is None:
            value = self._value_at(self._best(chosen))
            if len(self._values) >= _REMEMBERED_VALUES:
                self._values.clear()
            self._values[chosen] = value
        return value

    def best_similarity(self, selection: ItemsLike) -> Floats:
        """Return each record's highest similarity to the selection, and at least its baseline."""
        return self._best(frozenset(as_items(selection, self.num_items).tolist())).copy()

    def gains(self, selection: ItemsLike) -> Floats:
        chosen = frozenset(as_items(selection, self.num_items).tolist())
        last, old, gains = self._position or (
            None,
            np.full(self.num_records, np.inf, dtype=np.float32),
            np.zeros(self.num_items),
        )
        if chosen == last:
            return self._unit * gains
        new = self._best(chosen)

        def add(records: Items, out: Floats) -> None:
            block = self._matrix.block(records)
            kernels.move_gains(*block, records, self._weights, old, new, self._bound, out)

        gains = gains + self._matrix.total(add, (new != old).nonzero()[0])
        self._position = _Position(chosen, new, gains)
        return self._unit * gains

    def beyond(self, items: ItemsLike) -> "FacilityLocation":
        """Return the objective that counts only what a selection adds to `items`."""
        if not len(items):
            return self
        return FacilityLocation(self._matrix, self.weights, self.best_similarity(items))

    def sample(self, count: int) -> "FacilityLocation":
        """Return an estimate of this objective, from about `count` records drawn by weight."""
        if self.num_records <= count:
            return self
        rows = np.flatnonzero(weights := thinned(self.weights, count))
        return FacilityLocation(Rows(self._matrix, rows), weights[rows], self.baseline[rows])

    def assignments(self, selection: ItemsLike) -> tuple[Items, Floats]:
        """Return each record's best item of the selection, and its similarity to that.

        The item is −1 for a record to which the selection adds nothing.
        """
        items = np.sort(as_items(selection, self.num_items))
        places, highest = Columns(self._matrix, items).nearest()
        return np.where(highest > self.baseline, items[places], -1), highest

    @property
    def size(self) -> float:
        return float(self.weights.sum())

    def nearest(self) -> tuple[Items, Floats]:
        items, highest = self._matrix.nearest()
        return items, self.weights * (highest > self.baseline)

    def margins(self, selection: Items, shortlist: Items) -> Margins:
        changes, matrix = self.gains(selection), self._matrix
        narrow, (members, listed) = matrix.narrowed(selection, shortlist)
        places = np.full(narrow.num_items, -1)
        places[listed] = np.arange(len(listed))
        losses, pairs = np.zeros(narrow.num_items), np.zeros(len(listed) * (len(listed) - 1) // 2)
        scratch = np.zeros(narrow.num_items, np.float32), np.empty(len(listed) + 1, np.int64)
        for records in narrow.runs(narrow.records, narrow.row_length):
            own = self.weights[records[0] :], self.baseline[records[0] :]
            neighbours.sum_overlaps(
                *narrow.block(records), *own, members, places, listed, *scratch, losses, pairs
            )
        changes[selection] = losses[members] * (places[members] >= 0)
        return Margins(self.value(selection), changes, pairs)

    def exact_gradient(self, x: Floats) -> Floats:
        absent = 1 - as_point(x, self.num_items)
        keep_orders = self.num_records * self._matrix.row_length <= MAX_HELD_ENTRIES

        def add(records: Items, out: Floats) -> None:
            block, first = self._matrix.block(records), int(records[0])
            if (order := self._orders.get(first)) is None:
                order = block.order(self.num_items)
                if keep_orders:
                    self._orders[first] = order
            weights, baseline, below = self._weights[first:], self.baseline[first:], absent.copy()
            kernels.sum_exact_gradient(*block, weights, baseline, order, absent, below, out)

        return self._unit * self._matrix.total(add, self._matrix.records)

    def _mean_differences(self, items: Items, sets: Mask) -> Floats:
        def add(records: Items, out: Floats) -> None:
            first = records[0]
            work = np.zeros((2 * len(items) + NUM_SAMPLES, LANES), dtype=np.float32)
            sums = np.zeros(self.num_items + LANES, dtype=np.float32)
            kernels.sum_differences(
                *self._matrix.block(records),
                self._weights[first:],
                self.baseline[first:],
                items,
                members,
                edges,
                work,
                sums,
                out,
            )

        owners, members = np.divmod(sets.ravel().nonzero()[0], len(items))
        edges = owners.searchsorted(np.arange(NUM_SAMPLES + 1))
        return self._unit / NUM_SAMPLES * self._matrix.total(add, self._matrix.records)

    def _greedy_steps(
        self, chosen: list[int], allowed: Mask, count: int, priority: Items
    ) -> Items | None:
        matrix = self._matrix
        if matrix.sparse or not matrix.stored or self.num_records * self.num_items > _ONE_THREAD:
            return None
        gains = np.where(allowed, self.gains(chosen) / self._unit, -2 * self._bound - 1)
        best, steps = self._best(frozenset(chosen)).copy(), np.empty(count, np.int64)
        scratch = np.empty((1, len(best)), np.float32), np.empty((2, len(best) + 1), np.int64)
        fixed = self._weights, self._bound, priority
        kernels.take_best(*matrix.block(matrix.records), *fixed, best, gains, steps, *scratch)
        return steps

    def _running_values(self, chosen: list[int]) -> Floats:
        if self._matrix.sparse:
            steps = (frozenset([item]) for item in chosen)
            raised = partial(self._raise, records=self._matrix.records)
            return np.array(
                [*map(self._value_at, accumulate(steps, raised, initial=self.baseline))]
            )
        rising, places = np.unique(np.array(chosen, np.int64), return_inverse=True)

        def work(records: Items) -> Floats:
            floor = self.baseline[records]
            best = np.maximum.accumulate(
                np.maximum(self._matrix.columns(records, rising)[places], floor)
            )
            return np.asarray(np.subtract(best, floor, dtype=np.float64) @ self._weights[records])

        parts = self._matrix.map(work, self._matrix.records, self._matrix.column_cost(rising))
        return np.append(0.0, self._unit * sum(parts, np.zeros(len(chosen))))

    def _value_at(self, best: Array) -> float:
        added = np.subtract(best, self.baseline, dtype=np.float64)
        return self._unit * float((self._weights * added).sum())

    def _best(self, chosen: frozenset[int]) -> Array:
        """Return each record's best similarity, from the last position if that is nearer."""
        records, last = self._matrix.records, self._position
        if last is None or len(last.selection ^ chosen) >= len(chosen):
            return self._raise(self.baseline, chosen, records)
        best = last.best
        if removed := last.selection - chosen:
            lost = (self._raise(self.baseline, removed, records) >= best).nonzero()[0]
            best = best.copy()
            best[lost] = self._raise(self.baseline[lost], chosen & last.selection, lost)
        return self._raise(best, chosen - last.selection, records)

    def _raise(self, best: Array, items: frozenset[int], records: Items) -> Array:
        """Return the larger of `best` and the records' highest similarity to `items`."""
        if not items:
            return best
        highest = self._matrix.highest(records, np.array(sorted(items)))
        return np.maximum(highest, best, out=highest)


def thinned(weights: Floats, count: int) -> Floats:
    """Return weights of the same sum, at most `count` of them above 0: a systematic sample."""
    unit = weights.sum() / count
    return np.asarray(unit * np.diff(np.floor(np.cumsum(weights) / unit + 0.5), prepend=0))


def _power_of_two_above(number: float) -> float:
    return math.ldexp(1.0, math.frexp(number)[1])
