"""Reads a sweep file, and refuses its mistakes before any work starts."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from flwr_fsm.checks import as_count
from flwr_fsm.data.datasets import USUAL
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.choices import Choice
from flwr_fsm.experiment.runs.cell import BUILT_IN, Cell, pick
from flwr_fsm.experiment.runs.grid import FACTORS, MAX_PANELS, Grid, Plot, Sweep
from flwr_fsm.experiment.settings import (
    checked,
    checked_table,
    listed,
    named,
    naming,
    read_file,
    sections,
)

MAX_CELLS = 200_000
DEFAULTS = {"dataset": "digits", "strategy": "proportional", "seeds": 5}
SHARED_KEYS = (*FACTORS, "partitioner", "seeds", "figures")
FILE_KEYS = (*SHARED_KEYS, "title", "text", "version", "paper_quality", "grid")


def read_sweep(path: Path) -> Sweep:
    """Return the sweep that the TOML file `path` describes."""
    with naming(str(path)):
        source, file = read_file(path)
        if not checked_table(file, FILE_KEYS):
            raise InputError('it has no settings. Start with one, such as dataset = "digits"')
        paper_quality = checked("paper_quality", bool, file.get("paper_quality", True))
        built = dict(
            sections(
                DEFAULTS | file,
                "grid",
                lambda name, table: (name, _grid(name, table, path.parent)),
                inherited=SHARED_KEYS,
                own=("title", "text"),
                lone={"results": {"text": file.get("text", "")}},
            )
        )
        _affordable(sum(math.prod(map(len, axes.values())) for _, axes in built.values()))
        grids = []
        for name, (grid, axes) in built.items():
            with naming(f"grid {name!r}" if "grid" in file else ""):
                cells = tuple(dict.fromkeys(Cell(**point) for point in _product(axes)))
            grids.append(replace(grid, cells=cells))
        sweep = Sweep(str(file.get("title", path.stem)), tuple(grids), paper_quality, source)
        for grid in grids:
            _check_figures(grid, paper_quality)
        return sweep


def _grid(name: str, table: dict[str, Any], folder: Path) -> tuple[Grid, dict[str, Any]]:
    """Return a grid with no cells yet, and the values of each of its settings."""
    if not re.fullmatch(r"\w[\w-]{0,79}", name):
        raise InputError("a grid's name becomes a file name: use letters, digits, - and _")
    axes: dict[str, Any] = {key: listed(key, table[key]) for key in FACTORS if key in table}
    for kind in BUILT_IN.keys() & axes.keys():
        axes[kind] = [each for entry in axes[kind] for each in _choices(kind, entry, folder)]
    if "partitioner" in table:
        axes["alpha"] = _partitions(table["partitioner"], axes.get("alpha", [Cell.alpha]), folder)
    seeds = table["seeds"]
    is_list = isinstance(seeds, list)
    axes["seed"] = (
        listed("seeds", seeds) if is_list else range(_affordable(as_count(seeds, "seeds")))
    )
    figures = None
    if "figures" in table:
        keys = [field.name for field in fields(Plot)]
        entries = table["figures"] if isinstance(table["figures"], list) else [table["figures"]]
        figures = tuple(Plot(**checked_table(entry, keys)) for entry in entries)
    return Grid(name, (), str(table.get("title", "")), str(table.get("text", "")), figures), axes


def _choices(kind: str, entry: object, folder: Path) -> Iterator[Choice]:
    """Expand a name, or a table of a name and options, in which each list is one more axis."""
    name, options = named(kind, entry)
    for point in _product({key: listed(key, value) for key, value in options.items()}):
        for each in (USUAL if kind == "dataset" else BUILT_IN[kind]) if name == "all" else [name]:
            yield pick(kind, each, point, folder)


def _partitions(entries: object, alphas: list[Any], folder: Path) -> list[Any]:
    """Return the partitioners, with the values of α in place of the built-in one."""
    return [
        each
        for entry in listed("partitioner", entries)
        for each in (alphas if entry == "dirichlet" else _choices("partitioner", entry, folder))
    ]


def _affordable(count: int) -> int:
    if count > MAX_CELLS:
        raise InputError(f"{count:,} combinations is over the limit of {MAX_CELLS:,} in a file")
    return count


def _product(axes: Mapping[str, Collection[Any]]) -> Iterator[dict[str, Any]]:
    _affordable(math.prod(map(len, axes.values())))
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


def _check_figures(grid: Grid, paper_quality: bool) -> None:
    for plot in grid.figures or ():
        if (plot.y == "paper_quality" or plot.kind == "images") and not paper_quality:
            raise InputError(f"grid {grid.name!r}: its figures need paper_quality = true")
        if (panels := plot.num_panels(grid)) > MAX_PANELS:
            raise InputError(
                f"grid {grid.name!r}: a figure would have {panels} panels, one for each "
                f"{' and '.join(plot.panel_settings(grid))}. The limit is {MAX_PANELS}"
            )
