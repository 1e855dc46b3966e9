"""A site's records, and the objectives that they define over the catalogue."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from flwr_fsm.arrays import Array, Floats, Items
from flwr_fsm.data.catalogue import Catalogue
from flwr_fsm.data.readers.table import Matrix, Table
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.objectives import (
    Coverage,
    FacilityLocation,
    FeatureBased,
    Objective,
    ProbabilisticCoverage,
    SaturatedCoverage,
    sphere,
)
from flwr_fsm.objectives.costs import from_costs
from flwr_fsm.protocols.bounded import Bounds

MATRIX_OBJECTIVES: dict[str, Callable[..., Objective]] = {
    "facility-location": FacilityLocation,
    "saturated-coverage": SaturatedCoverage,
    "probabilistic-coverage": ProbabilisticCoverage,
    "coverage": Coverage,
}
"""Each takes records × items, and `weights`."""
OBJECTIVES = (*MATRIX_OBJECTIVES, "feature-based")
MAX_PAIRS = 2 * 10**11
"""The most records × items at a site. One pass over so many takes two cores several minutes."""


@dataclass(frozen=True, eq=False)
class Records:
    """One site's records, as `load_records` returns them."""

    catalogue: Catalogue
    source: str
    """What messages call them."""
    values: Matrix
    """Records × features, or records × items under precomputed and distance."""
    weights: Floats | None = None
    table: Table | None = field(default=None, repr=False)
    """The source, with its other columns."""
    columns: tuple[str, ...] | None = None
    """The names of the columns in `values`, if the source has names."""
    notes: tuple[str, ...] = ()
    value_name: str = ""
    """The column or array that the `values` came from, if it was one."""
    seen: frozenset[str] = frozenset()
    """Those of the columns to ignore that the source has."""
    names: Array | None = None
    """What the source calls each record, if that was asked for."""
    units: Items | None = None
    """A number for each record's unit, such as its patient, if a column names them."""
    unlimited: bool = False
    """Whether to go beyond `MAX_PAIRS`: a refusal would tell how many records there are."""

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def take(self, rows: Items) -> "Records":
        """Return some of the records."""
        weights = None if self.weights is None else self.weights[rows]
        names = None if self.names is None else self.names[rows]
        units = None if self.units is None else self.units[rows]
        values = self.values[rows]
        return replace(self, values=values, weights=weights, names=names, units=units, table=None)

    def bounds(self, max_weight: float = 1.0) -> Bounds:
        """Return how much each of these records counts in a noised census."""
        return Bounds(self.units, max_weight, weighted=self.weights is not None)

    def similarity(self, hold: bool | None = None) -> Any:
        """Return records × items, in a form that every objective takes. See `Metric.matrix`."""
        if self.catalogue.metric == "distance":
            return from_costs(self._costs(), self.catalogue.scale, self.catalogue.radius, hold)
        if self.catalogue.precomputed:
            return self.values
        if len(self) * self.catalogue.num_items > MAX_PAIRS and not self.unlimited:
            raise InputError(
                f"{len(self):,} records × {self.catalogue.num_items:,} items is above the limit of "
                f"{MAX_PAIRS:,} pairs. Use a sample of the records, or fewer items"
            )
        return self.catalogue.kernel.matrix(self.catalogue.scaled(self.values), hold)

    def distances(self, selection: Sequence[int]) -> Floats | None:
        """Return each record's distance to the selection, under distance or haversine (in km).

        It is infinite for a record that has no cost listed for any of these items.
        """
        catalogue, chosen = self.catalogue, list(selection)
        if catalogue.metric == "haversine":
            return sphere.nearest(*map(catalogue.scaled, (self.values, catalogue.features[chosen])))
        if catalogue.metric != "distance":
            return None
        if isinstance(self.values, np.ndarray):
            return np.asarray(self.values[:, chosen].min(axis=1), dtype=np.float64)
        listed, nearest = self.values[:, chosen].tocoo(), np.full(len(self), np.inf)
        np.minimum.at(nearest, listed.row, listed.data)
        return nearest

    def _costs(self) -> Matrix:
        costs = self.values
        if isinstance(costs, np.ndarray) or self.catalogue.scale or self.catalogue.radius:
            return costs
        if missing := len(self) * self.catalogue.num_items - costs.nnz:
            raise InputError(
                f"{missing:,} pairs of a record and an item have no distance. List them all; or, "
                "if those are out of reach, pass --metric distance with --scale (the distance at "
                "which an item is of no use) or --radius"
            )
        return np.asarray(costs.toarray())

    def objective(
        self,
        name: str = "facility-location",
        labelled_data: "Records | None" = None,
        *,
        hold: bool | None = None,
    ) -> Objective:
        """Return one of `OBJECTIVES`.

        Only what a selection adds to `labelled_data` counts.
        """
        check_word("objective", name, OBJECTIVES)
        if labelled_data and name != "facility-location":
            raise InputError(f"already labelled items need facility-location, not {name}")
        capped = self.catalogue.scale or self.catalogue.radius
        if self.catalogue.metric == "distance" and name != "facility-location" and not capped:
            raise InputError(f"on distances, {name} needs a --scale or a --radius")
        if name == "coverage" and not (
            self.catalogue.metric == "precomputed" or self.catalogue.radius
        ):
            raise InputError("coverage needs records × items of 0 and 1, with --metric precomputed")
        if self.catalogue.precomputed and (labelled_data or name == "feature-based"):
            what = "labelled data" if labelled_data else name
            raise InputError(f"{what} needs features, but the sites hold similarities")
        try:
            if name == "facility-location":
                return self._facility_location(labelled_data, hold)
            if name == "feature-based":
                return self._feature_based()
            return MATRIX_OBJECTIVES[name](self.similarity(hold), weights=self.weights)
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from error

    def similarity_to(self, others: "Records") -> Floats:
        """Return each record's highest similarity to any of `others`."""
        features, known = map(self.catalogue.scaled, (self.values, others.values))
        return self.catalogue.kernel.objective(features, labelled=known, hold=False).baseline

    def _facility_location(self, data: "Records | None", hold: bool | None) -> Objective:
        baseline = self.similarity_to(data) if data else None
        return FacilityLocation(self.similarity(hold), self.weights, baseline)

    def _feature_based(self) -> Objective:
        """A feature counts by how much of it the records hold."""
        for whose, features in (("its", self.values), ("the catalogue's", self.catalogue.features)):
            if features.min() < 0:
                raise InputError(f"feature-based needs amounts, but {whose} features go below 0")
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return FeatureBased(self.catalogue.features, self.values.T @ weights)
