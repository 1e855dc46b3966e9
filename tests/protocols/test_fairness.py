"""With no liars, the election comes near greedy on the pooled records, also on hard problems."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from flwr_fsm import FacilityLocation
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.data.datasets import DATASETS
from flwr_fsm.experiment.runs.quality import Scale, greedy_utility, random_utility
from flwr_fsm.protocols.proportional import Election
from tests.protocols.voting import honest, run


def quality(matrices, rank):
    election = Election(FeasibleSets(matrices[0].shape[1], rank))
    selection = run(election, [honest(matrix) for matrix in matrices]).selection
    pooled = FacilityLocation(np.vstack(matrices))
    scale = Scale(random_utility(pooled.similarity, rank), greedy_utility([pooled], rank))
    return scale(pooled.value(selection))


def towns(sites, items, spread):
    """Return each site's similarities. Towns lie far apart, with so many sites and items each."""
    rng = np.random.default_rng(0)
    centres = np.column_stack([20 * np.arange(len(sites)), np.zeros(len(sites))])
    catalogue = np.repeat(centres, items, axis=0) + spread * rng.normal(size=(sum(items), 2))
    records = np.repeat(centres, sites, axis=0)[:, None]
    records = records + spread * rng.normal(size=(sum(sites), 40, 2))
    return [np.exp(-cdist(site, catalogue) / 1.7) for site in records]


@pytest.mark.parametrize(
    ("name", "clients", "rank"),
    [
        ("two-towns", 60, 10),
        ("three-villages", 60, 10),
        ("narrow-majority", 60, 50),
        ("duplicate-items", 1, 50),
        ("duplicate-items", 3, 50),
        ("duplicate-items", 1, 100),
    ],
)
def test_hard_problems(name, clients, rank):
    split = DATASETS[name]().split(clients, num_items=10 * max(rank, 50))
    assert quality(split.similarities(), rank) > 0.85


@pytest.mark.parametrize("minority", [6, 12, 24, 29])
def test_a_distant_town_as_wide_as_the_first_gets_enough_seats(minority):
    assert quality(towns([60 - minority, minority], [150, 100], 1.6), 10) > 0.85


def test_a_town_with_fewer_items_than_a_ballot_names_is_served():
    assert quality(towns([40, 20], [60, 3], 1.0), 10) > 0.85
