"""Similarities from features, on one scale for all sites."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Array, Floats
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.objectives import sphere
from flwr_fsm.objectives.computed import Computed, DenseSimilarities, Panels, SparseCosines
from flwr_fsm.objectives.facility import FacilityLocation
from flwr_fsm.objectives.kernels import distances
from flwr_fsm.objectives.matrix import Matrix, as_csr, as_numbers
from flwr_fsm.objectives.tensors import from_torch

METRICS = {
    "cosine": distances.COSINE,
    "euclidean": distances.EUCLIDEAN,
    "manhattan": distances.MANHATTAN,
    "haversine": distances.EUCLIDEAN,
}

MAX_DENSE_FEATURES = 2**28
"""The most entries in sparse features that have to be made dense."""

_SCALE_SAMPLE = 2048
"""At most this many items, evenly spaced, set the scale."""


class Metric:
    """Turns a site's features into similarities to the catalogue's items, from 0 to 1.

    ======================  ==============================
    ``"cosine"``            max(cos(a, b), 0)
    ``"euclidean"``         exp(−‖a − b‖₂² / (2 · scale²))
    ``"manhattan"``         exp(−‖a − b‖₁ / scale)
    ``"haversine"``         exp(−km² / (2 · scale²))
    ======================  ==============================

    Parameters
    ----------
    catalogue_features
        Items × features. Under cosine, a sparse catalogue keeps all features sparse.
    name
        One of the four above. Haversine takes latitude and longitude, in that order, in degrees.
    scale
        By default, the median distance of the items from their coordinate-wise median. It comes
        from the public catalogue alone, so all sites use the same. Cosine has no scale.
    radius
        Under haversine, in place of a scale: the similarity is 1 up to so many km, and 0 beyond.
    """

    def __init__(
        self,
        catalogue_features: Any,
        name: str = "cosine",
        scale: float | None = None,
        radius: float | None = None,
    ) -> None:
        self.name = check_word("metric", name, METRICS)
        if scale is not None and (name == "cosine" or not 0 < scale < math.inf):
            raise InputError(f"scale must be above 0, and cosine takes none; not {scale!r}")
        if radius is not None and (name != "haversine" or scale or not 0 < radius < math.inf):
            raise InputError(
                f"radius must be above 0, under haversine and no scale; not {radius!r}"
            )
        self.radius = radius
        self._sparse = name == "cosine" and hasattr(catalogue_features, "tocsr")
        features, norms = self._read(catalogue_features, "catalogue")
        self.num_items, width = features.shape
        self.num_features = 2 if name == "haversine" else width
        if not self.num_items:
            raise InputError("the catalogue has no items")
        self._centre = np.zeros(width)
        self.scale = scale
        if name != "cosine":
            sample = features[:: math.ceil(self.num_items / _SCALE_SAMPLE)].astype(np.float64)
            self._centre = np.median(sample, axis=0)
            spread = np.linalg.norm(sample - self._centre, 1 if name == "manhattan" else 2, axis=1)
            self.scale = scale or (float(np.median(spread[spread > 0])) if spread.any() else 1.0)
        self._items = self._as_items(features, norms)

    def similarity(self, records: Any) -> Floats:
        """Return the records × items matrix, as float32."""
        return self._compare(records, self._items).whole()

    def matrix(self, records: Any, hold: bool | None = None) -> Matrix:
        """Return the similarities in a form that any objective takes in place of an array.

        Parameters
        ----------
        records
            Records × features.
        hold
            Whether to compute the matrix now and keep it. Otherwise its blocks are computed as
            they are needed, with the same results; `records` is then kept, not copied, and may be
            memory-mapped. By default a matrix is held up to 512 MiB.
        """
        return self._compare(records, self._items).held(hold)

    def objective(
        self,
        records: Any,
        weights: ArrayLike | None = None,
        labelled: Any = None,
        *,
        hold: bool | None = None,
    ) -> FacilityLocation:
        """Return facility location over these records.

        Parameters
        ----------
        records, hold
            As in `matrix`.
        weights
            How much each record counts.
        labelled
            The features of what is already at hand. Only what a selection adds to that counts.
        """
        baseline = None
        if labelled is not None and np.shape(labelled := from_torch(labelled))[:1] != (0,):
            at_hand = self._as_items(*self._read(labelled, "labelled", self.num_features))
            known = self._compare(records, at_hand)
            baseline = known.highest(known.records, np.arange(known.num_items))
        return FacilityLocation(self.matrix(records, hold), weights, baseline)

    def _read(self, features: Any, name: str, width: int | None = None) -> tuple[Any, Floats]:
        """Return checked features, dense in C order or else CSR, and their lengths."""
        sparse = hasattr(features, "tocsr")
        array: Any = features if sparse else as_numbers(features, name)
        if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.shape[1]:
            raise InputError(
                f"{name} must be a matrix of numbers with a column for each feature, "
                f"not {array.dtype} of shape {array.shape}"
            )
        if width not in (None, array.shape[1]):
            raise InputError(f"{name}: {array.shape[1]} features, but the catalogue has {width}")
        if self._sparse:
            array = as_csr(array, name, np.float64)
            norms = np.sqrt(array.power(2).sum(axis=1))
        else:
            array = _made_dense(array, name) if sparse else array
            narrow = np.can_cast(array.dtype, np.float32)
            array = np.require(array, np.float32 if narrow else np.float64, ["C", "A"])
            norms = np.sqrt(np.einsum("ij,ij->i", array, array, dtype=np.float64))
        for row in np.flatnonzero(~np.isfinite(norms))[:1]:
            raise InputError(f"{name}: row {row} holds NaN, infinity or a number too large")
        if self.name == "cosine" and not norms.all():
            raise InputError(
                f"{name}: row {norms.argmin()} is all zeros, which has no cosine; "
                "drop it, or use the euclidean metric"
            )
        return _on_sphere(array, name) if self.name == "haversine" else array, norms

    def _factors(self, norms: Floats) -> Floats:
        """Return what to multiply each centred row by, so that the kernel needs no scale."""
        if self.scale is None:
            return 1 / norms
        if self.name == "haversine":
            return np.full(len(norms), 1 / sphere.DIAMETER)
        return np.full(len(norms), (0.5**0.5 if self.name == "euclidean" else 1) / self.scale)

    def _as_items(self, features: Any, norms: Floats) -> Any:
        """Return features in the form in which records are compared with them."""
        if self._sparse:
            return _unit_rows(features, norms).T.tocsr()
        return Panels(features, self._centre, self._factors(norms))

    def _compare(self, records: Any, items: Any) -> Computed:
        features, norms = self._read(records, "records", self.num_features)
        if self._sparse:
            return SparseCosines(_unit_rows(features, norms), items)
        factors = self._factors(norms)
        return DenseSimilarities(features, factors, items, METRICS[self.name], self._finish)

    def _finish(self, out: Array) -> None:
        """Turn what the kernel gives into similarities."""
        if self.scale is None:
            return
        if self.name == "haversine":
            km = sphere.arcs(np.negative(out, out=out))
            if self.radius:
                np.less_equal(km, self.radius, out=out)
                return
            np.multiply(np.square(km, out=out), -0.5 / self.scale**2, out=out)
        np.exp(out, out=out)


def _on_sphere(places: Array, name: str) -> Floats:
    if places.shape[1] != 2:
        raise InputError(f"{name}: haversine takes a latitude and a longitude for each row")
    for row in sphere.off_the_globe(places)[:1]:
        raise InputError(f"{name}: row {row} is no place: {sphere.OFF_THE_GLOBE}")
    return sphere.points(places)


def _unit_rows(features: Any, norms: Floats) -> Any:
    unit = features.astype(np.float32)
    unit.data[:] = features.data / norms.repeat(np.diff(features.indptr))
    return unit


def _made_dense(features: Any, name: str) -> Any:
    if math.prod(features.shape) > MAX_DENSE_FEATURES:
        raise InputError(
            f"{name}, made dense, would have {math.prod(features.shape):,} entries, above the "
            f"limit of {MAX_DENSE_FEATURES:,}; use cosine with a sparse catalogue"
        )
    return as_csr(features, name, features.dtype).toarray()
