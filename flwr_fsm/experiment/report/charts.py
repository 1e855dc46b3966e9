"""Draws a grid's means, with their confidence intervals."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from flwr_fsm.experiment.report.tables import means, with_interval, worst_attacks
from flwr_fsm.experiment.runs.grid import FACTORS, Grid, Plot

STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "pdf.fonttype": 42,
}
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b4c9a", "#7f7f7f")
FLOOR = -0.5
"""An axis of quality stops here: one ruinous attack would otherwise flatten every other line."""
MARGIN = 0.12
DASHES = ("-", "--", ":", "-.")
SHARES = {"malicious": "malicious", "fraction": "participation", "dropout": "dropout"}
MEASURE_LABELS = {
    "quality": "quality (1 = pooled greedy)",
    "paper_quality": "paper quality (1 = FedCG, no attack)",
}


def describe(setting: str, value: Any) -> str:
    """Write one value of a setting so that it stands alone."""
    if setting in SHARES:
        return f"{100 * value:g}% {SHARES[setting]}"
    if setting == "attackers_drop":
        return "all drop out" if value else "attackers always answer"
    if setting == "attack" and value == "none":
        return "no attack"
    if setting == "epsilon":
        return f"ε = {value:g}" if value < np.inf else "no noise"
    if setting == "weights":
        return "equal weights" if value == "equal" else "weights by size"
    if isinstance(value, str):
        return value
    return f"{'α' if setting == 'alpha' else setting} = {value:g}"


def caption(plot: Plot, grid: Grid) -> str:
    """Say in a sentence what a figure shows."""
    nouns = {"malicious": "share of attackers", "fraction": "participation", "alpha": "α"}
    lines, x = (nouns.get(name, name) for name in (plot.lines, plot.x))
    layout = {
        "curves": f"after each round, with a line for each {lines}",
        "trend": f"against {x}, with a line for each {lines}",
        "heatmap": f"{'under the worst attack, ' * plot.worst_attack}by {lines} and {x}",
    }[plot.kind]
    panels = " and ".join(nouns.get(name, name) for name in plot.panel_settings(grid))
    text = f"{plot.y.replace('_', ' ').capitalize()} {layout}."
    return text + (f" There is a panel for each {panels}." if panels else "")


def draw(plot: Plot, grid: Grid, table: pd.DataFrame, curves: pd.DataFrame) -> Figure:
    """Draw `plot` from `table`, which has a row for each finished cell of `grid`."""
    if plot.kind == "heatmap":
        return _heatmap(plot, grid, table)
    x = "round" if plot.kind == "curves" else plot.x
    order = list(dict.fromkeys(table[plot.lines]))
    figure = Figure(layout="constrained")
    lines = {}
    if x in table and table[x].dtype == object:  # Partitioners beside values of α, say.
        table = table.assign(**{x: [describe(x, value) for value in table[x]]})
    ticks = {}
    if x == "epsilon":  # Infinity stands one step beyond the rest.
        beyond = 4 * max(filter(np.isfinite, table[x]), default=1)
        ticks = {min(value, beyond): f"{value:g}".replace("inf", "∞") for value in table[x]}
        table = table.assign(epsilon=table[x].clip(upper=beyond))
    for axes, rows in _panels(figure, plot, grid, table, (3.1, 2.5), sharey=True):
        for value, runs in rows.groupby(plot.lines, sort=False):
            points = _every_round(runs, curves, plot.y) if plot.kind == "curves" else runs
            place = order.index(value)
            colour, label = COLOURS[place % len(COLOURS)], describe(plot.lines, value)
            if points.empty:  # A baseline that takes no round is a level to beat.
                lines[place] = axes.axhline(runs[plot.y].mean(), color=colour, ls=":", label=label)
                continue
            line = means(points, [x], [plot.y]).sort_values(x)
            mean, half = line[plot.y], line[f"{plot.y}_ci"]
            (lines[place],) = axes.plot(
                line[x],
                mean,
                DASHES[place // len(COLOURS) % len(DASHES)],
                color=colour,
                marker="o",
                markersize=4,
                markevery=[len(line) - 1] if plot.kind == "curves" else 1,
                label=label,
            )
            axes.fill_between(line[x], mean - half, mean + half, color=colour, alpha=0.14, lw=0)
            if plot.y in MEASURE_LABELS:
                ends = line.tail(1) if plot.kind == "curves" else line
                _mark_below_floor(axes, ends[x], ends[plot.y], colour)
        axes.grid(True)
        if x in SHARES:
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        if x == "round":
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if ticks:
            axes.set_xscale("log")
            axes.set_xticks(list(ticks), list(ticks.values()))
            axes.minorticks_off()
        axes.set_xlabel(SHARES.get(x, x))
    if plot.y in MEASURE_LABELS:
        _limit_to_results(figure, means(table, FACTORS, [plot.y]), plot.y)
    figure.supylabel(MEASURE_LABELS.get(plot.y, plot.y), fontsize="medium")
    handles = [lines[place] for place in sorted(lines)]
    longest = max(len(str(handle.get_label())) for handle in handles)
    across = max(1, int(figure.get_figwidth() / (0.6 + 0.07 * longest)))
    figure.legend(handles=handles, loc="outside upper center", ncols=across, frameon=False)
    return figure


def _every_round(runs: pd.DataFrame, curves: pd.DataFrame, measure: str) -> pd.DataFrame:
    """Return the curves of `runs`. One that stopped early keeps its last value."""
    own = curves[curves["key"].isin(runs["key"])]
    wide = own.pivot(index="round", columns="key", values=measure).ffill()
    return wide.melt(value_name=measure, ignore_index=False).reset_index()


def _limit_to_results(figure: Figure, final: pd.DataFrame, measure: str) -> None:
    """Frame the final means, and not the early rounds: a half-filled selection scores very low."""
    low, high = np.nanmin([0, *final[measure]]), np.nanmax([1, *final[measure]])
    low = max(low, FLOOR)
    margin = MARGIN * (high - low)
    figure.axes[0].set_ylim(low - margin, high + margin)


def _mark_below_floor(axes: Axes, xs: Iterable[Any], ys: Iterable[float], colour: str) -> None:
    """Point to a line's values that lie under the axis, in a row of their own. Write the last."""
    hidden = [(x, y) for x, y in zip(xs, ys, strict=True) if y < FLOOR - MARGIN * (1 - FLOOR)]
    row = len({text.get_gid() for text in axes.texts})
    for x, y in hidden:
        axes.annotate(
            f"{with_interval(y, np.nan, 1)}▼" if x == hidden[-1][0] else "▼",
            (x, 0),
            xycoords=("data", "axes fraction"),
            xytext=(3, 2 + 9 * row),
            textcoords="offset points",
            ha="right",
            color=colour,
            fontsize="small",
            gid=f"row-{row}",
            in_layout=False,
        )


