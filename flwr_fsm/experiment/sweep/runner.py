"""Runs a sweep file: skips what is done, saves each run as it ends, and writes the report."""

import os
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from time import monotonic

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from flwr_fsm.checks import as_count
from flwr_fsm.data.datasets import Dataset
from flwr_fsm.errors import check_word
from flwr_fsm.experiment.choices import Choice
from flwr_fsm.experiment.report.page import Results, write_outputs
from flwr_fsm.experiment.runs.cell import NO_ATTACK, Cell
from flwr_fsm.experiment.runs.grid import Sweep
from flwr_fsm.experiment.runs.measure import RELEASE, Measured, make_clients, make_strategy
from flwr_fsm.experiment.runs.problem import load_dataset, settle
from flwr_fsm.experiment.settings import naming
from flwr_fsm.experiment.sweep.file import read_sweep
from flwr_fsm.experiment.sweep.store import RunStore
from flwr_fsm.experiment.sweep.workers import Outcomes, run_here, run_on_ray
from flwr_fsm.objectives import FacilityLocation, Metric

LOG_SECONDS = 20
"""How often progress is written to a log file, where no bar can be drawn."""


def sweep(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    data_dir: str | os.PathLike[str] | None = None,
    grids: Collection[str] = (),
    workers: int | None = None,
    address: str | None = None,
) -> Results:
    """Run every cell of a sweep file that `out` does not hold yet, and write the outputs there.

    Parameters
    ----------
    file
        A TOML file.
    out
        The folder for the runs, tables, figures and report.
    data_dir
        Where the datasets are, or are downloaded to. By default, the cache.
    grids
        The names of the grids to run. By default, all. The outputs keep the others' runs.
    workers
        How many cells run at once. By default one for each CPU; 1 needs no Ray.
    address
        An existing Ray cluster. By default one is started on this machine.
    """
    if workers is not None:
        as_count(workers, "workers")
    whole, folder = read_sweep(Path(file)), Path(data_dir) if data_dir else None
    with naming(str(file)):
        for name in grids:
            check_word("grid", name, [grid.name for grid in whole.grids])
        plan = whole.only(grids) if grids else whole
        _check_options(plan)
        plan, datasets = _load(plan, folder)
    store, cells = RunStore(Path(out) / "runs"), plan.cells()
    runs = {cell: run for cell in cells if (run := store.load(cell))}
    errors: dict[Cell, str] = {}
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    console.print(f"{len(cells)} runs, of which {len(runs)} are already done")
    if older := sum(run.release != RELEASE for run in runs.values()):
        console.print(f"Another release made {older} of those. To remake them, use a new --out")
    if pending := [cell for cell in cells if cell not in runs]:
        here = address is None and (workers == 1 or len(pending) == 1)
        outcomes = (
            run_here(pending, datasets) if here else run_on_ray(pending, datasets, workers, address)
        )
        with closing(outcomes):
            for cell, outcome in _with_progress(outcomes, len(pending), console):
                if isinstance(outcome, Measured):
                    store.save(cell, outcome)
                    runs[cell] = outcome
                else:
                    errors[cell] = outcome
                    settings = " ".join(f"{key}={value}" for key, value in cell.settings().items())
                    console.print(f"Failed: {settings}\n  {outcome}", soft_wrap=True)
    if grids:  # The report keeps what the folder holds of the other grids.
        others = whole.only(store.reported_grids() - set(grids))
        others, more = _load(others, folder)
        runs |= {cell: run for cell in others.cells() if (run := store.load(cell))}
        kept = {grid.name: grid for grid in plan.grids}
        for grid in others.grids:
            if done := tuple(cell for cell in grid.cells if cell.canonical() in runs):
                kept[grid.name] = replace(grid, cells=done)
        plan = replace(plan, grids=tuple(kept[g.name] for g in whole.grids if g.name in kept))
        cells, datasets = plan.cells(), more | datasets
    results = Results(plan, datasets, {cell: runs[cell] for cell in cells if cell in runs}, errors)
    with console.status("Writing the report"):
        write_outputs(results, Path(out))
    return results


def _check_options(plan: Sweep) -> None:
    """Build each strategy and attack on made-up data, so that a wrong option shows at once."""
    cells = plan.cells()
    trials = [replace(cell, attack=NO_ATTACK) for cell in {c.strategy: c for c in cells}.values()]
    trials += {cell.attack: cell for cell in cells if cell.attack.options}.values()
    for cell in trials:
        size, rng = cell.num_items, np.random.default_rng(0)
        small = replace(cell, rank=min(cell.rank or 1, size), clients=min(cell.clients, 100))
        similarity = Metric(points := rng.random((size, 2))).matrix(points, hold=False)
        objectives = [FacilityLocation(rng.random((20, size)))] * small.clients
        make_clients(small, objectives, make_strategy(small, similarity, [20] * small.clients))


def _load(plan: Sweep, data_dir: Path | None) -> tuple[Sweep, dict[Choice, Dataset]]:
    named = dict.fromkeys(cell.dataset for grid in plan.grids for cell in grid.cells)
    loaded = {choice: load_dataset(choice, data_dir) for choice in named}
    grids = []
    for grid in plan.grids:
        cells = dict.fromkeys(settle(cell, *loaded[cell.dataset]) for cell in grid.cells)
        grids.append(replace(grid, cells=tuple(cells)))
    return replace(plan, grids=tuple(grids)), dict(loaded.values())


def _with_progress(outcomes: Outcomes, total: int, console: Console) -> Outcomes:
    started = logged = monotonic()
    columns = BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        task = progress.add_task("starting", total=total)
        for done, outcome in enumerate(outcomes, start=1):
            yield outcome
            now = monotonic()
            text = f"{done}/{total} runs in {timedelta(seconds=round(now - started))}"
            if done == 1:
                warm = now  # The first run also waited for Ray to start, so it sets no pace.
            else:
                pace = (now - warm) / (done - 1)
                text += f", {timedelta(seconds=round(pace * (total - done)))} left"
            progress.update(task, completed=done, description=text)
            if not console.is_terminal and (now - logged > LOG_SECONDS or done == total):
                console.print(text)
                logged = now
