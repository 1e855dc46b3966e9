"""Which column holds the ids, and which are features."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.data import column_names as names
from flwr_fsm.data.column_names import fold
from flwr_fsm.data.layout import Layout, matches
from flwr_fsm.data.readers.table import ArrayColumn, Column, Table, listing
from flwr_fsm.errors import InputError

SAMPLE_ROWS = 2000
MAX_CLASSES = 1000
FEW_CLASSES = 12

_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")


@dataclass(frozen=True)
class Roles:
    id: Column | None
    features: list[Column]


def assign_roles(table: Table, layout: Layout, *, with_features: bool = True) -> Roles:
    """Find the ids and the features among a table's columns.

    A column of whole numbers that could as well be an id or a label is refused, unless `layout`
    says what it is.
    """
    block = _block_columns(table)
    free = [each for each in table.columns if not matches(each.name, layout.ignore_columns)]
    exact = {fold(each) for each in layout.feature_columns}
    if layout.id_column:
        given = [
            each for each in (*table.columns, *block) if matches(each.name, [layout.id_column])
        ]
        key = given[0] if given else None
    else:
        key = _find_id([each for each in free if fold(each.name) not in exact])
    if not with_features:
        lone = block or table.columns
        if key is None and len(lone) == 1 and not _has_fractions(lone[0]):
            key = lone[0]
        return Roles(key, [])

    if table.matrix_name and matches(table.matrix_name, layout.feature_columns):
        return Roles(key, block)
    pool = free if table.matrix is None and not table.images else block
    pool = [each for each in pool if each is not key]
    pool = [each for each in pool if not matches(each.name, layout.ignore_columns)]
    has_x = table.find("x") is not None
    plausible = [
        each for each in pool if block or (each.numeric and not _named_otherwise(each, has_x))
    ]
    if layout.feature_columns:
        wanted = {each for each in plausible if matches(each.name, layout.feature_columns)}
        return Roles(key, [each for each in pool if each in wanted or fold(each.name) in exact])

    if names.is_embedding(table.matrix_name):
        return Roles(key, plausible)
    wholes = {each: values for each in plausible if (values := _whole_numbers(each)) is not None}
    if not block and len(plausible) > 1 and (first := plausible[0]) is table.columns[0]:
        alone = len(wholes) == 1
        if first in wholes and _counts_rows(first, wholes[first], 3 if alone else 6):
            key, plausible = key or first, plausible[1:]
            del wholes[first]
    for column in wholes:
        if guess := _suspicion(column, wholes, plausible, has_id=key is not None):
            raise InputError(
                f"{table.source}: column {column.name!r} holds whole numbers that look like "
                f"{guess}. Say what it is: --ignore-columns {column.name!r}, "
                f"--id-column {column.name!r}, or --feature-columns '*' if it is a feature"
            )
    return Roles(key, plausible)


def unused_note(table: Table, used: Sequence[Column | None], layout: Layout) -> list[str]:
    """Say which columns were left out without the user asking for it."""
    taken = set(used)
    left = [each.name for each in table.columns if each not in taken and each.name]
    left = [name for name in left if not matches(name, layout.ignore_columns)]
    if not left or table.images or layout.feature_columns:
        return []
    return [f"{table.source}: not used as features: {listing(left)}"]


def _block_columns(table: Table) -> list[Column]:
    if not isinstance(table.matrix, np.ndarray):
        return []
    return [ArrayColumn(f"col{place + 1}", values) for place, values in enumerate(table.matrix.T)]


def _find_id(columns: list[Column]) -> Column | None:
    """Prefer a column called id, then one named like it, then distinct text, then an index."""

    def distinct(column: Column) -> float:
        cells = column.text(slice(SAMPLE_ROWS))
        return len(set(cells) - {""}) / len(cells)

    for column in columns:
        if fold(column.name) in ("id", "ids", "item_id"):
            return column
    candidates = [
        each for each in columns if not (names.is_site(each.name) or _has_fractions(each))
    ]
    first = next((each for each in candidates if not names.is_index(each.name)), None)
    tests: tuple[Callable[[Column], bool], ...] = (
        lambda each: names.is_id(each.name),
        lambda each: names.is_name(each.name),
        lambda each: _is_code(each) and _could_be_id(each, each is first or distinct(each) == 1),
        lambda each: names.is_index(each.name),
    )
    for test in tests:
        # A few repeats are a fault to report. Many mean that the column is a label.
        if found := [each for each in candidates if test(each) and distinct(each) > 0.5]:
            return found[0]
    # A catalogue's items may be sites themselves, of depots or clinics.
    return next((e for e in columns if names.is_site(e.name) and distinct(e) == 1), None)


def _could_be_id(column: Column, in_place: bool) -> bool:
    is_date = re.match(r"\d+[-/.]\d+[-/.]\d+", column.text(slice(1))[0])
    return in_place and not is_date and not names.is_label(column.name)


def _is_code(column: Column) -> bool:
    """Text, or digits with leading zeros."""
    if not column.numeric:
        return True
    cells = column.text(slice(100 if column.text(slice(1))[0].isdigit() else 1))
    return all(map(str.isdigit, cells)) and any(cell[0] == "0" and cell[1:] for cell in cells)


def _named_otherwise(column: Column, has_x: bool) -> bool:
    name = column.name
    if names.is_id(name) or names.is_weight(name) or not name or name.startswith("Unnamed:"):
        return True
    if fold(name) in ("target", "label") or (fold(name) == "y" and not has_x):
        return True
    # Over fractions, a name such as "index" or "no" is more likely a measurement.
    if names.identifies(name) or names.is_label(name):
        return _whole_numbers(column) is not None
    return _is_code(column)


def _has_fractions(column: Column) -> bool:
    """Judge by the first rows only."""
    return column.numeric and any(map(_FRACTION.fullmatch, column.text(slice(3))))


def _whole_numbers(column: Column) -> Floats | None:
    """Return an even sample of the column if it holds only whole numbers."""
    if _has_fractions(column):
        return None
    values = column.numbers()
    values = values[:: max(1, len(values) // SAMPLE_ROWS)]
    return values if np.all(values == np.round(values)) else None


def _counts_rows(column: Column, values: Floats, shortest: int) -> bool:
    if names.is_coordinate(column.name) or len(values) < shortest:
        return False
    return bool(np.all(np.diff(column.numbers()) == 1))


def _suspicion(
    column: Column, wholes: dict[Column, Floats], features: list[Column], *, has_id: bool
) -> str | None:
    """Say what else a column of whole numbers looks like, if it stands out from the features."""
    values = wholes[column]
    at_edge = column in (features[0], features[-1])
    if len(features) < 2 or names.is_coordinate(column.name) or (len(wholes) > 3 and not at_edge):
        return None
    distinct = len(np.unique(values))
    if distinct == 1:
        return None
    like_ids = distinct == len(values) > 2
    like_labels = distinct < len(values) and np.ptp(values) < min(2 * distinct, MAX_CLASSES)
    guess = "ids" if like_ids else "labels"

    stems = Counter(names.family(each.name) for each in features)
    stem, size = stems.most_common(1)[0]
    numbered = stem is not None and size >= max(2, len(features) - 3)
    if numbered and names.family(column.name) != stem:
        return guess
    anonymous = numbered and stem in ("col", "")
    if numbered and not anonymous:
        return None
    if len(wholes) <= min(3, len(features) - len(wholes) + 1) and len(wholes) < len(features):
        # Nearly all the other features hold fractions.
        repeats = distinct <= len(values) // 2 and (at_edge or distinct <= FEW_CLASSES)
        few_classes = repeats or (like_labels and values.min() in (-1, 0, 1))
        return guess if few_classes or like_ids else None
    if len(values) < 8:
        return None
    if like_ids and column is features[0] and not has_id and np.all(np.diff(values) > 0):
        in_step = (np.all(np.diff(other) >= 0) for other in wholes.values())
        return None if len(wholes) == len(features) and all(in_step) else guess
    if anonymous and at_edge and like_labels and len(features) > 4 and values.min() in (0, 1):
        # Pixels or counts with a class at one end: it alone has its range, evenly filled.
        peaks = np.array([other.max() for other in wholes.values()])
        alone = np.sum(peaks == values.max()) <= 1 + len(features) // 20
        apart = not 0.67 * np.median(peaks) < values.max() < 1.5 * np.median(peaks)
        even = np.unique_counts(values).counts.max() < 0.8 * len(values)
        return guess if alone and apart and even and len(values) >= 5 * distinct else None
    return None
