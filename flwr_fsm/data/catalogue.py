"""The public catalogue: its ids, its features, and the metric that every site must use."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.arrays import Floats
from flwr_fsm.data.columns import assign_roles, matches, unused_note
from flwr_fsm.data.feature_cache import digest
from flwr_fsm.data.features import check_rows, feature_matrix
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers import Source, read_table
from flwr_fsm.data.readers.table import Column, Id, Table, listing
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.objectives import METRICS, Metric

FORMAT = 1
METRIC_NAMES = (*METRICS, "standardized", "precomputed")
EMBEDDING_WIDTH = 32
"""Features this many or more are taken for an embedding, and compared by cosine."""
UNIT_RATIO = 100
"""Columns whose spreads differ by this factor are taken to be in different units."""


@dataclass(frozen=True)
class Embedding:
    """How a catalogue of images became features."""

    model: str
    side: int | None
    files_digest: str


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The items to choose from. Make one with `load_catalogue` or `from_arrays`."""

    ids: tuple[Id, ...]
    """The user's ids, or row numbers from 0 if there are none."""
    features: Any
    """Items × features, dense or CSR. Under the precomputed metric it has no columns."""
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

    @property
    def num_items(self) -> int:
        return len(self.ids)

    @property
    def precomputed(self) -> bool:
        """Whether sites hold similarities to the items, not features."""
        return self.metric == "precomputed"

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
        if self.metric != "standardized":
            return features
        spread = self.features.std(axis=0, dtype=np.float64)
        return features / np.where(np.ptp(self.features, axis=0) > 0, spread, 1)

    @cached_property
    def kernel(self) -> Metric:
        """What turns `scaled` features into similarities."""
        name = "euclidean" if self.metric == "standardized" else self.metric
        return Metric(self.scaled(self.features), name, self.scale)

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
        }
        text = np.frombuffer(json.dumps(about).encode(), dtype=np.uint8)
        return {"about": text, "features": np.ascontiguousarray(self.features)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Catalogue":
        """Rebuild a catalogue from `to_arrays`, trusting nothing in it."""
        try:
            about, features = json.loads(arrays["about"].tobytes()), arrays["features"]
            ids, columns, metric = tuple(about["ids"]), about["columns"], about["metric"]
            scale = about["scale"]
            embedding = Embedding(**about["embedding"]) if about["embedding"] else None
            sound = (
                about["format"] == FORMAT
                and metric in METRIC_NAMES
                and (scale is None or 0 < scale < math.inf)
                and features.dtype.kind == "f"
                and features.ndim == 2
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
        return cls(ids, features, metric, tuple(columns) if columns else None, embedding, scale)


def load_catalogue(
    source: Source,
    *,
    metric: str | None = None,
    scale: float | None = None,
    layout: Layout | None = None,
    model: str | None = None,
) -> Catalogue:
    """Read a catalogue from a file, a folder of images, an array or a data frame.

    Parameters
    ----------
    metric
        One of `METRIC_NAMES`. By default: precomputed if there are only ids; cosine for 32
        features or more; else euclidean, or standardized if the columns' units differ widely.
    scale
        The distance over which similarity fades. By default it comes from the items' spread.
    layout
        Which columns are what, where that cannot be inferred.
    model
        The timm model that embeds images.
    """
    if metric is not None:
        check_word("metric", metric, METRIC_NAMES)
    if scale is not None and not 0 < scale < math.inf:
        raise InputError(f"the scale must be a finite number above 0, not {scale}")
    layout, scale = layout or Layout(), scale and float(scale)
    table = read_table(source, "catalogue", layout)
    roles = assign_roles(table, layout, with_features=metric != "precomputed")
    if layout.id_column and roles.id is None:
        table.column(layout.id_column)
    for name in layout.feature_columns if metric != "precomputed" else ():
        if not any(matches(each.name, [name]) for each in roles.features):
            table.column(name)
    ids = _ids(table, roles.id)
    features: Any
    embedding = columns = None
    if metric == "precomputed" or not (roles.features or table.images or table.matrix is not None):
        if metric not in (None, "precomputed"):
            raise InputError(f"{table.source}: it has no columns of numbers to use as features")
        metric, features = "precomputed", np.empty((len(ids), 0))
        described = "no features"
    elif table.images:
        features, embedding = _embedded(table, model)
        described = f"images embedded with {embedding.model}"
    else:
        may_be_cosine = metric in (None, "cosine") and not scale
        features = feature_matrix(table, roles.features, allow_sparse=may_be_cosine)
        features = features if features.dtype.kind == "f" else features.astype(float)
        described = f"{features.shape[1]:,} features"
        if table.named and table.matrix is None:
            columns = _names(table, roles.features)
            described += f" ({listing(columns, 12)})"
    if metric != "precomputed" and not features.shape[1]:
        raise InputError(f"{table.source}: no column is left to use as a feature")
    metric = metric or _default_metric(features, bool(scale))
    if scale and metric in ("cosine", "precomputed"):
        raise InputError(f"a scale needs a distance, such as euclidean, not {metric}")
    check_rows(table, features, metric)
    named_by = "row numbers from 0"
    if roles.id is not None:
        named_by = f"column {roles.id.name!r}" if roles.id.name else "the index"
    notes = [f"{table.source}: {len(ids):,} items; ids: {named_by}; {described}; metric: {metric}"]
    if metric != "precomputed":
        notes += unused_note(table, [roles.id, *roles.features], layout)
    return Catalogue(ids, features, metric, columns, embedding, scale, table, tuple(notes))


def _embedded(table: Table, model: str | None) -> tuple[Floats, Embedding]:
    from flwr_fsm.data import embedding
    from flwr_fsm.data.readers import image_files

    model = model or embedding.DEFAULT_MODEL
    side = image_files.embedding_side(table.images, model)
    features = image_files.embed_files(table.images, model, side)
    return features, Embedding(model, side, image_files.digest_files(table.images))


def _names(table: Table, columns: list[Column]) -> tuple[str, ...]:
    ((name, count),) = Counter(each.name for each in columns).most_common(1)
    if count > 1:
        raise InputError(f"{table.source}: {count} columns are called {name!r}")
    return tuple(each.name for each in columns)


def _ids(table: Table, column: Column | None) -> tuple[Id, ...]:
    if column is None:
        return tuple(range(table.num_rows))
    ids = table.labels(column)
    first: dict[Id, int] = {}
    for row, each in enumerate(ids):
        if first.setdefault(each, row) != row:
            earlier = table.where(first[each]).removeprefix(f"{table.source}, ")
            raise InputError(
                f"{table.where(row)}: duplicate id {each!r} in column {column.name!r}, first seen "
                f"in {earlier}. If these are not the ids, pass --id-column or --ignore-columns"
            )
    return tuple(ids)


def _default_metric(features: Floats, has_scale: bool) -> str:
    if has_scale:
        return "euclidean"
    if features.shape[1] >= EMBEDDING_WIDTH:
        return "cosine"
    with np.errstate(invalid="ignore"):
        spreads = features.std(axis=0, dtype=np.float64)[np.ptp(features, axis=0) > 0]
    mixed = spreads.size > 1 and spreads.max() > UNIT_RATIO * spreads.min()
    return "standardized" if mixed else "euclidean"
