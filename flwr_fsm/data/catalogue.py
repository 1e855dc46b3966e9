"""The public catalogue: its ids, its features, and the metric that every site must use."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.arrays import Floats
from flwr_fsm.data.embedded import Embedding
from flwr_fsm.data.feature_cache import digest
from flwr_fsm.data.features import check_places, check_rows
from flwr_fsm.data.items import WITHOUT_FEATURES, read_items
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.metrics import choose_metric, flatness, place_columns, spreads
from flwr_fsm.data.readers import Source
from flwr_fsm.data.readers.table import Id, Table, listing
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.objectives import METRICS, Metric

FORMAT = 1
METRIC_NAMES = (*METRICS, "standardized", *WITHOUT_FEATURES)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The items to choose from. Make one with `load_catalogue` or `from_arrays`."""

    ids: tuple[Id, ...]
    """The user's ids, or row numbers from 0 if there are none."""
    features: Any
    """Items × features, dense or CSR. Under precomputed and distance it has no columns."""
    metric: str
    columns: tuple[str, ...] | None = None
    """The features' names, by which a site's columns are matched."""
    embedding: Embedding | None = None
    scale: float | None = None
    """The distance over which similarity fades, if the user set it."""
    table: Table | None = field(default=None, repr=False)
    """The source, with its other columns: groups, costs, titles."""
    notes: tuple[str, ...] = ()
    """What was inferred while reading, in words."""
    radius: float | None = None
    """The distance within which an item serves a record, if the user set it."""
    id_column: str | None = None
    """What the ids are called, and so the items in a site's long table."""
    assumed: bool = False
    """Whether the metric is precomputed only for want of features: sites may hold distances."""

    @property
    def num_items(self) -> int:
        return len(self.ids)

    @property
    def precomputed(self) -> bool:
        """Whether sites hold similarities or distances to the items, not features."""
        return self.metric in WITHOUT_FEATURES

    @property
    def sparse(self) -> bool:
        return not isinstance(self.features, np.ndarray)

    @property
    def width(self) -> int:
        """How many numbers each record of a site must have."""
        return self.num_items if self.precomputed else self.features.shape[1]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the ids, their order, the features and the metric, whatever the file format."""
        features = self.features
        if self.embedding:
            content: list[object] = [self.embedding]
        elif self.sparse:
            content = [*(each.astype("<i8") for each in (features.indptr, features.indices))]
            content += [features.data.astype("<f4"), features.shape]
        else:
            content = [features.astype("<f4") + np.float32(0)]  # -0.0 is 0.0
        if self.radius or self.metric == "haversine":
            content += [self.radius and float(self.radius), self._place_order]
        if self.metric == "standardized":
            plain = np.where(np.ptp(features, axis=0) > 0, features.std(axis=0, dtype=float), 1)
            content += [] if np.allclose(self._spreads, plain, atol=0) else ["without outliers"]
        ids = json.dumps(list(map(str, self.ids)))
        return digest([FORMAT, ids, self.metric, self.scale and float(self.scale), *content])

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each item's index, by its id as text."""
        return {str(each): index for index, each in enumerate(self.ids)}

    def indices(self, ids: Iterable[Id], what: str = "ids") -> list[int]:
        """Return the indices of these ids, which must all be in the catalogue."""
        wanted = [str(each).strip() for each in ids]
        if unknown := [each for each in wanted if each not in self.positions]:
            raise InputError(
                f"{what}: the catalogue has no item {listing(unknown)}. "
                f"Its ids are {listing(self.ids, 3)}"
            )
        return [self.positions[each] for each in wanted]

    def scaled(self, features: Any) -> Any:
        """Return features in the units that `kernel` takes."""
        if self.metric == "haversine":
            return features[:, self._place_order]
        return features / self._spreads if self.metric == "standardized" else features

    @cached_property
    def kernel(self) -> Metric:
        """What turns `scaled` features into similarities."""
        return self._kernel(self.scale, self.radius)

    @property
    def locates(self) -> bool:
        """Whether a record's nearest item can stand in for it. Under a radius, many tie."""
        return not (self.precomputed or self.radius)

    @cached_property
    def similarity(self) -> Any:
        """Items × items, in a form that every objective takes. None unless it `locates`."""
        return self.kernel.matrix(self.scaled(self.features)) if self.locates else None

    @cached_property
    def widest_kernel(self) -> Metric:
        """The `kernel`, but reaching at least as far as it would by default."""
        usual = self._kernel(None, None) if self.scale or self.radius else self.kernel
        reach = self.scale or self.radius or 0
        return self._kernel(reach, None) if reach > (usual.scale or 0) else usual

    def _kernel(self, scale: float | None, radius: float | None) -> Metric:
        name = "euclidean" if self.metric == "standardized" else self.metric
        return Metric(self.scaled(self.features), name, scale, radius)

    @cached_property
    def _spreads(self) -> Floats:
        return spreads(self.features)

    @cached_property
    def _place_order(self) -> list[int]:
        return place_columns(self.columns or ()) or [0, 1]

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return the catalogue as two numeric arrays, for a server to send."""
        if self.sparse:
            raise InputError("a catalogue of sparse features is not sent: give each site its file")
        about = {
            "format": FORMAT,
            "ids": self.ids,
            "metric": self.metric,
            "scale": self.scale,
            "columns": self.columns,
            "embedding": self.embedding and vars(self.embedding),
            "radius": self.radius,
            "id_column": self.id_column,
            "assumed": self.assumed,
        }
        text = np.frombuffer(json.dumps(about).encode(), dtype=np.uint8)
        return {"about": text, "features": np.ascontiguousarray(self.features)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Catalogue":
        """Rebuild a catalogue from `to_arrays`, trusting nothing in it."""
        try:
            about, features = json.loads(arrays["about"].tobytes()), arrays["features"]
            ids, columns, metric = tuple(about["ids"]), about["columns"], about["metric"]
            scale, radius, id_column = about["scale"], about.get("radius"), about.get("id_column")
            _check_settings(metric, scale, radius)
            embedding = Embedding(**about["embedding"]) if about["embedding"] else None
            sound = (
                about["format"] == FORMAT
                and metric in METRIC_NAMES
                and isinstance(id_column, str | None)
                and features.dtype.kind == "f"
                and features.ndim == 2
                and (metric != "haversine" or features.shape[1] == 2)
                and 0 < len(features) == len(ids) == len(set(map(str, ids)))
                and all(isinstance(each, Id) for each in ids)
                and bool(np.isfinite(features).all())
                and (columns is None or len(set(map(str.strip, columns))) == features.shape[1])
                and (embedding is None or embedding.side in (None, *range(1, 1025)))
            )
        except (KeyError, TypeError, ValueError, RecursionError):
            sound = False
        if not sound:
            raise InputError(f"the catalogue that was sent is damaged, or not in format {FORMAT}")
        names, assumed = tuple(columns) if columns else None, bool(about.get("assumed"))
        return cls(
            ids, features, metric, names, embedding, scale, None, (), radius, id_column, assumed
        )


def load_catalogue(
    source: Source,
    *,
    metric: str | None = None,
    scale: float | None = None,
    radius: float | None = None,
    layout: Layout | None = None,
    model: str | None = None,
) -> Catalogue:
    """Read a catalogue from a file, a folder of images, an array or a data frame.

    Parameters
    ----------
    metric
        One of `METRIC_NAMES`. By default: precomputed if there are only ids; haversine for
        latitude and longitude; cosine for embeddings and pixels; standardized for columns in
        different units; else euclidean.
    scale
        The distance over which similarity fades. By default it comes from the items' spread.
    radius
        In place of a scale: an item serves the records within this distance, and no others. It is
        in km under haversine, and in the sites' own unit under distance.
    layout
        Which columns are what, where that cannot be inferred.
    model
        The timm model that embeds images, or the sentence-transformers model that embeds text.
    """
    if metric is not None:
        check_word("metric", metric, METRIC_NAMES)
    _check_settings(metric, scale, radius)
    scale, radius = scale and float(scale), radius and float(radius)
    wanted = metric or ("haversine" if radius else None)
    items = read_items(source, layout or Layout(), model, wanted, measured=bool(wanted or scale))
    table, features = items.table, items.features
    if not features.shape[1]:
        chosen = "precomputed"
    elif wanted or (items.embedding and not scale):
        chosen = wanted or "cosine"
    else:
        chosen = choose_metric(features, items.columns, table.matrix_name)
    if scale and not metric and features.shape[1]:
        if chosen == "haversine":
            raise InputError(
                f"{table.source}: say what the scale is in: --metric haversine for km, "
                "or --metric euclidean for degrees"
            )
        chosen = "euclidean"
    _check_settings(chosen := metric or chosen, scale, radius)
    check_rows(table, features, chosen)
    first, *rest = items.notes
    catalogue = Catalogue(
        items.ids,
        features,
        chosen,
        items.columns,
        items.embedding,
        scale,
        table,
        (f"{first}; metric: {chosen}", *rest),
        radius,
        items.id_column,
        assumed=chosen == "precomputed" and not metric,
    )
    if chosen == "haversine":
        check_places(table, catalogue.scaled(features))
    dense = not (catalogue.precomputed or catalogue.sparse)
    if dense and (cause := flatness(catalogue.scaled(features), chosen, scale, items.columns)):
        raise InputError(f"{table.source}: the similarities are too flat to choose by: {cause}")
    return catalogue


def _check_settings(metric: str | None, scale: float | None, radius: float | None) -> None:
    for name, value in (("scale", scale), ("radius", radius)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"the {name} must be a finite number above 0, not {value}")
    if scale and radius:
        raise InputError("give a scale or a radius, not both")
    if scale and metric in ("cosine", "precomputed"):
        raise InputError(f"a scale needs a distance as the --metric, not {metric}")
    if radius and metric not in (None, "haversine", "distance"):
        raise InputError(f"a radius needs --metric haversine or distance, not {metric}")
