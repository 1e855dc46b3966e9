"""Reads a sweep file, and refuses its mistakes before any work starts."""

import itertools
import math
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from flwr_fsm.constraints.checks import as_count
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.experiment.cell import BUILT_IN, Cell, pick
from flwr_fsm.experiment.choices import Choice
from flwr_fsm.experiment.grid import FACTORS, MAX_PANELS, Grid, Plot, Sweep

FORMAT = 1
MAX_CELLS = 200_000
DEFAULTS = {"dataset": "digits", "strategy": "proportional", "seeds": 5}
SHARED_KEYS = (*FACTORS, "seeds", "figures")
GRID_KEYS = (*SHARED_KEYS, "title", "text")
FILE_KEYS = (*GRID_KEYS, "version", "paper_quality", "grid")


def read_sweep(path: Path, only: Collection[str] = ()) -> Sweep:
    """Return the sweep that the TOML file `path` describes, or `only` some of its grids."""
    with naming(str(path)):
        source = path.read_text(encoding="utf-8-sig")
        file = checked_table(tomllib.loads(source), FILE_KEYS)
        if not file:
            raise InputError('it has no settings. Start with one, such as dataset = "digits"')
        if file.get("version", FORMAT) != FORMAT:
            raise InputError(f"this flwr-fsm reads version {FORMAT}, not {file['version']!r}")
        paper_quality = file.get("paper_quality", True)
        if not isinstance(paper_quality, bool):
            raise InputError(f"paper_quality must be true or false, not {paper_quality!r}")
        tables = file.get("grid") or {"results": {"text": file.get("text", "")}}
        if not isinstance(tables, dict):
            raise InputError("give each grid a name of its own, as in [grid.my-study]")
        for name in only:
            check_word("grid", name, tables)
        shared = DEFAULTS | {key: file[key] for key in SHARED_KEYS if key in file}
        grids = []
        for name, table in tables.items():
            with naming(f"grid {name!r}" if "grid" in file else ""):
                settings = shared | checked_table(table, GRID_KEYS)
                if name in only or not only:
                    grids.append(_grid(name, settings, path.parent))
        sweep = Sweep(str(file.get("title", path.stem)), tuple(grids), paper_quality, source)
        for grid in grids:
            _check_figures(grid, paper_quality)
        return sweep


def _grid(name: str, table: dict[str, Any], folder: Path) -> Grid:
    if not re.fullmatch(r"\w[\w-]{0,79}", name):
        raise InputError("a grid's name becomes a file name: use letters, digits, - and _")
    axes: dict[str, Any] = {key: _listed(key, table[key]) for key in FACTORS if key in table}
    for kind in BUILT_IN.keys() & axes.keys():
        axes[kind] = [each for entry in axes[kind] for each in _choices(kind, entry, folder)]
    seeds = table["seeds"]
    is_list = isinstance(seeds, list)
    axes["seed"] = _listed("seeds", seeds) if is_list else range(as_count(seeds, "seeds"))
    cells = tuple(dict.fromkeys(Cell(**point) for point in _product(axes)))
    figures = None
    if "figures" in table:
        keys = [field.name for field in fields(Plot)]
        entries = table["figures"] if isinstance(table["figures"], list) else [table["figures"]]
        figures = tuple(Plot(**checked_table(entry, keys)) for entry in entries)
    return Grid(name, cells, str(table.get("title", "")), str(table.get("text", "")), figures)


def _choices(kind: str, entry: object, folder: Path) -> Iterator[Choice]:
    """Expand a name, or a table of a name and options, in which each list is one more axis."""
    options = dict(entry) if isinstance(entry, dict) else {"name": entry}
    name = options.pop("name", None)
    if not isinstance(name, str):
        raise InputError(f'{kind} takes names, or tables like {{name = "..."}}, not {entry!r}')
    for point in _product({key: _listed(key, value) for key, value in options.items()}):
        for each in BUILT_IN[kind] if name == "all" else [name]:
            yield pick(kind, each, point, folder)


def _product(axes: Mapping[str, Collection[Any]]) -> Iterator[dict[str, Any]]:
    if (size := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise InputError(f"{size:,} combinations is over the limit of {MAX_CELLS:,}")
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


def _listed(key: str, value: object) -> list[Any]:
    if value == []:
        raise InputError(f"{key} is an empty list, which would leave nothing to run")
    return value if isinstance(value, list) else [value]


def checked_table(table: object, keys: Collection[str]) -> dict[str, Any]:
    """Return `table`, if it is a table that has none but these `keys`."""
    if not isinstance(table, dict):
        raise InputError(f"expected a table of settings, not {table!r}")
    for key in table:
        check_word("key", key, keys)
    return table


def _check_figures(grid: Grid, paper_quality: bool) -> None:
    for plot in grid.figures or ():
        if (plot.y == "paper_quality" or plot.kind == "images") and not paper_quality:
            raise InputError(f"grid {grid.name!r}: its figures need paper_quality = true")
        if (panels := plot.num_panels(grid)) > MAX_PANELS:
            raise InputError(
                f"grid {grid.name!r}: a figure would have {panels} panels, one for each "
                f"{' and '.join(plot.panel_settings(grid))}. The limit is {MAX_PANELS}"
            )


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Put `place` before the message of any mistake found inside."""
    try:
        yield
    except (InputError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from error
