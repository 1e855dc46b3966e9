"""The rows of a result: one for each selected item, and one for each site."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.data import column_names
from flwr_fsm.data.catalogue import Catalogue
from flwr_fsm.data.readers.table import Table
from flwr_fsm.data.records import Records
from flwr_fsm.objectives import Objective
from flwr_fsm.sheets import Row


def item_rows(
    items: Catalogue,
    table: Table,
    chosen: list[int],
    gains: list[float],
    stands_for: list[int] | None,
    shown: dict[str, str | None],
) -> list[Row]:
    """`shown` names the catalogue's column for each of group, cost, score and text."""
    columns: dict[str, Sequence[Any]] = {"id": items.ids}
    for column in table.columns:
        if column_names.is_name(column.name) and column.labels() != list(items.ids):
            columns.setdefault("name", column.text())
    for key, name in shown.items():
        if name and key == "group":
            columns[key] = table.groups(name)
        elif name:
            column = table.column(name)
            columns[key] = column.text() if key == "text" else column.numbers().tolist()
    rows = [
        {"order": order, **{key: cells[item] for key, cells in columns.items()}, "gain": gain}
        for order, (item, gain) in enumerate(zip(chosen, gains, strict=True), start=1)
    ]
    for row, count in zip(rows, stands_for or (), strict=False):
        row["stands_for"] = count
    return rows


def site_rows(
    sites: Mapping[str, Records | Objective],
    coverage: Floats,
    alone: Floats,
    say: Floats,
    at_hand: list[int],
) -> tuple[list[Row], float | None, int]:
    """Return the rows, the mean distance to the items `at_hand`, and the records left out of it.

    Those are the records that list no distance to any of these items.
    """
    rows: list[Row] = []
    sums, unreached = np.zeros(2), 0
    for (name, site), value, own, share in zip(
        sites.items(), coverage.tolist(), alone.tolist(), say, strict=True
    ):
        records = site if isinstance(site, Records) else None
        rows.append(
            {"site": name, "records": records and len(records), "coverage": value, "alone": own}
        )
        if records is None or (distances := records.distances(at_hand)) is None:
            continue
        reached = np.isfinite(distances)
        unreached += len(records) - int(reached.sum())
        weights = (np.ones(len(records)) if records.weights is None else records.weights)[reached]
        total, weight = float(weights @ distances[reached]), float(weights.sum())
        rows[-1]["mean_distance"] = total / weight if weight else None
        sums += share / records.total_weight * np.array([total, weight])
    if any("mean_distance" in row for row in rows):
        rows = [row | {"mean_distance": row.get("mean_distance")} for row in rows]
    return rows, float(sums[0] / sums[1]) if sums[1] else None, unreached
