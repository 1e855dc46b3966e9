"""Census: its bound, its worth with and without liars, and what it makes of noise."""

import logging

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import dlaplace

from flwr_fsm import Census, FacilityLocation, HonestClient, simulate
from flwr_fsm.clients.attacks import ATTACKS, Coalition
from flwr_fsm.clients.rehearsal import RehearsingClient
from flwr_fsm.data.datasets import DATASETS, digits
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.objectives import SaturatedCoverage
from flwr_fsm.objectives.matrix import as_matrix
from flwr_fsm.protocols.census.denoise import denoise, noise_variance
from flwr_fsm.protocols.census.discount import discount, suspects
from flwr_fsm.protocols.census.neighbourhoods import Neighbourhoods
from flwr_fsm.strategies import CatalogueOnly
from tests.protocols.summed import deal, quality, sites


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.floats(0.01, 0.49), st.floats(0, 1), st.floats(0, 1))
def test_the_bound_on_what_liars_can_do_to_the_weights(seed, tolerated, used, heavy):
    rng = np.random.default_rng(seed)
    expected = rng.dirichlet(np.full(30, 5.0))
    honest = (1 - tolerated * used) * rng.dirichlet(np.full(30, rng.choice([0.1, 1, 50])))
    claimed = honest + tolerated * used * rng.dirichlet(np.full(30, rng.choice([0.02, 0.3, 5])))
    sure = honest * heavy * (seed % 2)
    weights = discount(sure, claimed - sure, expected, tolerated, 1 / 3)
    chosen, reach = rng.random(30) < rng.random(), (honest / expected).max()
    bound = (reach * expected[chosen].sum()) ** (2 / 3) * claimed[chosen].sum() ** (1 / 3)
    assert weights.sum() == pytest.approx(1)
    assert weights[chosen].sum() <= sure[chosen].sum() + bound / (1 - tolerated) + 1e-12
    assert np.abs(weights - claimed).sum() <= 2 * tolerated + 1e-12
    assert (weights >= sure).all()


@pytest.mark.parametrize(
    ("weights", "tolerate", "most"),
    [
        ([1], 0.49, 0),
        ([1, 1], 0.49, 0),
        ([1] * 3, 0.33, 1),
        ([1] * 8, 0.33, 2),
        ([8, 1, 1], 0.33, 2),
    ],
)
def test_only_what_whole_sites_could_have_sent_is_in_doubt(weights, tolerate, most):
    assert suspects(np.array(weights, float), tolerate)[1] == most


def test_it_takes_one_round_and_at_zero_discounts_nothing():
    matrices, among = deal(digits(), clients=20)
    result = simulate(Census(200, 10, similarity=among, tolerate=0), sites(matrices))
    assert (result.rounds, result.explanation) == (1, {"discounted": 0, "items": []})
    assert quality(matrices, result.selection) >= 0.98
    alone = simulate(Census(200, 10, similarity=among, tolerate=0.49), sites([np.vstack(matrices)]))
    assert alone.selection == result.selection


@pytest.mark.parametrize(
    "name", ["two-towns", "three-villages", "narrow-majority", "duplicate-items"]
)
def test_honest_minorities_are_served(name):
    matrices, among = deal(dataset := DATASETS[name](), clients=30, num_items=500)
    result = simulate(Census(500, dataset.rank, similarity=among, tolerate=0.33), sites(matrices))
    assert quality(matrices, result.selection) >= 0.85


def test_the_searched_lie_ruins_an_undefended_census_but_not_a_defended_one():
    matrices, among = deal(digits(), clients=15, setup="matched", alpha=100)
    objectives, found = list(map(FacilityLocation, matrices)), {}
    for tolerate, attack in ((0, "search"), (0.33, "search"), (0.33, "include-fixed")):
        strategy = Census(200, 10, similarity=among, tolerate=tolerate)
        known = {"protocol": strategy.protocol, "honest": objectives[:10]}
        liars = ATTACKS[attack](Coalition(objectives[10:], num_clients=15, **known))
        result = simulate(strategy, [*sites(matrices[:10]), *liars])
        found[tolerate, attack] = quality(matrices[:10], result.selection)
    assert found[0, "search"] < 0.6 < 0.8 < found[0.33, "search"] < found[0.33, "include-fixed"]


