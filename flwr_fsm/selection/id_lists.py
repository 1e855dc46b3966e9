"""Ids that the user lists, by hand or in a file."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TypeAlias

from flwr_fsm.data.catalogue import Catalogue
from flwr_fsm.data.column_names import is_index
from flwr_fsm.data.columns import assign_roles
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers import DELIMITED, has_suffix, read_table
from flwr_fsm.data.readers.header import is_heading
from flwr_fsm.data.readers.table import Id, Table, as_text
from flwr_fsm.errors import InputError
from flwr_fsm.selection.result import EARLIER, FILES, Selection

Ids: TypeAlias = Id | Path | Selection | Iterable[Id | Path | Selection] | None
"""Ids of items. A `Path` stands for the ids in that file, and a `Selection` for its items."""
Listed: TypeAlias = list[Id | Path | Selection]


def id_list(ids: Ids) -> Listed:
    ids = getattr(ids, "tolist", lambda: ids)()  # The entries of a tensor are tensors.
    if ids is None:
        return []
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]


def resolve(catalogue: Catalogue, ids: Listed, what: str, encoding: str | None) -> list[int]:
    """Return the distinct indices of these ids. Text that is no id is split at its commas.

    As `what` is "labelled", a batch stands for the batches before it too.
    """
    indices, accumulate = [], what == "labelled"
    least: dict[Path, int] = {}
    for each in ids:
        if isinstance(each, Selection):
            earlier = each.labelled if accumulate else []
            indices += catalogue.indices([*earlier, *each.selection], what)
        elif isinstance(each, Path):
            listed, missing = _read_ids(each.expanduser(), catalogue, encoding, accumulate)
            indices += catalogue.indices(listed, f"{what}, {each}")
            least[each] = len(set(listed)) + missing
        else:
            indices += catalogue.indices(_split(as_text(each), catalogue), what)
    indices = list(dict.fromkeys(indices))
    for path, count in least.items():
        if len(indices) < count:
            raise InputError(
                f"{path}: this batch came after others. Keep its {FILES[2]} beside it, which "
                "lists them, or give each of them with --labelled too"
            )
    return indices


def _split(text: str, catalogue: Catalogue) -> list[str]:
    return [text] if text in catalogue.positions else text.split(",")


def _read_ids(
    path: Path, catalogue: Catalogue, encoding: str | None, accumulate: bool
) -> tuple[list[str], int]:
    """Return a file's ids, and how many earlier ones it speaks of that cannot be found."""
    encoding = None if path.name == FILES[0] else encoding
    if path.is_file() and has_suffix(path, *DELIMITED):
        from flwr_fsm.data.readers.text_files import read_lines

        lines = read_lines(path, encoding).columns[0].text()
        first = lines[0] if lines and lines[0] not in catalogue.positions else ""
        if "," not in first and is_heading(first, lines[1:]):
            lines = lines[1:]
        listed = [part.strip() for line in lines for part in _split(line, catalogue)]
        if all(each in catalogue.positions for each in listed):
            return listed, 0
    known = [catalogue.id_column] if catalogue.id_column else []
    table = read_table(path, "ids", Layout(encoding=encoding), known, vectors=False)
    column = table.find(known[0]) if known and table.named else None
    column = column or assign_roles(table, Layout(), with_features=False).id
    if column is None:
        raise InputError(f"{path}: list one id a row, or call the column of ids 'id'")
    for other in table.columns if is_index(column.name) else ():
        if other is not column and all(each in catalogue.positions for each in other.text()):
            raise InputError(
                f"{path}: the ids could be its index or {other.name!r}. Call their column 'id'"
            )
    # An earlier selection.csv guards ids that a spreadsheet would take for formulas.
    listed = [c if c in catalogue.positions else c.removeprefix("'") for c in column.text()]
    if table.named and len(table.columns) == 1 and column.name in catalogue.positions:
        listed.append(column.name)
    earlier, missing = _earlier(path, table) if accumulate else ([], 0)
    return earlier + listed, missing


def _earlier(path: Path, table: Table) -> tuple[list[str], int]:
    if (column := table.find(EARLIER)) is None or not column.numeric:
        return [], 0
    count = int(table.numbers(column).max())
    try:
        earlier = list(map(str, json.loads(path.with_suffix(".json").read_bytes())["labelled"]))
    except (OSError, ValueError, KeyError, TypeError):
        return [], count
    return (earlier, 0) if len(earlier) == count else ([], count)
