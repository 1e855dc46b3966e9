"""Similarities from features, on one scale for all sites."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import distances
from flwr_fsm.objectives.facility import FacilityLocation
from flwr_fsm.objectives.kernels import Array
from flwr_fsm.objectives.lanes import LANES
from flwr_fsm.objectives.matrix import MAX_HELD_ENTRIES, Block, Matrix, Stored, as_numbers

METRICS = {
    "cosine": distances.COSINE,
    "euclidean": distances.EUCLIDEAN,
    "manhattan": distances.MANHATTAN,
}

MAX_ENTRIES = 2**32
"""The most entries (16 GiB) in a similarity matrix, or in sparse features once made dense."""

_SCALE_SAMPLE = 2048
"""At most this many items, evenly spaced, set the scale."""


class Metric:
    """Turns a site's features into similarities to the catalogue's items, from 0 to 1.

    ======================  ==============================
    ``"cosine"``            max(cos(a, b), 0)
    ``"euclidean"``         exp(−‖a − b‖₂² / (2 · scale²))
    ``"manhattan"``         exp(−‖a − b‖₁ / scale)
    ======================  ==============================

    Parameters
    ----------
    catalogue_features
        Items × features.
    name
        One of the three above.
    scale
        By default, the median distance of the items from their coordinate-wise median. It comes
        from the public catalogue alone, so all sites use the same. Cosine has no scale.
    """

    def __init__(
        self, catalogue_features: Any, name: str = "cosine", scale: float | None = None
    ) -> None:
        if name not in METRICS:
            raise InputError(f"unknown metric {name!r}; choose from {', '.join(METRICS)}")
        if scale is not None and (name == "cosine" or not 0 < scale < math.inf):
            raise InputError(f"scale must be above 0, and cosine takes none; not {scale!r}")
        self.name = name
        features, norms = self._read(catalogue_features, "catalogue")
        self.num_items, self.num_features = features.shape
        if not self.num_items:
            raise InputError("the catalogue has no items")
        self._centre = np.zeros(self.num_features)
        self.scale = scale
        if name != "cosine":
            sample = features[:: math.ceil(self.num_items / _SCALE_SAMPLE)].astype(np.float64)
            self._centre = np.median(sample, axis=0)
            spread = np.linalg.norm(sample - self._centre, 1 if name == "manhattan" else 2, axis=1)
            self.scale = scale or (float(np.median(spread[spread > 0])) if spread.any() else 1.0)
        self._panels = self._pack(features, norms)

    def similarity(self, records: Any) -> Floats:
        """Return the records × items matrix, as float32."""
        return _Computed(self, records, self._panels, self.num_items).whole()

    def objective(
        self, records: Any, weights: ArrayLike | None = None, labelled: Any = None
    ) -> FacilityLocation:
        """Return facility location over these records.

        A matrix above 512 MiB is never held: its blocks are computed as they are needed, with the
        same results. `records` is then kept, not copied, and may be memory-mapped.

        Parameters
        ----------
        records
            Records × features.
        weights
            How much each record counts.
        labelled
            The features of what is already at hand. Only what a selection adds to that counts.
        """
        matrix: Matrix = _Computed(self, records, self._panels, self.num_items)
        baseline = None
        if labelled is not None and np.shape(labelled)[:1] != (0,):
            features, norms = self._read(labelled, "labelled", self.num_features)
            known = _Computed(self, records, self._pack(features, norms), len(features))
            baseline = known.fold(np.arange(len(features)), np.maximum.reduce, known.records)
        if matrix.num_records * matrix.num_items <= MAX_HELD_ENTRIES:
            matrix = Stored(matrix.whole())
        return FacilityLocation(matrix, weights, baseline)

    def _read(self, features: Any, name: str, width: int | None = None) -> tuple[Array, Floats]:
        """Return checked features in C order, and their lengths."""
        if hasattr(features, "toarray"):
            _check_size(features.shape, f"{name}, made dense,", "reduce the features first")
            features = features.toarray()
        array = as_numbers(features, name)
        if array.ndim != 2 or array.dtype.kind not in "biuf" or not array.shape[1]:
            raise InputError(
                f"{name} must be a matrix of numbers with a column for each feature, "
                f"not {array.dtype} of shape {array.shape}"
            )
        if width not in (None, array.shape[1]):
            raise InputError(f"{name}: {array.shape[1]} features, but the catalogue has {width}")
        narrow = np.can_cast(array.dtype, np.float32)
        array = np.require(array, np.float32 if narrow else np.float64, "CA")
        norms = np.sqrt(np.einsum("ij,ij->i", array, array, dtype=np.float64))
        for row in np.flatnonzero(~np.isfinite(norms))[:1]:
            raise InputError(f"{name}: row {row} holds NaN, infinity or a number too large")
        if self.name == "cosine" and not norms.all():
            raise InputError(
                f"{name}: row {norms.argmin()} is all zeros, which has no cosine; "
                "drop it, or use the euclidean metric"
            )
        return array, norms

    def _factors(self, norms: Floats) -> Floats:
        """Return what to multiply each centred row by, so that the kernel needs no scale."""
        if self.scale is None:
            return 1 / norms
        return np.full(len(norms), (0.5**0.5 if self.name == "euclidean" else 1) / self.scale)

    def _pack(self, features: Array, norms: Floats) -> Array:
        """Return items as the kernel reads them: panels × features × LANES."""
        factors = self._factors(norms)[:, None]
        panels = np.zeros((math.ceil(len(features) / LANES), self.num_features, LANES), np.float32)
        for lane in range(LANES):
            scaled = (features[lane::LANES] - self._centre) * factors[lane::LANES]
            panels[: len(scaled), :, lane] = scaled.clip(-1e18, 1e18)
        return panels


class _Computed(Matrix):
    """Similarities that are computed from features whenever they are read."""

    def __init__(self, metric: Metric, records: Any, panels: Array, num_items: int) -> None:
        self._features, norms = metric._read(records, "records", metric.num_features)
        super().__init__(len(norms), num_items, num_items)
        self._factors, self._centre = metric._factors(norms), metric._centre
        self._panels, self._metric = panels, METRICS[metric.name]

    def whole(self) -> Array:
        shape = self.num_records, self.num_items
        _check_size(shape, "the similarity matrix", "Metric.objective works without holding it")
        out = np.empty(shape, dtype=np.float32)

        def fill(records: Items) -> None:
            self._compare(records, self._panels, out[records[0] : records[-1] + 1])

        list(self.map(fill, self.records, self.row_length))
        return out

    def block(self, records: Items) -> Block:
        out = np.empty((len(records), self.num_items), dtype=np.float32)
        return Block.dense(self._compare(records, self._panels, out))

    def columns(self, records: Items, items: Items) -> Array:
        padded = np.resize(items, (math.ceil(len(items) / LANES), LANES))
        panels = self._panels[padded // LANES, :, padded % LANES].transpose(0, 2, 1).copy()
        out = np.empty((len(records), len(items)), dtype=np.float32)
        return self._compare(records, panels, out).T

    def _compare(self, records: Items, panels: Array, out: Array) -> Array:
        features = self._features.view()
        features.setflags(write=False)  # one compiled version serves mapped files too
        scaled = np.zeros((distances.GROUP, features.shape[1]), dtype=np.float32)
        sums = np.empty((distances.GROUP, len(panels) * LANES), dtype=np.float32)
        distances.compare(
            features, records, self._centre, self._factors, panels, self._metric, scaled, sums, out
        )
        if self._metric != distances.COSINE:
            np.exp(out, out=out)
        return out


def _check_size(shape: tuple[int, ...], name: str, advice: str) -> None:
    if (entries := math.prod(shape)) > MAX_ENTRIES:
        raise InputError(
            f"{name} would be {' × '.join(f'{side:,}' for side in shape)} and take "
            f"{entries / 2**28:,.0f} GiB, above the limit of {MAX_ENTRIES // 2**28} GiB; {advice}"
        )
