"""What the catalogue says of itself, which no site can forge."""

from functools import cached_property
from typing import Any

import numpy as np

from flwr_fsm.arrays import Array, Floats, Items
from flwr_fsm.objectives.kernels import neighbours
from flwr_fsm.objectives.matrix import MAX_HELD_ENTRIES, Matrix
from flwr_fsm.protocols.geometry import Geometry


class Neighbourhoods:
    """Each item's `size` most similar items, itself among them. Copies count as one item."""

    def __init__(self, matrix: Matrix, size: int, own: float) -> None:
        self._matrix, self._size, self._own = matrix, size, own

    def __deepcopy__(self, memo: object) -> "Neighbourhoods":
        return self

    @cached_property
    def originals(self) -> Items:
        """For each item, the first whose similarities are all the same as its own."""
        matrix, everything = self._matrix, self._matrix.records
        first, _ = matrix.nearest()
        originals = everything.copy()
        suspected = np.flatnonzero((first != everything) & (first[first] == first))
        for items in matrix.runs(suspected, matrix.num_items):
            ours, theirs = (matrix.columns(rows, everything) for rows in (items, first[items]))
            copies = items[(np.abs(ours - theirs) <= 1e-6 * matrix.peak).all(axis=0)]
            originals[copies] = first[copies]
        return originals

    @cached_property
    def expected(self) -> Floats:
        """The share of the records that each item would get, were they like the catalogue.

        It is half an equal share, and half by how often the item is another's neighbour.
        """
        return np.asarray(self._degrees / self._degrees.sum())

    def merged(self, counts: Floats) -> Floats:
        """Move the counts of copies to their originals."""
        return np.bincount(self.originals, counts, len(counts)).astype(np.float64)

    def smoothed(self, counts: Floats, steps: int) -> Floats:
        """Return `counts` after each has passed to a random neighbour, `steps` times."""
        links, degrees = self._links, np.maximum(self._degrees, 1)
        for _ in range(steps):
            counts = links @ (counts / degrees)
        return counts

    @cached_property
    def geometry(self) -> Geometry:
        """The geometry in which an item keeps only `own` of its lead over its neighbour.

        A record is not as similar to its nearest item as that item is to itself. A catalogue too
        large to hold stays as it is.
        """
        matrix, entries = self._matrix, self._best[1].clip(0)
        whole = matrix.whole() if matrix.num_items**2 <= MAX_HELD_ENTRIES else None
        if not isinstance(whole, np.ndarray):
            return Geometry(matrix, matrix.num_items)
        ceilings = self._own * entries[:, :1] + (1 - self._own) * entries[:, 1:2]
        return Geometry(np.minimum(whole, ceilings), matrix.num_items)

    @cached_property
    def _best(self) -> tuple[Items, Array]:
        matrix = self._matrix
        items = np.repeat(matrix.records[:, None], max(self._size, 2), axis=1)
        entries, eligible = np.full(items.shape, -1, np.float32), self.originals == matrix.records

        def work(rows: Items) -> None:
            neighbours.best_few(*matrix.block(rows), eligible, items[rows[0] :], entries[rows[0] :])

        list(matrix.map(work, matrix.records, matrix.row_length))
        return items, entries

    @cached_property
    def _degrees(self) -> Floats:
        return np.asarray(self._links.sum(axis=1))

    @cached_property
    def _links(self) -> Any:
        from scipy.sparse import csr_array

        size = self._matrix.num_items
        rows = np.flatnonzero(self.originals == np.arange(size))
        pairs = rows.repeat(self._size), self._best[0][rows, : self._size].ravel()
        links = csr_array((np.ones(len(pairs[0])), pairs), shape=(size, size))
        return links + links.T
