"""Objectives with diminishing returns on a sum: f(S) = Σᵢ wᵢ · φᵢ(Σ over e in S of aᵢₑ)."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items, ItemsLike
from flwr_fsm.checks import as_amounts, as_items
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.objectives import matrix as matrices
from flwr_fsm.objectives.base import Margins, Objective
from flwr_fsm.objectives.kernels import concave as kernels
from flwr_fsm.objectives.matrix import MAX_ENTRY, Block, Matrix, Stored, as_matrix, as_numbers

R = TypeVar("R")


class _Concave(Objective):
    """A sum over records, each of which sees a selection as one number: its summary.

    With `by_item`, the rows of `matrix` are items, so that a few items' gains are quick to read.
    """

    def __init__(self, matrix: Matrix, by_item: bool, weights: ArrayLike | None, rule: int) -> None:
        self._matrix, self._by_item, self._rule = matrix, by_item, rule
        shape = matrix.num_records, matrix.num_items
        num_records, self.num_items = shape[::-1] if by_item else shape
        self.weights = as_amounts(weights, "weights", num_records, default=1)
        self._last: tuple[Items, Floats] = np.empty(0, np.int64), np.zeros(num_records)

    @abstractmethod
    def _worth(self, summary: Floats) -> Floats:
        """Return each record's value."""

    def _levels(self, summary: Floats) -> Floats:
        """Return what else the kernel's rule needs to know of each record."""
        return self._worth(summary)

    @property
    def size(self) -> float:
        return float(self.weights.sum())

    def value(self, selection: ItemsLike) -> float:
        summary = self._summary(as_items(selection, self.num_items))
        return float((self.weights * self._worth(summary)).sum())

    def margins(self, selection: Items, shortlist: Items) -> Margins:
        """The overlap of two selected items is estimated: by that of one with the other's copy."""
        if not self._by_item:
            return super().margins(selection, shortlist)
        value, changes, now = self.value(selection), self.gains(selection), self._summary(selection)
        inside, block = int(np.isin(shortlist, selection).sum()), self._matrix.block(shortlist)

        def gains_from(first: int, summary: Floats) -> Floats:
            later, out = block._replace(rows=block.rows[first:]), np.empty(len(shortlist) - first)
            levels = self._levels(summary)
            kernels.sum_increases(*later, self._rule, self.weights, summary, levels, out)
            return out

        gains, rows = gains_from(0, now), [np.empty(0)]
        for after, item in enumerate(shortlist, start=1):
            if after <= inside:
                summary = self._absorbed(selection[selection != item], np.zeros(len(now)))
                changes[item] = value - self.weights @ self._worth(summary)
            else:
                summary = self._absorbed(np.array([item]), now.copy())
            rows.append(np.abs(gains_from(after, summary) - gains[after:]))
        return Margins(max(value, 0), changes.clip(0), np.concatenate(rows))

    def _lazy_gains(self, selection: Items, items: Items) -> Floats:
        summary = self._summary(selection)
        gains: Floats = np.zeros(len(items))
        vectors = self.weights, summary, self._levels(summary)

        def work(block: Block, records: slice) -> Floats:
            out = np.empty(len(block.rows))
            weights, sums, levels = (vector[records] for vector in vectors)
            kernels.sum_increases(*block, self._rule, weights, sums, levels, out)
            return out

        if self._by_item:
            matrix, whole = self._matrix, slice(None)
            parts = matrix.map(
                lambda part: work(matrix.block(part), whole), items, matrix.row_length
            )
            gains = np.concatenate([gains[:0], *parts])
        elif len(items):
            gains = sum(self._by_records(work, items), gains)
        inside = np.zeros(self.num_items, dtype=bool)
        inside[selection] = True
        return np.where(inside[items], 0.0, gains)

    def _summary(self, selection: Items) -> Floats:
        """Absorb the items in their order, going on from the last call if it began alike."""
        done, summary = self._last
        if not np.array_equal(done, selection[: len(done)]):
            done, summary = done[:0], np.zeros(len(summary))
        if len(done) < len(selection):
            summary = self._absorbed(selection[len(done) :], summary.copy())
            self._last = selection, summary
        return summary

    def _absorbed(self, items: Items, summary: Floats) -> Floats:
        if self._by_item:
            for part in self._matrix.runs(items, self._matrix.row_length):
                kernels.absorb(*self._matrix.block(part), self._rule, summary)
            return summary
        rising, places = np.unique(items, return_inverse=True)

        def work(block: Block, records: slice) -> None:
            kernels.absorb(*block._replace(rows=places), self._rule, summary[records])

        list(self._by_records(work, rising))
        return summary

    def _by_records(self, work: Callable[[Block, slice], R], items: Items) -> Iterator[R]:
        """Yield `work(block, records)` for runs of records. The block's rows are these items."""
        matrix = self._matrix

        def run(records: Items) -> R:
            block = Block.dense(matrix.columns(records, items))
            return work(block, slice(records[0], records[-1] + 1))

        return matrix.map(run, matrix.records, matrix.column_cost(items))