def test_a_claimed_size_gains_nothing_and_the_result_says_where_it_was_cut():
    matrices, among = deal(digits(), clients=6)

    def run(size):
        liar = HonestClient(FacilityLocation(np.eye(200)[[17]], [size]))
        return simulate(
            Census(200, 10, similarity=among, tolerate=0.33), [*sites(matrices), liar, liar]
        )

    small, huge = run(1), run(1e12)
    assert (small.selection, small.explanation) == (huge.selection, huge.explanation)
    first = huge.explanation["items"][0]
    assert first["item"] == 17 and first["claimed"] >= 0.25 > 0.07 > first["kept"]


def test_sites_may_answer_in_turn_and_each_answers_once():
    matrices, among = deal(digits(), clients=10)
    whole, turns = (
        simulate(Census(200, 10, similarity=among, tolerate=0.3, fraction_train=f), sites(matrices))
        for f in (1, 0.25)
    )
    assert (turns.selection, turns.rounds) == (whole.selection, 4)
    assert [site.valid for site in turns.sites] == [1] * 10


def test_copies_are_one_item_but_items_that_only_tie_are_not():
    among = np.array([[1, 1, 1, 0], [1, 1, 1, 0], [1, 1, 1, 1], [0, 0, 1, 1.0]])
    assert Neighbourhoods(as_matrix(among, ""), 2, 1).originals.tolist() == [0, 0, 2, 3]


def test_denoising_beats_clipping_and_the_variance_is_the_samplers():
    matrices, among = deal(digits(), clients=1)
    counts = np.bincount(matrices[0].argmax(axis=1), minlength=200)
    noisy = counts + dlaplace.rvs(0.5, size=200, random_state=0)
    guess = denoise(noisy, noise_variance(0.5), Neighbourhoods(as_matrix(among, ""), 8, 1))
    assert noise_variance(0.5) == pytest.approx(dlaplace.var(0.5))
    assert np.abs(guess - counts).sum() < 0.75 * np.abs(noisy.clip(0) - counts).sum()


@pytest.mark.parametrize(
    "options", [{"tolerate": 0.33}, {"tolerate": 0, "secure_aggregation": True}]
)
def test_a_noised_census_beats_the_catalogue_alone_and_warns_of_small_sites(options, caplog):
    matrices, among = deal(digits(), clients=3, alpha=100)
    clients = sites(matrices, RehearsingClient)
    unasked = simulate(CatalogueOnly(200, 10, similarity=among), clients).selection
    runs = (Census(200, 10, similarity=among, epsilon=2, seed=seed, **options) for seed in range(5))
    results = [simulate(run, clients) for run in runs]
    qualities = [quality(matrices, result.selection) for result in results]
    assert np.mean(qualities) > 0.85 and min(qualities) > quality(matrices, unasked) + 0.2
    assert not any("warning" in result.explanation for result in results)
    with caplog.at_level(logging.WARNING):
        drowned = simulate(
            Census(200, 10, similarity=among, epsilon=0.05, **options), clients, verbose=True
        )
    assert "too small for epsilon" in drowned.explanation["warning"]
    assert "too small for epsilon" in caplog.text


@pytest.mark.parametrize("tolerate", [0, 0.33])
def test_a_town_whose_few_records_drown_in_the_noise_still_gets_an_item(tolerate):
    towns = np.arange(300) // 30
    among = 0.9 * (towns[:, None] == towns) + 0.1 * np.eye(300)
    clients = sites([among[site::15] for site in range(6)], RehearsingClient)
    for seed in range(3):
        strategy = Census(300, 40, similarity=among, tolerate=tolerate, epsilon=0.3, seed=seed)
        assert len(set(towns[simulate(strategy, clients).selection])) == 10


def test_what_it_cannot_do_is_refused_by_name():
    with pytest.raises(TypeError, match="tolerate"):
        Census(3, 1, np.eye(3))
    with pytest.raises(InputError, match=r"below 0\.5"):
        Census(3, 1, np.eye(3), tolerate=0.5)
    with pytest.raises(InputError, match="needs the items' features"):
        Census(3, 1, ["a", "b", "c"], tolerate=0.1)
    with pytest.raises(QuorumError, match="needs facility location"):
        simulate(Census(3, 1, np.eye(3), tolerate=0), [HonestClient(SaturatedCoverage(np.eye(3)))])
