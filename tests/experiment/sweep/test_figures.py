import pytest

from flwr_fsm.experiment.report.charts import draw
from flwr_fsm.experiment.report.tables import curve_table, readable, run_table
from flwr_fsm.experiment.runs.grid import Plot
from flwr_fsm.experiment.sweep import sweep

FILE = """
strategy = "census"
clients = 7
num_items = 30
seeds = 1
paper_quality = false
figures = []

[grid.shares]
attack = ["none", "random"]
malicious = [0.15, 0.45]

[grid.noise]
epsilon = [0.5, 2, inf]
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    (file := folder / "study.toml").write_text(FILE)
    return sweep(file, folder / "out", workers=1)


def panel(results, place, **plot):
    grid = results.sweep.grids[place]
    table = run_table(grid.cells, results.runs, results.errors)
    (axes,) = draw(Plot(**plot), grid, table, curve_table(results.runs)).axes
    return axes


def test_unattacked_runs_of_two_tolerances_are_told_apart_and_not_overprinted(results):
    grid = results.sweep.grids[0]
    table = readable(results.summary(grid), grid)
    assert table.query("attack == 'none'")["tolerate"].tolist() == [0.15, 0.45]
    assert len(panel(results, 0, kind="heatmap").texts) == 3


def test_an_axis_of_epsilon_shows_every_budget_and_infinity(results):
    axes = panel(results, 1, kind="trend", x="epsilon")
    assert [label.get_text() for label in axes.get_xticklabels(which="both")] == ["0.5", "2", "∞"]
    assert axes.lines[0].get_xdata().tolist() == axes.get_xticks().tolist()


def test_an_axis_of_rounds_has_whole_numbers(results):
    assert not (panel(results, 1, lines="epsilon").get_xticks() % 1).any()
