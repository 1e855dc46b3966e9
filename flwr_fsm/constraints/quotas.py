"""At most so many items from each group: a partition matroid."""

from collections.abc import Hashable, Iterable, Mapping, Set
from numbers import Real
from typing import Any

import numpy as np

from flwr_fsm.arrays import Items, Mask
from flwr_fsm.constraints.base import Constraint
from flwr_fsm.errors import InputError


class Quotas(Constraint):
    """At most so many items from each group.

    Parameters
    ----------
    groups
        Each item's group, under any label.
    limits
        One limit for every group, a mapping from label to limit, or a list that the labels
        0, 1, 2, ... index. A group that a mapping leaves out has no limit.

    Attributes
    ----------
    labels
        The distinct labels, in order of first appearance.
    groups, limits
        Each item's position in `labels`, and the limit at each position.
    """

    def __init__(
        self, groups: Iterable[Hashable], limits: int | Mapping[Any, int] | Iterable[int]
    ) -> None:
        if isinstance(groups, Mapping | Set):
            raise InputError(
                f"groups must list each item's label in the catalogue's order, "
                f"not be a {type(groups).__name__}"
            )
        positions: dict[Hashable, int] = {}
        codes = []
        for item, label in enumerate(groups.tolist() if hasattr(groups, "tolist") else groups):
            if not isinstance(label, Hashable) or label is None or not _is_itself(label):
                raise InputError(f"groups: item {item} needs one label, not {label!r}")
            codes.append(positions.setdefault(label, len(positions)))
        self.labels = list(positions)
        self.groups: Items = np.array(codes, dtype=np.int64)
        self.num_items = len(codes)
        by_label = self._by_label(limits)
        for label, limit in by_label.items():
            if not (isinstance(limit, Real) and float(limit).is_integer() and float(limit) >= 0):
                raise InputError(
                    f"limits: {label!r} needs a whole number of 0 or more, not {limit!r}"
                )
        self.limits: Items = np.array(
            [min(by_label.get(label, len(codes)), len(codes)) for label in self.labels], np.int64
        )
        if not self.limits.any():
            raise InputError("limits: no group may have any item, so nothing can be selected")

    def _by_label(self, limits: Any) -> dict[Hashable, Any]:
        if not isinstance(limits, Iterable):
            return dict.fromkeys(self.labels, limits)
        if hasattr(limits, "keys"):
            if unknown := dict(limits).keys() - set(self.labels):
                raise InputError(
                    f"limits: no item is in the group {min(unknown, key=str)!r}; "
                    f"the groups include {self.labels[:20]}"
                )
            return dict(limits)
        listed: dict[Hashable, Any] = dict(enumerate(limits))
        if missing := [label for label in self.labels if label not in listed]:
            raise InputError(
                f"limits: a list of {len(listed)} has no entry for the group {missing[0]!r}; "
                "give a mapping from label to limit"
            )
        return listed

    def room(self, selection: Items) -> Items:
        """Return how many more items each group may take."""
        return self.limits - np.bincount(self.groups[selection], minlength=len(self.limits))

    def addable(self, selection: Items, candidates: Items) -> Mask:
        return self.room(selection)[self.groups[candidates]] > 0

    def allows(self, selection: Items) -> bool:
        return bool((self.room(selection) >= 0).all())


def _is_itself(label: Hashable) -> bool:
    """Tell a label from NaN, which differs from itself, and from pandas' NA, which will not say."""
    same = label == label
    return isinstance(same, bool | np.bool_) and bool(same)
