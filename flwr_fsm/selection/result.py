"""The result of `select`, as a table, CSV, JSON or a contact sheet."""

import json
import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING

from flwr_fsm.data.readers.table import Id
from flwr_fsm.errors import FsmError, InputError
from flwr_fsm.sheets import Row, csv_bytes, printable, text_lines
from flwr_fsm.storage import atomic_write

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
FILES = (
    "selection.csv",
    "selection-sites.csv",
    "selection.json",
    "selection.png",
    "selection-records.csv",
)
MAX_SITES_SHOWN = 30
EARLIER = "labelled_before"
"""In a later batch's selection.csv: how many items its selection.json lists as `labelled`."""
LONGEST_TEXT = 60

_NOT_IN_JSON = ("images", "inputs", "assignments")


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """What `select` chose. Print it for a table.

    Attributes
    ----------
    selection, indices
        The items in order of selection: the user's ids, and their rows in the catalogue.
    rounds
        Message exchanges used.
    items
        For each: its `order`, its `id`, and its `gain` over the items before it, per record.
        Under facility location it also `stands_for` so many records.
    sites
        For each: its name (`site`), its `records`, and its `coverage`: the objective's value per
        record, which for facility location is a record's mean similarity to its best item.
        `alone` is what it would have had from a selection for itself.
    coverage
        The same over all sites.
    settings, notes
        How it was run, and what was inferred from the input.
    labelled
        The ids that were at hand before, those of earlier batches included.
    mean_distance
        From a record to its nearest item, under the metrics distance and haversine (in km). Each of
        the `sites` then has one too.
    baselines
        The coverage of a `random` selection, and of a `catalogue_only` one where there is one.
    explanation
        From a census: the share of it that was `discounted`, and the `items` that lost most.
    assignments
        With `assign`, for each record: its `site`, its name or row (`record`), and the `id` of its
        nearest item with the `similarity` to that.
    """

    selection: list[Id]
    indices: list[int]
    rounds: int
    items: list[Row]
    sites: list[Row]
    coverage: float
    settings: Row
    notes: list[str]
    images: Sequence[Path] = ()
    inputs: Sequence[Path] = ()
    labelled: list[Id] = field(default_factory=list)
    mean_distance: float | None = None
    baselines: Row = field(default_factory=dict)
    explanation: Row = field(default_factory=dict)
    assignments: Sequence[Row] = ()

    @property
    def gains(self) -> list[float]:
        """The `gain` of each of the `items`."""
        return [item["gain"] for item in self.items]

    def to_frame(self) -> "pd.DataFrame":
        """Return `items` as a data frame."""
        import pandas as pd

        return pd.DataFrame(self.items)

    def to_json(self, indent: int | None = None) -> str:
        """Return what `--json` prints."""
        names = [each.name for each in fields(self) if each.name not in _NOT_IN_JSON]
        contents = {"version": FORMAT} | {name: getattr(self, name) for name in names}
        return json.dumps(contents, indent=indent)

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write the CSV and JSON files, and a contact sheet for images. Return their paths."""
        check_output(folder := Path(folder).expanduser(), self.inputs)
        earlier = {EARLIER: len(self.labelled)} if self.labelled else {}
        contents = [
            csv_bytes([item | earlier for item in self.items]),
            csv_bytes(self.sites),
            self.to_json(indent=1).encode(),
            self._contact_sheet() if self.images else None,
            csv_bytes(list(self.assignments)) if self.assignments else None,
        ]
        files = {folder / name: each for name, each in zip(FILES, contents, strict=True) if each}
        if (folder / "selection.json").exists():
            for path in {folder / name for name in FILES} - set(files):
                path.unlink(missing_ok=True)  # It would describe that earlier selection.
        for path, content in files.items():
            with atomic_write(path, shared=path.name != FILES[-1]) as file:  # That lists records.
                file.write(content)
        return list(files)

    def __repr__(self) -> str:
        sites, left_out = self.sites, []
        if len(sites) > MAX_SITES_SHOWN:
            sites = sorted(sites, key=lambda site: site["coverage"])[:MAX_SITES_SHOWN]
            left_out = [f"(the {MAX_SITES_SHOWN} least covered of {len(self.sites):,} sites)"]
        figures = f"Coverage {self.coverage:.4f}"
        if self.mean_distance is not None:
            unit = " km" if self.settings["metric"] == "haversine" else ""
            figures += f", mean distance {self.mean_distance:.4f}{unit},"
        summary = (
            f"{figures} from {len(self.items):,} item{'s' * (len(self.items) != 1)} "
            f"({self.settings['strategy']}, {self.rounds} round{'s' * (self.rounds != 1)})"
        )
        words = {"random": "at random", "catalogue_only": "from the catalogue alone"}
        if others := [f"{v:.4f} {words[k]}" for k, v in self.baselines.items() if v is not None]:
            summary += f"\nCoverage would be {', and '.join(others)}"
        if share := self.explanation.get("discounted"):
            most = ", ".join(printable(each["id"]) for each in self.explanation["items"][:5])
            summary += f"\n{share:.0%} of the census was discounted, most of all at {most}"
        return "\n".join([*_text(self.items), "", *_text(sites), *left_out, "", summary])

    def _contact_sheet(self) -> bytes:
        from flwr_fsm.selection.contact_sheet import contact_sheet

        captions = [
            (printable(item["id"]), f"#{item['order']}  gain {item['gain']:.4f}")
            for item in self.items
        ]
        return contact_sheet(self.images, captions)


class SaveError(FsmError, OSError):
    """The selection was made, and is `result`, but it could not be saved."""

    result: Selection


def check_output(folder: Path, inputs: Iterable[Path]) -> None:
    """Refuse a folder that cannot be written, or where results would replace or join an input."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: the output must be a folder")
    for source in (each for each in inputs if each.exists()):
        if source.is_dir() and folder.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{folder}: it is inside the input {source}. Choose another --out")
        for path in (folder / name for name in FILES):
            if path.exists() and path.samefile(source):
                raise InputError(f"{path}: it is an input, so it is kept. Choose another --out")
    for path in (folder / name for name in FILES):
        if path.is_dir():
            raise InputError(
                f"{path}: it is a folder, so it cannot be written. Choose another --out"
            )
    try:
        nearest = next(
            each for each in (folder, *folder.absolute().parents) if os.path.lexists(each)
        )
        with tempfile.TemporaryFile(dir=nearest):
            pass
    except OSError as error:
        raise InputError(f"{folder}: the output cannot be written ({error.strerror})") from error


def _text(rows: list[Row]) -> list[str]:
    def shortened(row: Row) -> Row:
        text = row.get("text") or ""
        return row if len(text) <= LONGEST_TEXT else row | {"text": f"{text[: LONGEST_TEXT - 1]}…"}

    figures = dict.fromkeys(["gain", "coverage", "alone", "mean_distance"], ".4f")
    return text_lines(list(map(shortened, rows)), figures)
