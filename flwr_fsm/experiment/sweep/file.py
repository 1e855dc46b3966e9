"""Reads a sweep file, and refuses its mistakes before any work starts."""

import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from flwr_fsm.checks import as_count
from flwr_fsm.errors import InputError, check_word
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
SHARED_KEYS = (*FACTORS, "seeds", "figures")
FILE_KEYS = (*SHARED_KEYS, "title", "text", "version", "paper_quality", "grid")


def read_sweep(path: Path, only: Collection[str] = ()) -> Sweep:
    """Return the sweep that the TOML file `path` describes, or `only` some of its grids."""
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
        for name in only:
            check_word("grid", name, built)
        grids = [grid for name, grid in built.items() if name in only or not only]
        sweep = Sweep(str(file.get("title", path.stem)), tuple(grids), paper_quality, source)
        for grid in grids:
            _check_figures(grid, paper_quality)
        return sweep


def _grid(name: str, table: dict[str, Any], folder: Path) -> Grid:
    if not re.fullmatch(r"\w[\w-]{0,79}", name):
        raise InputError("a grid's name becomes a file name: use letters, digits, - and _")
    axes: dict[str, Any] = {key: listed(key, table[key]) for key in FACTORS if key in table}
    for kind in BUILT_IN.keys() & axes.keys():
        axes[kind] = [each for entry in axes[kind] for each in _choices(kind, entry, folder)]
    seeds = table["seeds"]
    is_list = isinstance(seeds, list)
    axes["seed"] = listed("seeds", seeds) if is_list else range(as_count(seeds, "seeds"))
    cells = tuple(dict.fromkeys(Cell(**point) for point in _product(axes)))
    figures = None
    if "figures" in table:
        keys = [field.name for field in fields(Plot)]
        entries = table["figures"] if isinstance(table["figures"], list) else [table["figures"]]
        figures = tuple(Plot(**checked_table(entry, keys)) for entry in entries)
    return Grid(name, cells, str(table.get("title", "")), str(table.get("text", "")), figures)


def _choices(kind: str, entry: object, folder: Path) -> Iterator[Choice]:
    """Expand a name, or a table of a name and options, in which each list is one more axis."""
    name, options = named(kind, entry)
    for point in _product({key: listed(key, value) for key, value in options.items()}):
        for each in BUILT_IN[kind] if name == "all" else [name]:
            yield pick(kind, each, point, folder)


def _product(axes: Mapping[str, Collection[Any]]) -> Iterator[dict[str, Any]]:
    if (size := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise InputError(f"{size:,} combinations is over the limit of {MAX_CELLS:,}")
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
