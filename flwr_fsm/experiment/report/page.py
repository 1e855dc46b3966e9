"""Writes what a sweep leaves behind: tables, figures and one self-contained page."""

import base64
import platform
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from string import Template

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image

from flwr_fsm.data.datasets import Dataset
from flwr_fsm.experiment.choices import Choice
from flwr_fsm.experiment.report.charts import STYLE, caption, describe, draw
from flwr_fsm.experiment.report.chosen_images import DPI, draw_selections, save_figure
from flwr_fsm.experiment.report.tables import (
    curve_table,
    grid_means,
    readable,
    run_table,
    worst_attacks,
)
from flwr_fsm.experiment.runs.cell import AXES, Cell
from flwr_fsm.experiment.runs.grid import FACTORS, Grid, Plot, Sweep
from flwr_fsm.experiment.runs.measure import Measured
from flwr_fsm.experiment.sweep.store import write_json
from flwr_fsm.storage import atomic_write

PACKAGES = ("flwr-fsm", "flwr", "ray", "numpy", "scipy", "numba", "scikit-learn", "pillow")
OPEN_TABLE_ROWS = 16


@dataclass(frozen=True)
class Results:
    """A sweep, and what became of each of its cells."""

    sweep: Sweep
    datasets: Mapping[Choice, Dataset]
    runs: Mapping[Cell, Measured]
    errors: Mapping[Cell, str]

    def table(self) -> pd.DataFrame:
        """Return one row for each run."""
        return run_table(self.sweep.cells(), self.runs, self.errors)

    def summary(self, grid: Grid) -> pd.DataFrame:
        """Return the means over the seeds of each configuration in `grid`."""
        return grid_means(grid, self.runs, self.errors)


