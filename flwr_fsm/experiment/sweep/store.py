"""The finished runs of a sweep: one file each, so that a kill at any moment loses none."""

import csv
import json
from dataclasses import asdict
from pathlib import Path

from flwr_fsm.experiment.runs.cell import Cell
from flwr_fsm.experiment.runs.measure import Measured
from flwr_fsm.storage import atomic_write

FORMAT = 1


class RunStore:
    """A folder of runs, each named by its cell's key."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def load(self, cell: Cell) -> Measured | None:
        """Return the stored run, or None if there is none that this version can read."""
        try:
            stored = json.loads(self._path(cell).read_bytes())
            return Measured(**stored["run"]) if stored["version"] == FORMAT else None
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def save(self, cell: Cell, run: Measured) -> None:
        write_json(self._path(cell), {"cell": cell.settings(), "run": asdict(run)})

    def reported_grids(self) -> set[str]:
        """Return the names of the grids in the summary beside this folder."""
        try:
            with (self.folder.parent / "summary.csv").open(encoding="utf-8") as file:
                return {row["grid"] for row in csv.DictReader(file)}
        except (FileNotFoundError, KeyError):
            return set()

    def _path(self, cell: Cell) -> Path:
        return self.folder / f"{cell.key}.json"


def write_json(path: Path, contents: dict[str, object]) -> None:
    with atomic_write(path, shared=True) as file:
        file.write(json.dumps({"version": FORMAT, **contents}, indent=1).encode())
