import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from flwr_fsm.data.datasets import digits
from flwr_fsm.experiment.runs.cell import Cell, pick
from flwr_fsm.experiment.runs.measure import run_cell
from flwr_fsm.experiment.runs.problem import build_problem
from flwr_fsm.experiment.runs.quality import Scale, random_utility, utilities


def small(**settings):
    strategy = pick("strategy", "fedcg", {"rounds": 20, "quorum": 0.01})
    return Cell(pick("dataset", "digits"), strategy, clients=9, rank=3, num_items=12, **settings)


def run(cell):
    return run_cell(cell, build_problem(digits(), [cell]))


@pytest.mark.parametrize("rank", [1, 3, 7])
def test_the_random_baseline_is_the_mean_over_all_selections(rank):
    similarity = np.random.default_rng(0).integers(4, size=(5, 7)).astype(np.float32)
    values = [
        similarity[:, each].max(axis=1).sum() for each in itertools.combinations(range(7), rank)
    ]
    assert random_utility(similarity, rank) == pytest.approx(np.mean(values))


def test_utilities_are_each_clients_facility_location_values():
    rng = np.random.default_rng(0)
    matrices = [rng.random((records, 9), np.float32) for records in (4, 1, 6)]
    selections = [[], [7], [8, 0, 3], [3, 8, 0], [7, 2]]
    expected = [[m[:, s].max(axis=1, initial=0).sum() for m in matrices] for s in selections]
    np.testing.assert_allclose(utilities(matrices, selections), expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_curve_of_robustfsm_foretells_an_honest_final_vote(seed):
    strategy = pick("strategy", "robustfsm", {"rounds": 5, "coreset_fraction": 0.3})
    curve = run(replace(small(seed=seed), num_items=60, strategy=strategy)).curve
    assert len(curve) == 6
    assert curve[4] == curve[5]


def test_a_reference_no_better_than_random_gives_no_scale():
    assert Scale(2, 6)(3) == 0.25
    assert math.isnan(Scale(2, 2)(3))
    assert math.isnan(Scale(2, 1)(3))


def test_both_qualities_are_judged_on_the_honest_clients_alone():
    cell = small(attack=pick("attack", "include-fixed"), malicious=0.4)
    attacked, unattacked = run(cell), run(cell.paper_reference())
    pooled = np.vstack(digits().split(9, 0.5, 12).similarities()[:5]).astype(float)

    def value(selection):
        return pooled[:, selection].max(axis=1).sum()

    greedy = []
    for _ in range(3):
        greedy.append(max(range(12), key=lambda item: value([*greedy, item])))
    random = np.mean([value(each) for each in itertools.combinations(range(12), 3)])
    gain = value(attacked.selection) - random
    measures = attacked.measures(unattacked)
    assert measures["quality"] == pytest.approx(gain / (value(greedy) - random), abs=1e-4)
    expected = gain / (value(unattacked.selection) - random)
    assert measures["paper_quality"] == pytest.approx(expected, abs=1e-4)
    assert attacked.curve[-1] == pytest.approx(measures["utility"])


@pytest.mark.parametrize(("attackers_drop", "droppers"), [(True, 9), (False, 5)])
def test_dropouts_come_at_the_stated_rate(attackers_drop, droppers):
    attack = pick("attack", "random")
    result = run(small(attack=attack, malicious=0.4, dropout=0.4, attackers_drop=attackers_drop))
    chances = droppers * len(result.curve)
    assert abs(result.tallies["missing"] - 0.4 * chances) < 2.5 * math.sqrt(0.24 * chances)
    assert result.tallies["valid"] + result.tallies["missing"] == 9 * len(result.curve)
