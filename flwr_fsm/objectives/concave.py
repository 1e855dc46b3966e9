"""Objectives with diminishing returns on a sum: f(S) = Σᵢ wᵢ · φᵢ(Σ over e in S of aᵢₑ)."""

from abc import abstractmethod
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items, ItemsLike
from flwr_fsm.constraints.checks import as_amounts, as_items
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import kernels
from flwr_fsm.objectives.base import Objective
from flwr_fsm.objectives.kernels import Array
from flwr_fsm.objectives.matrix import Block, Matrix, as_matrix


class _RowWise(Objective):
    """A sum over the rows of a matrix, each of which sees a selection as one number: a summary."""

    def __init__(self, matrix: Matrix, weights: ArrayLike | None, rule: int) -> None:
        self._matrix, self._rule = matrix, rule
        self.num_items = matrix.num_items
        self.weights = as_amounts(weights, "weights", matrix.num_records, default=1)
        self._blank: tuple[Items, Floats] = np.empty(0, np.int64), np.zeros(matrix.num_records)
        self._last: tuple[Items, Floats] = self._blank

    def _absorb(self, summary: Floats, entries: Array) -> None:
        """Add one item's entries to the summary, in place."""
        summary += entries

    def _levels(self, summary: Floats) -> Floats:
        """Return what the kernel's rule needs to know of each row."""
        return summary

    @abstractmethod
    def _worth(self, summary: Floats) -> Floats:
        """Return each row's value."""

    def value(self, selection: ItemsLike) -> float:
        summary = self._summary(as_items(selection, self.num_items))
        return float((self.weights * self._worth(summary)).sum())

    def _lazy_gains(self, selection: Items, items: Items) -> Floats:
        matrix, levels = self._matrix, self._levels(self._summary(selection))
        few = len(items) * 16 < matrix.row_length

        def work(records: Items) -> Floats:
            out = np.zeros(len(items) if few else self.num_items)
            block = Block.dense(matrix.columns(records, items).T) if few else matrix.block(records)
            first = records[0]
            kernels.sum_increases(*block, self.weights[first:], levels[first:], self._rule, out)
            return out if few else out[items]

        length = matrix.column_cost(items) if few else matrix.row_length
        gains = sum(matrix.map(work, matrix.records, length), np.zeros(len(items)))
        inside = np.zeros(self.num_items, dtype=bool)
        inside[selection] = True
        return np.where(inside[items], 0.0, gains)

    def _summary(self, selection: Items) -> Floats:
        """Absorb the items in their order, going on from the last call if it began alike."""
        alike = np.array_equal((last := self._last)[0], selection[: len(last[0])])
        done, start = last if alike else self._blank
        if len(done) == len(selection):
            return start
        items, places = np.unique(selection[len(done) :], return_inverse=True)
        summary = start.copy()

        def work(records: Items) -> None:
            entries = self._matrix.columns(records, items)
            for place in places:
                self._absorb(summary[records[0] : records[-1] + 1], entries[place])

        list(self._matrix.map(work, self._matrix.records, self._matrix.column_cost(items)))
        self._last = selection, summary
        return summary


class FeatureBased(_RowWise):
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
        if concave not in ("sqrt", "log"):
            raise InputError(f'concave must be "sqrt" or "log", not {concave!r}')
        rule = kernels.SQRT if concave == "sqrt" else kernels.LOG
        super().__init__(as_matrix(features, "features", transpose=True), weights, rule)

    def _worth(self, summary: Floats) -> Floats:
        return np.sqrt(summary) if self._rule == kernels.SQRT else np.log1p(summary)


class SaturatedCoverage(_RowWise):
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
        super().__init__(as_matrix(similarity, "similarity"), weights, kernels.CAPPED)
        self._caps: Floats = saturation * self._matrix.row_sums()

    def _levels(self, summary: Floats) -> Floats:
        return self._caps - self._worth(summary)

    def _worth(self, summary: Floats) -> Floats:
        return summary.clip(max=self._caps)


class ProbabilisticCoverage(_RowWise):
    """The expected weight of the records covered: f(S) = Σᵢ wᵢ · (1 − Π over e in S of (1 − pᵢₑ)).

    Parameters
    ----------
    probabilities
        Records × items: the chance that the item covers the record. Dense, mapped or sparse.
    weights
        How much each record counts.
    """

    def __init__(self, probabilities: Any, weights: ArrayLike | None = None) -> None:
        super().__init__(as_matrix(probabilities, "probabilities", 1), weights, kernels.SCALED)

    def _absorb(self, summary: Floats, entries: Array) -> None:
        summary += (1 - summary) * entries

    def _levels(self, summary: Floats) -> Floats:
        return 1 - summary

    def _worth(self, summary: Floats) -> Floats:
        return summary
