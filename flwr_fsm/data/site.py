"""A site's file, lined up with the catalogue."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from flwr_fsm.arrays import Items
from flwr_fsm.data import column_names
from flwr_fsm.data.catalogue import Catalogue
from flwr_fsm.data.column_names import fold
from flwr_fsm.data.columns import assign_roles, unused_note
from flwr_fsm.data.degenerate import check_records
from flwr_fsm.data.embedded import embed_records, text_column
from flwr_fsm.data.features import check_places, check_rows, feature_matrix, gather
from flwr_fsm.data.layout import Layout, matches
from flwr_fsm.data.lenient import LenientTable, roles_by_form, usable_part
from flwr_fsm.data.metrics import place_columns
from flwr_fsm.data.pairs import is_long, read_pairs
from flwr_fsm.data.readers import Source, read_table
from flwr_fsm.data.readers.table import Column, Matrix, Table, group_key, listing
from flwr_fsm.data.records import Records
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import Objective

_TEXT_ADVICE = "To compare texts, pass --model or --text-column"


def load_site(
    source: Source,
    catalogue: Catalogue,
    *,
    objective: str = "facility-location",
    layout: Layout | None = None,
    weight_column: str | None = None,
    model: str | None = None,
) -> Objective:
    """Return a site's objective over `catalogue`. See `load_records` for the parameters."""
    records = load_records(
        source, catalogue, layout=layout, weight_column=weight_column, model=model
    )
    check_records(records)
    return records.objective(objective)


def load_records(
    source: Source,
    catalogue: Catalogue,
    *,
    layout: Layout | None = None,
    weight_column: str | None = None,
    model: str | None = None,
    name: str = "site",
    site_column: str | None = None,
    unit_column: str | None = None,
    private: bool = False,
) -> Records:
    """Read a site's file, folder of images, array or data frame.

    Columns are matched to the catalogue's by name where both have names, and else by position.

    Parameters
    ----------
    layout
        Which columns are what. A catalogue cannot ask for a column that this rules out.
    weight_column
        How much each record counts. By default `weights` or `sample_weight`, if there is one.
    model
        What embeds images or text. It must be the catalogue's: a catalogue that came from a
        server does not get to choose what a site downloads and runs.
    name
        What messages call a source that is not a path.
    site_column
        The column that will split the table into sites.
    unit_column
        Names each record's unit, such as its patient, for a noised census.
    private
        Whether to leave out a record that cannot be used, so that no error depends on its values.
    """
    layout = layout or Layout()
    precomputed = catalogue.precomputed
    expected = catalogue.positions if precomputed else catalogue.columns or ()
    documents = bool(catalogue.embedding and catalogue.embedding.of_text)
    if not catalogue.embedding and (model or layout.text_column):
        raise InputError("a model or a text column is given, but the catalogue holds numbers")
    if layout.pair_columns and not precomputed:
        raise InputError("a long table needs --metric precomputed or --metric distance")
    # Looking for a header of the server's choosing would test the first record for those words.
    hints = () if private and not precomputed else expected
    table = read_table(source, name, layout, hints, documents=documents, vectors=not documents)
    present = table.names if layout.ignore_columns else ()
    seen = frozenset(each for each in present if matches(each, layout.ignore_columns))
    if precomputed and is_long(table, catalogue, layout):
        if unit_column:
            raise InputError(f"{table.source}: a long table takes no unit column, only records")
        return replace(read_pairs(table, catalogue, layout, weight_column, site_column), seen=seen)

    table, units = LenientTable.of(table) if private else table, None
    if unit_column:
        units, layout = _units(table, unit_column), layout.ignoring(unit_column)
    found = [each.name for each in table.columns if column_names.is_weight(each.name)]
    found = [
        each for each in found if each not in expected and not matches(each, layout.ignore_columns)
    ]
    weight_column = weight_column or next(iter(found), None)
    weights = None
    notes = []
    if weight_column:
        weights = table.weights(weight_column)
        layout = layout.ignoring(weight_column)
        notes.append(f"{table.source}: records are weighted by {weight_column!r}")

    values: Matrix
    columns: list[Column] = []
    if table.images or (documents and table.matrix is None):
        text = None if table.images else text_column(table, layout)
        values = embed_records(table, text, model, catalogue.embedding)
    else:
        columns = _columns(table, catalogue, layout)
        values = (
            gather(table, columns)
            if precomputed
            else feature_matrix(table, columns, allow_sparse=catalogue.sparse)
        )
        rest = set(table.columns).difference(columns)
        notes += unused_note(table, [*columns, *filter(_is_no_feature, rest)], layout)
        notes += [
            f"{table.source}: to weigh the records by {each.name!r}, pass --weight-column"
            for each in table.columns
            if weights is None and each in rest and column_names.is_demand(each.name)
        ]
    _check_width(table, catalogue, values.shape[1])
    names = tuple(each.name for each in columns) if table.named and table.matrix is None else None
    records = Records(catalogue, table.source, values, weights, table, names or None, tuple(notes))
    records = replace(records, seen=seen, units=units, value_name=table.matrix_name)
    if private:
        return usable_part(records)
    check_rows(table, values, catalogue.metric)
    if catalogue.metric == "haversine":
        check_places(table, catalogue.scaled(values))
    return records


