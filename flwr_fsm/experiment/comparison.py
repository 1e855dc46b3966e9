"""A few runs on one problem, side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from flwr_fsm.data.datasets import Dataset
from flwr_fsm.experiment.runs.cell import Cell
from flwr_fsm.experiment.runs.measure import Measured, run_cell
from flwr_fsm.experiment.runs.problem import build_problem, load_dataset, settle


@dataclass(frozen=True)
class Comparison:
    """Runs that differ only in their strategy and attack."""

    dataset: Dataset
    runs: dict[Cell, Measured]
    reference: Measured
    """FedCG with no attack."""
    held: Sequence[int]
    """The dataset's rows that the honest clients hold."""

    def records(self) -> list[dict[str, Any]]:
        """Return each run's settings, selection and measures, as JSON values."""
        records = []
        for cell, run in self.runs.items():
            measures = run.measures(self.reference).items()
            records.append(
                {"selection": run.selection, "dataset_rows": run.rows}
                | {name: None if math.isnan(value) else value for name, value in measures}
                | {**cell.settings(), "attackers": cell.attackers}
                | {"epsilon": cell.epsilon if cell.epsilon < math.inf else None}
            )
        return records

    def save_picture(self, path: Path) -> None:
        """Draw the images that each run chose, under a sample of the clients' own."""
        from flwr_fsm.experiment.report.chosen_images import draw_selections, save_figure

        assert self.dataset.images is not None
        labels, size = self.dataset.labels, len(self.reference.rows)

        def by_class(rows: Sequence[int]) -> list[int]:
            return sorted(rows, key=lambda row: labels[row])

        spaced = np.linspace(0, len(self.held) - 1, size).astype(int)
        selections = {"what the sites hold": np.take(by_class(self.held), spaced).tolist()}
        for cell, run in self.runs.items():
            attack = f"{cell.attackers} of {cell.clients} lie" if cell.attackers else "nobody lies"
            quality = run.measures(self.reference)["quality"]
            name = f"{cell.strategy.label}, {attack if run.curve else 'asks no site'}"
            selections[f"{name}\nquality {quality:z.2f}"] = by_class(run.rows)
        title = f"The images that each run chose from {cell.dataset.label}"
        save_figure(draw_selections(self.dataset.images, selections, (), title), path)


def compare(cells: Sequence[Cell], data_dir: Path | None, engine: str = "local") -> Comparison:
    """Run `cells`, which must share one problem, and show their progress."""
    choice, dataset = load_dataset(cells[0].dataset, data_dir)
    cells = list(dict.fromkeys(settle(cell, choice, dataset).canonical() for cell in cells))
    reference, runs = cells[0].paper_reference(), {}
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True)) as progress:

        def show(task: TaskID, done: int, most: int) -> None:
            progress.update(task, completed=done, total=max(most, done + 1))

        task = progress.add_task(f"Dealing out {choice.label}", total=None)
        problem = build_problem(dataset, cells if reference in cells else [*cells, reference])
        progress.update(task, completed=1, total=1)
        for cell in dict.fromkeys([*cells, reference]):
            label = f"{cell.strategy.label}, {cell.attack.label if cell.attackers else 'no attack'}"
            asked = cell in cells
            task = progress.add_task(label if asked else f"{label} (for paper quality)")
            runs[cell] = run_cell(cell, problem, engine if asked else "local", partial(show, task))
            progress.update(task, completed=1, total=1)
    held = np.concatenate(problem.records[: min(cell.honest for cell in cells)]).tolist()
    return Comparison(dataset, {cell: runs[cell] for cell in cells}, runs[reference], held)
