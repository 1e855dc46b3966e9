"""A long table, with a row for each pair of a record and an item: ratings, or costs."""

from collections.abc import Callable, Sequence

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.data import column_names as names
from flwr_fsm.data.catalogue import Catalogue
from flwr_fsm.data.column_names import fold
from flwr_fsm.data.layout import Layout, matches
from flwr_fsm.data.readers.table import Column, Matrix, Table, TextColumn, listing
from flwr_fsm.data.records import Records
from flwr_fsm.errors import InputError

SAMPLE_ROWS = 200
Test = Callable[[Column], bool]


def is_long(table: Table, catalogue: Catalogue, layout: Layout) -> bool:
    """Tell a long table from one with a column for each item."""
    if layout.pair_columns:
        return True
    if table.matrix is not None or len(table.columns) < 3:
        return False
    if table.named and all(map(table.find, catalogue.positions)):
        return False
    if any(_names_value(each) for each in table.columns):
        return any(_lists_items(each, catalogue) or _names_items(each) for each in table.columns)
    numeric = sum(each.numeric for each in table.columns)
    # Whole numbers in a table as wide as the catalogue are ratings, not ids.
    wide = catalogue.num_items <= numeric <= catalogue.num_items + (not table.named)
    return any(
        _lists_items(each, catalogue) and not (each.numeric and (wide or numeric > 5))
        for each in table.columns
    ) or any(map(_names_items, table.columns))


def read_pairs(
    table: Table,
    catalogue: Catalogue,
    layout: Layout,
    weight_column: str | None,
    site_column: str | None,
) -> Records:
    """Return records × items. A pair that is not listed is of no use to its record."""
    if sum(bool(each.name) for each in table.columns) < 3:
        raise InputError(
            f"{table.source}: a long table needs columns of records, items and values. "
            "If every pair counts the same, add a column of 1s"
        )
    spoken_for = [*layout.pair_columns, *filter(None, (weight_column, site_column))]
    free = [each for each in table.columns if each.name]
    free = [e for e in free if not matches(e.name, [*layout.ignore_columns, *spoken_for])]

    def pick(role: str, given: str | None, *tests: Test) -> Column:
        if given:
            return table.column(given)
        for test in tests:
            if len(found := list(filter(test, free))) == 1:
                free.remove(found[0])
                return found[0]
        raise InputError(
            f"{table.source}: it reads as a long table, but which of "
            f"{listing([each.name for each in free], 12)} holds the {role}s? Pass --{role}-column"
        )

    key = fold(catalogue.id_column or "")
    item = pick(
        "item",
        layout.item_column,
        lambda each: fold(each.name) == key and key not in ("id", "ids"),
        lambda each: _lists_items(each, catalogue) and _names_items(each),
        lambda each: _lists_items(each, catalogue) and not each.numeric,
        _names_items,
        lambda each: _lists_items(each, catalogue) and not _names_value(each),
    )
    value = pick(
        "value",
        layout.value_column,
        _names_value,
        lambda each: _is_amount(each) and not names.is_demand(each.name),
        _is_amount,
    )
    record = pick(
        "record",
        layout.record_column,
        lambda each: names.is_record(each.name),
        lambda each: not (_is_amount(each) or names.is_site(each.name)),
        lambda each: not names.is_demand(each.name),
    )
    if not weight_column and any(names.is_demand(each.name) for each in free):
        weight_column = pick("weight", None, lambda each: names.is_demand(each.name)).name
    site = table.find(site_column) if site_column else None
    site = site or next((each for each in free if names.is_site(each.name)), None)

    labels, codes = _codes(table, record)
    rows = codes
    if site:  # Two sites may each have a record of the same name.
        sites = table.groups(site.name)
        rows = rows + (rows.max() + 1) * np.unique(sites, return_inverse=True)[1]
    _, firsts, rows = np.unique(rows, return_index=True, return_inverse=True)
    values = _matrix(table, catalogue, rows, item, table.amounts(value.name))
    weights = _weights(table, weight_column, rows, firsts) if weight_column else None

    roles = {"record": record.name, "item": item.name, "value": value.name, "weight": weight_column}
    read_as = "; ".join(f"{role}: {name!r}" for role, name in roles.items() if name)
    if left := [each.name for each in free if each is not site]:
        read_as += f"; not used: {listing(left)}"
    columns = [TextColumn("id", [labels[code] for code in codes[firsts].tolist()])]
    columns += [TextColumn(site.name, [str(sites[row]) for row in firsts])] if site else []
    return Records(
        catalogue,
        table.source,
        values,
        weights,
        Table(table.source, len(firsts), tuple(columns)),
        notes=(f"{table.source}: a long table; {read_as}",),
        value_name=value.name,
    )


def _names_value(column: Column) -> bool:
    return column.numeric and (names.is_cost(column.name) or names.is_rating(column.name))


def _names_items(column: Column) -> bool:
    return names.is_item(column.name)


def _lists_items(column: Column, catalogue: Catalogue) -> bool:
    return all(cell in catalogue.positions for cell in column.text(slice(SAMPLE_ROWS)))


def _is_amount(column: Column) -> bool:
    name = column.name
    labels = names.is_record(name) or names.identifies(name) or names.is_label(name)
    return column.numeric and not labels


def _codes(table: Table, column: Column) -> tuple[list[str], Items]:
    distinct, codes = column.codes()
    if "" in distinct:
        table.labels(column)  # Names the row.
    return distinct, codes


def _matrix(
    table: Table, catalogue: Catalogue, rows: Items, item: Column, values: Floats
) -> Matrix:
    from scipy.sparse import csr_array

    ids, codes = _codes(table, item)
    items = np.array([catalogue.positions.get(each, -1) for each in ids])[codes]
    for row in np.flatnonzero(items < 0)[:1]:
        catalogue.indices([ids[codes[row]]], f"{table.where(row)}, column {item.name!r}")
    pairs = rows * catalogue.num_items + items
    order = np.argsort(pairs, kind="stable")
    for at in np.flatnonzero(np.diff(pairs[order]) == 0)[:1]:
        raise _conflict(table, order[at : at + 2], "this pair of a record and an item is also")
    shape = int(rows.max()) + 1, catalogue.num_items
    starts = np.searchsorted(rows[order], np.arange(shape[0] + 1))
    return csr_array((values[order], items[order], starts), shape=shape)


def _weights(table: Table, name: str, rows: Items, firsts: Items) -> Floats:
    weights = table.weights(name)
    for row in np.flatnonzero(weights != weights[firsts][rows])[:1]:
        raise _conflict(table, [firsts[rows[row]], row], f"this record has another {name!r}")
    return weights[firsts]


def _conflict(table: Table, rows: Sequence[int] | Items, cause: str) -> InputError:
    return InputError(f"{table.where(rows[1])}: {cause} in {table.row_name(rows[0])}")