def _units(table: Table, name: str) -> Items:
    """Number the units, whatever their case and spacing. A record that names none gets −1."""
    keys = np.array([group_key(label) for label in table.labels(table.column(name))])
    return np.where(keys == "", -1, np.unique(keys, return_inverse=True)[1])


def _is_no_feature(column: Column) -> bool:
    name = column.name
    return not column.numeric or column_names.identifies(name) or column_names.is_site(name)


def _columns(table: Table, catalogue: Catalogue, layout: Layout) -> list[Column]:
    """Return the columns that line up with the catalogue's features, or with its items."""
    roles = roles_by_form if isinstance(table, LenientTable) else assign_roles
    if catalogue.precomputed:
        layout, names = replace(layout, feature_columns=()), tuple(catalogue.positions)
    else:
        names = catalogue.columns or ()
    if table.matrix is not None or not table.named:
        return roles(table, _by_position(layout, table, catalogue.width)).features
    if catalogue.metric == "haversine" and not (names and all(map(table.find, names))):
        names = _place_names(table, names) or names
    if not any(map(table.find, names)):
        numbered = [table.find(str(place)) for place in range(catalogue.width + 1)]
        if all(numbered[:-1]) and not numbered[-1]:  # The header that pandas writes for an array.
            return _named(table, list(map(str, range(catalogue.width))), layout, "feature")
        if not names or (catalogue.precomputed and catalogue.ids == tuple(range(catalogue.width))):
            return roles(table, layout).features
    return _named(table, names, layout, "item" if catalogue.precomputed else "feature")


def _place_names(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    """Return what the site calls the latitude and the longitude, in the catalogue's order."""
    own = [each.name for each in table.columns]
    places = place_columns(own)
    return tuple(own[places[at]] for at in place_columns(names) or (0, 1)) if places else ()


def _by_position(layout: Layout, table: Table, width: int) -> Layout:
    """Names that were meant for the catalogue's header say nothing about a file without one."""
    positional = [each for each in layout.feature_columns if fold(each).startswith(("col", "*"))]
    numeric = sum(each.numeric for each in table.columns)
    if (numeric if table.matrix is None else table.matrix.shape[1]) != width:
        return replace(layout, feature_columns=positional)
    # The catalogue has settled what the features are, and there is no column to spare.
    return replace(layout, id_column=None, feature_columns=["*"])


def _named(table: Table, names: Sequence[str], layout: Layout, what: str) -> list[Column]:
    for name in names:
        wanted = not layout.feature_columns or matches(name, layout.feature_columns)
        if not wanted or matches(name, layout.ignore_columns):
            raise InputError(f"{table.source}: the catalogue needs {name!r}, which is ruled out")
        # Ballots would tell whoever wrote the catalogue about the values in such a column.
        secret = what == "feature" and column_names.is_id(name)
        if secret and fold(name) not in map(fold, layout.feature_columns):
            raise InputError(
                f"{table.source}: the catalogue asks for {name!r}, which looks like an id. "
                "If it is a feature, name it in --feature-columns"
            )
    found = [table.find(name) for name in names]
    if missing := [name for name, column in zip(names, found, strict=True) if column is None]:
        advice = (
            "If only the catalogue should have it, pass --ignore-columns. For ratings or "
            "distances, pass --metric precomputed or --metric distance"
            if what == "feature"
            else "The catalogue has no features, so a site needs a column for each item's id, or "
            f"one row for each pair. {_TEXT_ADVICE}"
        )
        raise InputError(
            f"{table.source}: there is no column for the catalogue's {what} {listing(missing)}. "
            f"It has {listing([each.name for each in table.columns])}. {advice}"
        )
    return [column for column in found if column]


def _check_width(table: Table, catalogue: Catalogue, width: int) -> None:
    precomputed = catalogue.precomputed
    needed = catalogue.width
    if width == needed:
        return
    advice = ""
    if not precomputed and width == catalogue.num_items:
        advice = ". If these are similarities to the items, pass --metric precomputed"
    elif precomputed and width <= 1:
        advice = f". It has only ids. {_TEXT_ADVICE}; to measure its numbers, --metric euclidean"
    elif table.num_rows == needed:
        advice = ". Is it transposed? Each row must be one record"
    raise InputError(
        f"{table.where(0)}: the rows have {width:,} numbers, but the catalogue has {needed:,} "
        f"{'items' if precomputed else 'features'}{advice}"
    )
