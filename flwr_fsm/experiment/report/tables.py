"""A sweep's runs as tidy tables, and their means over the seeds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from flwr_fsm.experiment.choices import Choice
from flwr_fsm.experiment.runs.cell import AXES, Cell
from flwr_fsm.experiment.runs.grid import FACTORS, MEASURES, Grid
from flwr_fsm.experiment.runs.measure import Measured

CONFIDENCE = 0.95
COLUMNS = (
    *("key", *AXES, "attackers", *MEASURES, "utility", "random_utility", "greedy_utility"),
    *("bytes_down", "bytes_up", "valid", "invalid", "missing", "cpu_seconds", "selection", "error"),
    "release",
)


def run_table(
    cells: Iterable[Cell], runs: Mapping[Cell, Measured], errors: Mapping[Cell, str]
) -> pd.DataFrame:
    """Return one row for each cell, with its settings as given. A failed one has an `error`."""
    rows = []
    for cell in cells:
        row: dict[str, Any] = {"key": cell.key, **cell.settings(), "attackers": cell.attackers}
        if run := runs.get(cell.canonical()):
            row |= run.measures(runs.get(cell.paper_reference()))
            row["release"] = run.release
            row["selection"] = " ".join(map(str, run.selection))
        else:
            row["error"] = errors.get(cell.canonical(), "not run")
        rows.append(row)
    counts = ("rounds", "bytes_down", "bytes_up", "valid", "invalid", "missing")
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(dict.fromkeys(counts, "Int64"))


def curve_table(runs: Mapping[Cell, Measured]) -> pd.DataFrame:
    """Return one row for each round of each run. `key` joins it to the table of runs."""
    rows = []
    for cell, run in runs.items():
        key, paper_scale = cell.key, run.paper_scale(runs.get(cell.paper_reference()))
        rows += [
            (key, server_round, run.scale(utility), paper_scale(utility))
            for server_round, utility in enumerate(run.curve, start=1)
        ]
    return pd.DataFrame(rows, columns=["key", "round", "quality", "paper_quality"])


def means(
    table: pd.DataFrame, by: Sequence[str], measures: Sequence[str] = MEASURES
) -> pd.DataFrame:
    """Return each measure's mean over the seeds, and the half-width of its Student interval.

    A measure that is undefined for one of the seeds has no mean.
    """
    table = table.astype(dict.fromkeys(measures, float))
    groups = table.groupby(list(by), sort=False)
    result = groups.size().to_frame("seeds")
    width = stdtrit(result["seeds"] - 1, (1 + CONFIDENCE) / 2) / np.sqrt(result["seeds"])
    for measure in measures:
        complete = groups[measure].count() == result["seeds"]
        result[measure] = groups[measure].mean().where(complete)
        result[f"{measure}_ci"] = (groups[measure].std() * width).where(complete)
    return result.reset_index()


def grid_means(
    grid: Grid, runs: Mapping[Cell, Measured], errors: Mapping[Cell, str]
) -> pd.DataFrame:
    """Return the means of each distinct configuration in `grid`, over the seeds that finished."""
    table = run_table(dict.fromkeys(cell.canonical() for cell in grid.cells), runs, errors)
    return means(table[table["error"].isna()], FACTORS)


def worst_attacks(summary: pd.DataFrame) -> pd.DataFrame:
    """Keep, among rows of means that differ only in their attack, the one of lowest quality."""
    others = [factor for factor in FACTORS if factor != "attack"]
    return summary.sort_values("quality", kind="stable").drop_duplicates(others).sort_index()


def readable(summary: pd.DataFrame, grid: Grid) -> pd.DataFrame:
    """Return the means of `grid` as text, beside only the settings that tell their rows apart."""
    on_paper_scale = any(plot.y == "paper_quality" for plot in grid.plots())
    varying = {"strategy", *grid.varying()}
    if summary.duplicated(list(varying)).any():  # With no attack, only the tolerance is left.
        varying.add("tolerate")
    shown = summary[[name for name in FACTORS if name in varying]]
    for measure in MEASURES:
        pairs = zip(summary[measure], summary[f"{measure}_ci"], strict=True)
        if measure != "paper_quality" or on_paper_scale:
            digits = 0 if measure == "rounds" else 2
            shown = shown.assign(**{measure: [with_interval(*pair, digits) for pair in pairs]})
    if any(isinstance(cell.alpha, Choice) for cell in grid.cells):
        shown = shown.rename(columns={"alpha": "partition"})
    return shown.assign(seeds=summary["seeds"])


def with_interval(mean: float, half_width: float, digits: int = 2) -> str:
    """Write a mean as ``0.93 ± 0.02``."""
    if np.isnan(mean):
        return "–"
    spread = "" if np.isnan(half_width) else f" ± {half_width:.{digits}f}"
    return f"{mean:z.{digits}f}{spread}".replace("-", "−")