def _heatmap(plot: Plot, grid: Grid, table: pd.DataFrame) -> Figure:
    if plot.x == "malicious":
        unattacked = table["attackers"] == 0
        table = table.assign(malicious=table["malicious"].mask(unattacked, 0.0))
    summary = means(table.drop_duplicates([*FACTORS, "seed"]), FACTORS)
    if plot.worst_attack:
        summary = worst_attacks(summary)
    ys, xs = (list(dict.fromkeys(summary[name])) for name in (plot.lines, plot.x))
    xs = xs if any(isinstance(x, str) for x in xs) else sorted(xs)
    longest = max(map(len, summary["attack"])) if plot.worst_attack else 0
    cell_width = max(0.95, 0.065 * longest) if plot.worst_attack else 0.55
    size = (cell_width * len(xs) + 1.3, 0.42 * len(ys) + (0.6 if plot.worst_attack else 1.3))
    is_quality = plot.y in MEASURE_LABELS
    colours = colormaps["RdYlBu" if is_quality else "Blues"]
    full = 1 if is_quality else summary[plot.y].max()

    figure = Figure(layout="constrained")
    for axes, rows in _panels(figure, plot, grid, summary, size, sharey=False):
        shades = np.ones((len(ys), len(xs), 4))
        # Unattacked runs that differ in their tolerance share a square. It shows the worst.
        squares = rows.sort_values("quality").drop_duplicates([plot.lines, plot.x])
        for row in squares.to_dict("records"):
            y, x = ys.index(row[plot.lines]), xs.index(row[plot.x])
            text = with_interval(row[plot.y], row[f"{plot.y}_ci"])
            if not plot.worst_attack:
                text = text.replace(" ± ", "\n±")
            elif row["attack"] != "none":
                text += f"\n{row['attack']}"
            shades[y, x] = colours(0.15 + 0.7 * np.clip(row[plot.y] / full, 0, 1))
            axes.text(x, y, text, ha="center", va="center", fontsize=7.5)
        axes.imshow(shades, aspect="auto", interpolation="none")
        slant: dict[str, Any] = {} if plot.worst_attack else {"rotation": 40, "ha": "right"}
        axes.set_xticks(range(len(xs)), [describe(plot.x, value) for value in xs], **slant)
        axes.set_yticks(range(len(ys)), [describe(plot.lines, value) for value in ys])
        axes.tick_params(length=0, labelsize=8)
        axes.spines[:].set_visible(False)
    label = MEASURE_LABELS.get(plot.y, plot.y)
    figure.suptitle(f"Worst attack: {label}" if plot.worst_attack else label, fontsize="medium")
    return figure


def _panels(
    figure: Figure,
    plot: Plot,
    grid: Grid,
    table: pd.DataFrame,
    size: tuple[float, float],
    *,
    sharey: bool,
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Lay out one titled panel for each combination of the settings that `plot` leaves over."""
    names = plot.panel_settings(grid)
    across = plot.columns if plot.columns in names else names[-1] if names else None
    names = sorted(names, key=lambda name: name == across)
    groups: list[tuple[Any, pd.DataFrame]]
    groups = list(table.groupby(names, sort=False)) if names else [((), table)]
    first_seen = {name: list(dict.fromkeys(table[name])) for name in names}
    groups.sort(key=lambda g: [first_seen[n].index(v) for n, v in zip(names, g[0], strict=True)])
    values = len(first_seen[across]) if across else 1
    fitting = max(1, int(19 // size[0]) if plot.kind != "heatmap" else int(14 // size[0]))
    columns = values if values <= fitting else -(-values // -(-values // fitting))
    rows = -(-len(groups) // columns)
    figure.set_size_inches(max(4.5, columns * size[0] + 0.4), rows * size[1] + 0.5)
    panels = figure.subplots(rows, columns, sharey=sharey, squeeze=False).ravel()
    for axes in panels[len(groups) :]:
        axes.remove()
    drawn = set()
    for place, (axes, (key, group)) in enumerate(zip(panels, groups, strict=False)):
        settings = dict(zip(names, key, strict=True))
        if settings.get("attack") == "none":  # The same runs, whatever share would have attacked.
            settings.pop("malicious", None)
            if (runs := frozenset(group.get("key", [place]))) in drawn:
                axes.set_visible(False)
                panels[(place + 1) % len(panels)].tick_params(labelleft=True)
                continue
            drawn.add(runs)
        words = [describe(name, value) for name, value in settings.items()]
        axes.set_title("\n".join(", ".join(words[i : i + 2]) for i in range(0, len(words), 2)))
        yield axes, group
