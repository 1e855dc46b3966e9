"""What `select` maximizes: the sites' objectives, and how much say each site has."""

from collections.abc import Mapping

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.data.records import Records
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import FacilityLocation, ItemScores, Objective, WeightedSum
from flwr_fsm.protocols.bounded import Bounds
from flwr_fsm.selection.task import Task

HELD_ENTRIES = 1 << 28
"""The similarities (1 GiB) that all sites together hold. The largest sites work by blocks."""


class Goal:
    """The mean of the sites' objectives, per record.

    Parameters
    ----------
    objective, labelled_data
        See `Records.objective`.
    weights
        The operator's, one for each site.
    max_weight
        See `Bounds`.

    Attributes
    ----------
    plain, objectives, terms
        Each site's objective: as a deployed site holds it; less what the labelled items give; and
        that with the items' scores.
    """

    def __init__(
        self,
        sites: Mapping[str, Records | Objective],
        task: Task,
        objective: str,
        labelled_data: Records | None,
        weights: Floats,
        *,
        equal_sites: bool,
        max_weight: float = 1.0,
    ) -> None:
        records = {name: site for name, site in sites.items() if isinstance(site, Records)}
        labelled, has_custom = task.feasible.labelled, len(records) < len(sites)
        if has_custom and (len(labelled) or labelled_data):
            raise InputError("a site that is an Objective must itself allow for what is labelled")
        if len(labelled) and objective != "facility-location":
            raise InputError(f"already labelled items need facility-location, not {objective}")
        self.sizes: Floats = np.array(
            [records[n].total_weight if n in records else 1 for n in sites]
        )
        if not self.sizes.all():
            name = list(sites)[self.sizes.argmin()]
            raise InputError(f"{records[name].source}: every record of site {name!r} has weight 0")
        self.names, self.task, self.weights = list(sites), task, weights
        self.equal_sites = equal_sites or has_custom
        say = weights if self.equal_sites else weights * self.sizes
        self.say: Floats = say / say.sum()

        self.bounds = [
            records[name].bounds(max_weight) if name in records else Bounds(max_weight=max_weight)
            for name in sites
        ]
        held = _held(records)
        self.plain = [
            site.objective(objective, labelled_data, hold=name in held)
            if isinstance(site, Records)
            else site
            for name, site in sites.items()
        ]
        self.objectives = [
            each.beyond(labelled) if isinstance(each, FacilityLocation) else each
            for each in self.plain
        ]
        self.terms = [
            each if task.scores is None else WeightedSum([each, ItemScores(task.scores)], [1, size])
            for each, size in zip(self.objectives, self.sizes, strict=True)
        ]
        self.pooled = WeightedSum(self.terms, self.say / self.sizes)
        items = task.items
        located = all(isinstance(each, FacilityLocation) for each in self.plain)
        self.has_census = located and objective == "facility-location" and items.locates
        self.baseline = None
        if labelled_data and self.has_census:
            self.baseline = Records(items, "", items.features).similarity_to(labelled_data)

    def gains(self, chosen: list[int]) -> list[float]:
        """Return what each item adds to those before it."""
        return list(np.diff(self.pooled._running_values(chosen)).tolist())

    def coverage(self, chosen: Items | list[int]) -> Floats:
        """Return each site's value per record, that of the labelled items included."""
        return np.asarray([coverage(each, chosen) for each in self.objectives] / self.sizes)


def coverage(objective: Objective, chosen: Items | list[int]) -> float:
    """Return the value of `chosen`, together with what was at hand."""
    at_hand = (
        objective.weights @ objective.baseline if isinstance(objective, FacilityLocation) else 0
    )
    return objective.value(np.asarray(chosen).tolist()) + float(at_hand)


def _held(sites: dict[str, Records]) -> set[str]:
    names = sorted(sites, key=lambda name: len(sites[name]))
    entries = np.cumsum([len(sites[name]) * sites[name].catalogue.num_items for name in names])
    return set(names[: np.searchsorted(entries, HELD_ENTRIES, side="right")])
