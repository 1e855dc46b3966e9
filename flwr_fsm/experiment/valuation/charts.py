"""Draws a valuation study, one panel a case."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from flwr_fsm.experiment.report.charts import COLOURS
from flwr_fsm.experiment.report.tables import means
from flwr_fsm.experiment.valuation.study import Outcome, Study, measure_table, value_table
from flwr_fsm.experiment.valuation.trial import ORDINARY, TRUTH

Colours = dict[str, str]


def draw(study: Study, outcomes: list[Outcome]) -> Figure:
    """Return the figure that `study` asks for."""
    count = len(study.cases)
    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = Figure((max(6.5, 4.2 * columns), 3 * rows + 1), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    names = dict.fromkeys(name for outcome in outcomes for name in outcome.trial.valuations)
    names.pop(TRUTH, None)
    colours = {name: COLOURS[i % len(COLOURS)] for i, name in enumerate(names)} | {TRUTH: "black"}
    handles: dict[str, Artist] = {}
    for axes, case in zip(panels, study.cases, strict=False):
        _PANELS[study.figure](axes, [each for each in outcomes if each.case == case.name], colours)
        axes.set_title(case.name if count > 1 else "")
        axes.grid(True, axis="y")
        axes.set_axisbelow(True)
        handles |= {
            label: line for line, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
    for axes in panels[count:]:
        axes.remove()
    if len(handles) > 1:
        across = len(handles) if len(handles) <= 4 else 3
        figure.legend(
            handles=list(handles.values()), loc="outside lower center", ncols=across, frameon=False
        )
    figure.suptitle(study.title)
    return figure


def _values(axes: Axes, outcomes: list[Outcome], colours: Colours) -> None:
    table, roles = value_table(outcomes), outcomes[0].trial.roles
    if len(outcomes) > 1:
        table = means(table, ["estimator", "client"], ["value"])
        axes.set_ylabel(f"mean value of {len(outcomes)} runs, 95% interval")
    else:
        table["value_ci"] = 2 * table["stderr"]
        axes.set_ylabel("value ± 2 standard errors" if table["stderr"].any() else "value")
    groups = table.groupby("estimator", sort=False)
    for place, (name, rows) in enumerate(groups):
        axes.errorbar(
            rows["client"] + 0.6 * ((place + 0.5) / len(groups) - 0.5),
            rows["value"],
            rows["value_ci"],
            fmt="x" if name == TRUTH else "o",
            markersize=4 if len(roles) <= 30 else 2,
            elinewidth=1 if len(roles) <= 30 else 0.5,
            color=colours[str(name)],
            label=str(name),
        )
    for role in set(roles) - {ORDINARY}:
        own = np.flatnonzero(np.array(roles) == role)
        axes.axvspan(own[0] - 0.47, own[-1] + 0.47, color="#f1f1f1", zorder=0)
        label, top = role.replace(" ", "\n"), axes.get_xaxis_transform()
        axes.text(own.mean(), 0.99, label, transform=top, ha="center", va="top")
    axes.axhline(0, color="#7f7f7f", linewidth=0.8)
    axes.margins(y=0.14)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    axes.set(xlabel="client", xlim=(-0.6, len(roles) - 0.4))


def _twins(axes: Axes, outcomes: list[Outcome], colours: Colours) -> None:
    for name, rows in measure_table(outcomes).groupby("estimator", sort=False):
        differences = np.sort(rows["twins' d"])
        shares = np.arange(len(rows) + 1) / len(rows)
        axes.step(
            [0, *differences, 2], [*shares, 1], where="post", color=colours[str(name)], label=name
        )
    axes.axvline(0.5, color="#7f7f7f", linestyle=":")
    axes.set(xlabel="t", ylabel="P(twins' relative difference ≤ t)", xlim=(0, 2), ylim=(0, 1.03))


def _spectrum(axes: Axes, outcomes: list[Outcome], colours: Colours) -> None:
    spectra = np.array([outcome.trial.spectrum for outcome in outcomes], dtype=float)
    low, middle, high = np.percentile(spectra / spectra[:, :1], [0, 50, 100], axis=0)
    index = np.arange(1, len(middle) + 1)
    axes.semilogy(index, middle, "o-", markersize=2.5, color=COLOURS[0])
    axes.fill_between(index, low, high, color=COLOURS[0], alpha=0.14, linewidth=0)
    axes.yaxis.set_major_formatter("{x:.0e}")
    axes.yaxis.set_minor_formatter("")
    axes.set(xlabel="k", ylabel="σ(k) / σ(1): median and range")


def _accuracy(axes: Axes, outcomes: list[Outcome], colours: Colours) -> None:
    table: pd.DataFrame = measure_table(outcomes).query("estimator != @TRUTH")
    for name, rows in table.groupby("estimator", sort=False):
        colour = colours[str(name)]
        axes.plot(rows["error"], rows["spearman"], ".", color=colour, alpha=0.6, label=name)
    axes.set(xlabel="relative error, one dot a run", ylabel="Spearman with the truth")
    axes.set_xlim(left=0)


_PANELS: dict[str, Callable[[Axes, list[Outcome], Colours], None]] = {
    "values": _values,
    "twins": _twins,
    "spectrum": _spectrum,
    "accuracy": _accuracy,
}