def write_outputs(results: Results, out: Path) -> None:
    """Write the tables, ``sweep.json``, ``figures/`` and ``report.html`` into `out`."""
    sweep, curves = results.sweep, curve_table(results.runs)
    summaries = {grid.name: results.summary(grid) for grid in sweep.grids}
    worst = {name: worst_attacks(summary) for name, summary in summaries.items()}
    tables = {"runs": results.table(), "curves": curves}
    for name, by_grid in {"summary": summaries, "worst": worst}.items():
        tables[name] = pd.concat(by_grid, names=["grid", None]).reset_index("grid")
    for name, table in tables.items():
        _write(out / f"{name}.csv", table.to_csv(index=False, float_format="%.8g").encode())
    versions = {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    fingerprints = {choice.label: choice.fingerprint for choice in results.datasets}
    write_json(
        out / "sweep.json", {"file": sweep.source, "packages": versions, "datasets": fingerprints}
    )

    sections = []
    for grid in sweep.grids:
        parts = [f'<h2 id="{grid.name}">{escape(grid.title or grid.name)}</h2>']
        parts += [f"<p>{escape(grid.text)}</p>", f'<p class="fixed">{escape(_fixed(grid))}</p>']
        with rc_context(STYLE):
            for number, (words, figure) in enumerate(_figures(results, grid, curves), start=1):
                parts.append(_save(figure, out / "figures" / f"{grid.name}-{number}", words))
        sections.append("\n".join([*parts, _summary_html(summaries[grid.name], grid)]))
    page = Template(files(__package__).joinpath("page.html").read_text("utf-8")).substitute(
        title=escape(sweep.title),
        runs=len(results.runs),
        links="".join(
            f'<li><a href="#{grid.name}">{escape(grid.title or grid.name)}</a></li>'
            for grid in sweep.grids
        ),
        failures=_failures_html(results.errors),
        sections="\n".join(sections),
        source=escape(sweep.source),
        versions=escape(", ".join(f"{name} {number}" for name, number in versions.items())),
    )
    _write(out / "report.html", page.encode())


def _figures(results: Results, grid: Grid, curves: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    table = run_table(grid.cells, results.runs, results.errors)
    table = table[table["error"].isna()]
    for plot in grid.plots() if len(table) else ():
        if plot.kind == "images":
            yield from _pictures(results, grid, plot)
        else:
            yield caption(plot, grid), draw(plot, grid, table, curves)


def _pictures(results: Results, grid: Grid, plot: Plot) -> Iterator[tuple[str, Figure]]:
    """Show the first seed's selections, under that of FedCG with no attack."""
    panels = plot.panel_settings(grid)
    labelled = [name for name in grid.varying() if name not in panels]
    groups: dict[Cell, list[Cell]] = {}
    for cell in grid.cells:
        if cell.seed == grid.cells[0].seed and cell.canonical() in results.runs:
            groups.setdefault(cell.paper_reference(), []).append(cell.canonical())
    for reference, cells in groups.items():
        images = results.datasets[reference.dataset].images
        if images is None or reference not in results.runs:
            continue
        names = list(dict.fromkeys(["strategy", "attack", *labelled]))
        rows = {_words(cell, names): results.runs[cell].rows for cell in [reference, *cells]}
        title = _words(reference, list(dict.fromkeys(["dataset", *panels, "seed"])))
        title += ". Framed: also in the top row"
        figure = draw_selections(images, rows, results.runs[reference].rows, title)
        yield f"The images that each run chose: {title}.", figure


def _words(cell: Cell, names: list[str]) -> str:
    settings = cell.settings()
    return ", ".join(describe(name, settings[name]) for name in names)


def _fixed(grid: Grid) -> str:
    """List the settings that all of a grid shares, less those that have no effect on it."""
    idle = {name for name in FACTORS if grid.count(name) > 1}
    if not any(cell.attackers for cell in grid.cells):
        idle |= {"malicious", "attackers_drop"}
    if not any(cell.dropout for cell in grid.cells):
        idle |= {"dropout", "attackers_drop"}
    idle |= {
        name for name in ("records", "tolerate") if not getattr(grid.cells[0].canonical(), name)
    }
    idle |= {
        name
        for name in ("epsilon", "weights")
        if getattr(grid.cells[0], name) == getattr(Cell, name)
    }
    seeds = grid.count("seed")
    shared = _words(grid.cells[0], [name for name in FACTORS if name not in idle])
    return f"{shared}; {seeds} seed{'s' * (seeds > 1)}"


def _save(figure: Figure, stem: Path, words: str) -> str:
    """Save `figure` as PDF and PNG, and return it as HTML."""
    save_figure(figure, png := stem.with_suffix(".png"))
    figure.set_layout_engine("none")  # Keep the layout: it takes most of the time.
    save_figure(figure, stem.with_suffix(".pdf"))
    with Image.open(png) as image:
        width = image.width * 96 // DPI
    data = base64.b64encode(png.read_bytes()).decode()
    picture = f'<img alt="{escape(words)}" width="{width}" src="data:image/png;base64,{data}">'
    return f"<figure>{picture}<figcaption>{escape(words)}</figcaption></figure>"


def _summary_html(summary: pd.DataFrame, grid: Grid) -> str:
    table = readable(summary, grid).to_html(index=False, border=0, justify="left")
    state = " open" if len(summary) <= OPEN_TABLE_ROWS else ""
    return f"<details{state}><summary>Table of {len(summary)} means</summary>{table}</details>"


def _failures_html(errors: Mapping[Cell, str]) -> str:
    if not errors:
        return ""
    rows = [cell.settings() | {"error": error} for cell, error in errors.items()]
    table = pd.DataFrame(rows, columns=[*AXES, "error"]).to_html(index=False, border=0)
    heading = f"{len(errors)} of the runs failed. The figures and means leave them out."
    return f'<details class="failed"><summary>{heading}</summary>{table}</details>'


def _write(path: Path, contents: bytes) -> None:
    with atomic_write(path, shared=True) as file:
        file.write(contents)