def _turned(entries: Any, name: str, limit: float = MAX_ENTRY) -> tuple[Matrix, bool]:
    """Return records × items with the items as rows, unless it is too large; and whether turned."""
    if isinstance(entries, Stored):
        entries = entries.whole()
    if isinstance(entries, Matrix):
        return entries, False
    if not (by_item := hasattr(entries, "tocsr")):
        entries = as_numbers(entries, name)
        by_item = entries.size <= matrices.MAX_HELD_ENTRIES or entries.flags.f_contiguous
    return as_matrix(entries, name, limit, transpose=by_item), by_item


class FeatureBased(_Concave):
    """Rewards having much of many features: f(S) = Σᵤ wᵤ · φ(Σ over e in S of xₑᵤ).

    Parameters
    ----------
    features
        Items × features, 0 or more: word counts, say. Dense, memory-mapped or sparse.
    weights
        How much each feature counts at this site.
    concave
        φ: the square root, or log(1 + t).
    """

    def __init__(
        self,
        features: Any,
        weights: ArrayLike | None = None,
        concave: Literal["sqrt", "log"] = "sqrt",
    ) -> None:
        rules = {"sqrt": kernels.SQRT, "log": kernels.LOG}
        rule = rules[check_word("concave function", concave, rules)]
        super().__init__(as_matrix(features, "features", items=0), True, weights, rule)

    def _worth(self, summary: Floats) -> Floats:
        return np.sqrt(summary) if self._rule == kernels.SQRT else np.log1p(summary)


class SaturatedCoverage(_Concave):
    """Records add up their similarities, to a cap: f(S) = Σᵢ wᵢ · min(Σ_S sᵢₑ, α · Σ_all sᵢₑ).

    Parameters
    ----------
    similarity
        Records × items, 0 or more. Dense, memory-mapped or sparse.
    weights
        How much each record counts.
    saturation
        α: the share of its similarity to the whole catalogue at which a record is satisfied.
    """

    def __init__(
        self, similarity: Any, weights: ArrayLike | None = None, saturation: float = 0.1
    ) -> None:
        if not 0 < saturation <= 1:
            raise InputError(f"saturation must be above 0 and at most 1, not {saturation}")
        super().__init__(*_turned(similarity, "similarity"), weights, kernels.CAPPED)
        totals = self._absorbed(np.arange(self.num_items), np.zeros(len(self.weights)))
        self._caps = saturation * totals

    def _levels(self, summary: Floats) -> Floats:
        return self._caps - self._worth(summary)

    def _worth(self, summary: Floats) -> Floats:
        return summary.clip(max=self._caps)


class ProbabilisticCoverage(_Concave):
    """The expected weight of the records covered: f(S) = Σᵢ wᵢ · (1 − Π over e in S of (1 − pᵢₑ)).

    Parameters
    ----------
    probabilities
        Records × items: the chance that the item covers the record. Dense, mapped or sparse.
    weights
        How much each record counts.
    """

    def __init__(self, probabilities: Any, weights: ArrayLike | None = None) -> None:
        super().__init__(*_turned(probabilities, "probabilities", 1), weights, kernels.CHANCE)

    def _levels(self, summary: Floats) -> Floats:
        return 1 - summary

    def _worth(self, summary: Floats) -> Floats:
        return summary
