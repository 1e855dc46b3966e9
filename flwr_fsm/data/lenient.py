"""Reading for a site with a privacy budget, at which no record's value may cause an error.

A server that picks the catalogue picks the columns, the metric and the scale. If a missing value,
a row of zeros or a latitude of 91 made the site fail, each failure would answer a question about
one record, without noise. So such a record is left out, and columns go by name and type alone.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Mask
from flwr_fsm.data import column_names
from flwr_fsm.data.columns import Roles, assign_roles
from flwr_fsm.data.layout import Layout, matches
from flwr_fsm.data.readers.table import Column, Id, Table
from flwr_fsm.data.records import Records
from flwr_fsm.objectives import sphere
from flwr_fsm.objectives.matrix import MAX_ENTRY


class LenientTable(Table):
    """A table that hands over a bad cell where another would raise."""

    @classmethod
    def of(cls, table: Table) -> "LenientTable":
        return cls(**{name: getattr(table, name) for name in table.__dataclass_fields__})

    def numbers(self, column: Column) -> Floats:
        return column.numbers()

    def labels(self, column: Column) -> list[Id]:
        return column.labels()

    def weights(self, name: str) -> Floats:
        return self.column(name).numbers()


def roles_by_form(table: Table, layout: Layout) -> Roles:
    """Do as `assign_roles`, without judging a column by its values."""
    wanted = layout.feature_columns
    if table.matrix is not None:
        return assign_roles(table, replace(layout, feature_columns=wanted or ["*"]))
    ruled_out = [*layout.ignore_columns, *filter(None, [layout.id_column])]
    exact = set(map(column_names.fold, wanted))

    def is_feature(name: str) -> bool:
        other = column_names.identifies(name) or column_names.is_label(name)
        plausible = not other and matches(name, wanted or ["*"])
        return (plausible or column_names.fold(name) in exact) and not matches(name, ruled_out)

    return Roles(None, [each for each in table.columns if each.numeric and is_feature(each.name)])


def usable_part(records: Records) -> Records:
    """Return the records that the catalogue's metric can use, with a note on the rest."""
    with np.errstate(all="ignore"):
        usable = _usable(records)
    notes = records.notes
    if unusable := np.flatnonzero(~usable).tolist():
        assert records.table
        notes += (
            f"{records.table.where(unusable[0])}: a value is missing or unusable, so the record is "
            f"left out ({len(unusable):,} of {len(usable):,} are)",
        )
        records = records.take(np.flatnonzero(usable))
    return replace(records, notes=notes, unlimited=True)


def _usable(records: Records) -> Mask:
    catalogue = records.catalogue
    values: Any = catalogue.scaled(records.values)
    if isinstance(values, np.ndarray):
        squares = np.einsum("ij,ij->i", values, values, dtype=np.float64)
    else:
        squares = values.astype(np.float64).power(2).sum(axis=1)
    usable: Mask = squares < MAX_ENTRY**2
    if catalogue.precomputed:
        usable &= (values < 0).sum(axis=1) == 0
    elif catalogue.metric == "cosine":
        usable &= squares > MAX_ENTRY**-2
    elif catalogue.metric == "haversine":
        usable[sphere.off_the_globe(np.asarray(values))] = False
    if records.weights is not None:
        usable &= (records.weights >= 0) & (records.weights < MAX_ENTRY)
    if records.units is not None:
        usable &= records.units >= 0
    return usable
