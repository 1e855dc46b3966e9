"""A catalogue's source as ids and features."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from flwr_fsm.data.columns import Roles, assign_roles, unused_note
from flwr_fsm.data.embedded import Embedding, embed_items, text_column
from flwr_fsm.data.features import feature_matrix
from flwr_fsm.data.layout import Layout, matches
from flwr_fsm.data.metrics import place_columns
from flwr_fsm.data.readers import Source, read_table
from flwr_fsm.data.readers.table import Column, Id, Table, listing
from flwr_fsm.errors import InputError

WITHOUT_FEATURES = ("precomputed", "distance")
"""The metrics under which sites hold a number for each item."""


@dataclass(frozen=True)
class ReadItems:
    """See `Catalogue`."""

    table: Table
    ids: tuple[Id, ...]
    id_column: str | None
    features: Any
    columns: tuple[str, ...] | None
    embedding: Embedding | None
    notes: list[str]


def read_items(
    source: Source, layout: Layout, model: str | None, metric: str | None, *, measured: bool
) -> ReadItems:
    """Read what `metric` needs. A bare list of whole numbers is ids, unless it is `measured`."""
    embeds, bare = bool(model or layout.text_column), metric in WITHOUT_FEATURES
    if bare and (embeds or layout.feature_columns):
        raise InputError(f"under {metric} there are no features, so no model or column gives them")
    table = read_table(source, "catalogue", layout, documents=embeds, vectors=not (bare or embeds))
    text = text_column(table, layout) if embeds and not table.images else None
    if text:
        layout = layout.ignoring(text.name)
    elif table.images and layout.text_column:
        raise InputError(f"{table.source}: these are images, which have no --text-column")
    if metric == "haversine" and not layout.feature_columns:
        layout = _only_places(table, layout)
    roles = _roles(table, layout, with_features=not (bare or text), measured=measured)
    key = None if roles.id is text and not layout.id_column else roles.id
    ids = _ids(table, key)

    features: Any = np.empty((len(ids), 0))
    embedding = columns = None
    described = "no features"
    if text or (table.images and not bare):
        features, embedding = embed_items(table, text, model)
        described = (
            f"{f'column {text.name!r}' if text else 'images'} embedded with {embedding.model}"
        )
    elif roles.features or (table.matrix is not None and not bare):
        sparse = metric == "cosine" or not measured
        features = feature_matrix(table, roles.features, allow_sparse=sparse)
        features = features if features.dtype.kind == "f" else features.astype(float)
        if not features.shape[1]:
            raise InputError(f"{table.source}: no column is left to use as a feature")
        described = f"{features.shape[1]:,} features"
        if table.matrix_name:
            described += f" (in {table.matrix_name!r})"
        elif table.named and table.matrix is None:
            columns = _names(table, roles.features)
            described += f" ({listing(columns, 12)})"
    elif metric and not bare:
        raise InputError(
            f"{table.source}: it has no columns of numbers to use as features. "
            "If the sites hold distances to the items, pass --metric distance"
        )
    if metric == "haversine" and features.shape[1] != 2:
        raise InputError(
            f"{table.source}: haversine and a radius need a latitude and a longitude, but it has "
            f"{described}"
        )
    named_by = "row numbers from 0"
    if key is not None:
        named_by = f"column {key.name!r}" if key.name else "the index"
    notes = [f"{table.source}: {len(ids):,} items; ids: {named_by}; {described}"]
    notes += unused_note(table, [key, *roles.features], layout) if roles.features else []
    id_column = key.name if key and table.named else None
    return ReadItems(table, ids, id_column, features, columns, embedding, notes)


def _only_places(table: Table, layout: Layout) -> Layout:
    names = [each.name for each in table.columns if not matches(each.name, layout.ignore_columns)]
    places = sorted(place_columns(names) or ())
    return replace(layout, feature_columns=[names[at] for at in places])


def _roles(table: Table, layout: Layout, *, with_features: bool, measured: bool) -> Roles:
    if len(table.columns) == 1 and not (table.named or measured or layout.feature_columns):
        labels = table.columns[0].labels()
        if all(isinstance(each, int) for each in labels) and len(set(labels)) == len(labels):
            return Roles(table.columns[0], [])
    roles = assign_roles(table, layout, with_features=with_features)
    if layout.id_column and roles.id is None:
        table.column(layout.id_column)
    used = [table.matrix_name, *(each.name for each in roles.features)]
    for name in layout.feature_columns:
        if not any(matches(each, [name]) for each in used if each):
            table.column(name)
    return roles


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
            raise InputError(
                f"{table.where(row)}: duplicate id {each!r} in column {column.name!r}, first seen "
                f"in {table.row_name(first[each])}. If these are not the ids, pass --id-column or "
                "--ignore-columns"
            )
    return tuple(ids)
