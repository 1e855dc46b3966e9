"""A sweep: named grids of cells, and the figures to draw from each."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from flwr_fsm.errors import InputError, check_word
from flwr_fsm.experiment.runs.cell import AXES, Cell

KINDS = ("curves", "trend", "heatmap", "images")
MEASURES = ("quality", "paper_quality", "rounds", "megabytes")
FACTORS = tuple(axis for axis in AXES if axis != "seed")
MAX_PANELS = 48


@dataclass(frozen=True)
class Plot:
    """One figure. Each setting that varies, and is not named here, splits it into panels."""

    kind: str = "curves"
    y: str = "quality"
    lines: str = "strategy"
    """The setting with a line, or a row of the heat map, for each value."""
    x: str = "malicious"
    """The setting along the bottom of a trend or a heat map."""
    columns: str | None = None
    """The setting with a column of panels for each value."""

    def __post_init__(self) -> None:
        check_word("kind of figure", self.kind, KINDS)
        check_word("measure", self.y, MEASURES[:2] if self.kind == "curves" else MEASURES)
        named = [*self._inside(), *([self.columns] if self.columns else [])]
        for setting in named:
            check_word("setting", setting, FACTORS)
        if len(set(named)) < len(named):
            raise InputError(f"a figure's lines, x and columns must differ, but they are {named}")

    @property
    def worst_attack(self) -> bool:
        """Whether the figure shows, at each point, only the attack that does most harm."""
        return self.kind == "heatmap" and "attack" not in (self.x, self.lines, self.columns)

    def panel_settings(self, grid: "Grid") -> list[str]:
        """Return the settings whose values tell this figure's panels apart."""
        inside = [*self._inside(), *(["attack"] if self.worst_attack else [])]
        if self.kind == "images":
            return grid.varying(
                ["dataset", "setup", "records", "alpha", "clients", "rank", "num_items"]
            )
        return grid.varying([factor for factor in FACTORS if factor not in inside])

    def num_panels(self, grid: "Grid") -> int:
        return grid.count(*self.panel_settings(grid))

    def _inside(self) -> list[str]:
        return [self.lines] if self.kind in ("curves", "images") else [self.lines, self.x]


@dataclass(frozen=True)
class Grid:
    """Every combination of some values of each setting."""

    name: str
    cells: tuple[Cell, ...]
    title: str = ""
    text: str = ""
    figures: tuple[Plot, ...] | None = None

    def varying(self, names: list[str] | tuple[str, ...] = FACTORS) -> list[str]:
        """Return those of `names` that have several values here, less a rank that only follows
        the dataset and a tolerance that only follows the attackers' share."""
        varying = [name for name in names if self.count(name) > 1]
        if "rank" in varying and self.count("dataset", "rank") == self.count("dataset"):
            varying.remove("rank")
        if "tolerate" in varying and self.count("malicious", "tolerate") == self.count("malicious"):
            varying.remove("tolerate")
        return varying

    def count(self, *names: str) -> int:
        """Return how many combinations of these settings there are."""
        return len({tuple(getattr(cell, name) for name in names) for cell in self.cells})

    def plots(self) -> list[Plot]:
        """Return the figures to draw. Where participation varies, rounds go with quality."""
        plots = list(self._suitable() if self.figures is None else self.figures)
        if self.varying(["fraction", "dropout"]):
            plots += [replace(each, y="rounds") for each in plots if each.kind in KINDS[1:3]]
        return list(dict.fromkeys(plots))

    def _suitable(self) -> list[Plot]:
        attacked = any(cell.attackers for cell in self.cells)
        plots = [Plot("heatmap")] if attacked else []
        if self.varying(["attack"]):
            plots.append(Plot("heatmap", x="attack"))
        plots += [Plot("trend", x=name) for name in self.varying(["fraction", "dropout"])]
        by_attack = self.varying(["strategy", "attack"]) == ["attack"]
        plots.append(Plot(lines="attack") if by_attack else Plot(columns="attack"))
        return [plot for plot in plots if plot.num_panels(self) <= MAX_PANELS // 2]


@dataclass(frozen=True)
class Sweep:
    """What one sweep file asks for."""

    title: str
    grids: tuple[Grid, ...]
    paper_quality: bool = True
    """Whether to run unattacked FedCG on each problem, which the paper's scale needs."""
    source: str = ""
    """The text of the file."""

    def only(self, names: Collection[str]) -> "Sweep":
        """Return the sweep with no other grids than these."""
        return replace(self, grids=tuple(grid for grid in self.grids if grid.name in names))

    def cells(self) -> list[Cell]:
        """Return each distinct run once, with those that share a problem side by side."""
        problems: dict[object, dict[Cell, None]] = {}
        for grid in self.grids:
            for cell in grid.cells:
                runs = problems.setdefault(cell.problem, {})
                if self.paper_quality and not runs:
                    runs[cell.paper_reference()] = None
                runs[cell.canonical()] = None
        return [cell for runs in problems.values() for cell in runs]
