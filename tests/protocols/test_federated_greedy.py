"""FederatedGreedy against brute force and pooled greedy, and on the sums that it is sent."""

import itertools

import numpy as np
import pytest
from flwr.app import Array
from hypothesis import given
from hypothesis import strategies as st

from flwr_fsm import (
    Budget,
    FacilityLocation,
    FederatedGreedy,
    HonestClient,
    Matroid,
    Quotas,
    load_catalogue,
    simulate,
)
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.data.datasets import DATASETS, digits
from flwr_fsm.data.site import load_site
from flwr_fsm.objectives import FeatureBased, SaturatedCoverage, SetFunction, greedy, local_search
from flwr_fsm.protocols import geometry, swaps
from tests.federation import Federation, server_round
from tests.protocols.summed import deal, quality, sites

HARD = ["two-towns", "three-villages", "narrow-majority", "duplicate-items", "one-large-site"]


@pytest.mark.parametrize("rank", [10, 60])
@pytest.mark.parametrize("name", ["digits", *HARD])
def test_reaches_pooled_greedy_in_few_rounds(name, rank):
    matrices, among = deal(DATASETS[name](), num_items=400)
    for similarity, rounds in ((among, 5), (None, 20)):
        result = simulate(FederatedGreedy(400, rank, similarity=similarity), sites(matrices))
        assert quality(matrices, result.selection) >= 0.98
        assert result.rounds <= rounds


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_no_single_swap_is_worth_much_and_one_place_is_exact(seed, rank):
    matrices = np.random.default_rng(seed).random((2, 6, 9)) ** 4
    pooled = FacilityLocation(np.vstack(matrices))
    chosen = simulate(FederatedGreedy(9, rank, seed=seed), sites(matrices)).selection
    best = max(map(pooled.value, itertools.combinations(range(9), rank)))
    swapped = (pooled.value({*chosen, a} - {b}) for a in range(9) for b in chosen)
    assert pooled.value(chosen) >= (1 - 1e-6 if rank == 1 else 0.5) * best
    assert pooled.value(chosen) >= 0.99 * max(swapped)


@given(st.integers(0, 10**6))
def test_one_swap_gives_what_the_margins_promise(seed):
    rng, feasible = np.random.default_rng(seed), FeasibleSets(15, 4)
    objective, start = FacilityLocation(rng.random((20, 15))), rng.permutation(15)[:4]
    listed = swaps.shortlist(feasible, start, np.ones(15), rng)
    step = swaps.step(feasible, start, listed, objective.margins(start, listed), most=1)
    gained = objective.value(step.selection) - objective.value(start)
    assert step.promise == pytest.approx(gained, abs=1e-5)


@pytest.mark.parametrize("kind", ["saturated", "features", "function"])
def test_any_objective_even_where_the_catalogue_has_features(kind):
    matrices, among = deal(digits(), clients=2, num_items=60)
    build = {
        "saturated": lambda m: SaturatedCoverage(m**8),
        "features": lambda m: FeatureBased(m.T**8),
        "function": lambda m: SetFunction(lambda s: np.log1p((m[:, s] ** 8).sum(1)).sum(), 60),
    }[kind]
    pooled, clients = build(np.vstack(matrices)), [HonestClient(build(m)) for m in matrices]
    chosen = simulate(FederatedGreedy(60, 6, similarity=among), clients).selection
    assert pooled.value(chosen) >= 0.995 * greedy(pooled, 6).value


@pytest.mark.parametrize("guided", [True, False])
def test_several_constraints_at_once_spend_a_budget_on_many_items(guided):
    (matrices, among), rng = deal(digits()), np.random.default_rng(0)
    groups, costs = rng.integers(6, size=200), rng.lognormal(0, 1, 200)
    limits = [Quotas(groups, 6), Budget(costs, 12), Matroid(lambda items: not {0, 1} <= {*items})]
    strategy = FederatedGreedy(200, 30, constraint=limits, similarity=among if guided else None)
    chosen, pooled = (
        simulate(strategy, sites(matrices)).selection,
        FacilityLocation(np.vstack(matrices)),
    )
    assert costs[chosen].sum() <= 12 and np.bincount(groups[chosen]).max() <= 6 and len(chosen) > 15
    assert pooled.value(chosen) >= 0.999 * local_search(pooled, 30, limits[:2], restarts=3).value


def test_records_weigh_the_same_unless_the_operator_says_otherwise():
    clients = sites([np.tile([1.0, 0], (5, 1)), [[0, 1]], [[0, 1]]])

    def chosen(**options):
        return simulate(FederatedGreedy(2, 1, **options), clients).selection

    assert (chosen(), chosen(equal_sites=True), chosen(weights=[1, 3, 3])) == ([0], [1], [1])
    assert (chosen(scores=[0, 0.42]), chosen(scores=[0, 0.44])) == ([0], [1])


def test_only_what_is_added_to_the_labelled_items_counts():
    clients = sites([[[1, 0.9, 0, 0], [1, 0.9, 0, 0], [0, 0, 0.5, 0], [0, 0, 0, 0.4]]])
    assert sorted(simulate(FederatedGreedy(4, 2, labelled=[0]), clients).selection) == [2, 3]


def test_the_selection_does_not_depend_on_how_records_are_dealt_or_sites_are_asked():
    matrices, among = deal(digits(), clients=9)

    def chosen(parts, **options):
        return simulate(
            FederatedGreedy(200, 12, similarity=among, **options), sites(parts)
        ).selection

    assert chosen(matrices) == chosen([np.vstack(matrices)]) == chosen(matrices, fraction_train=0.3)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e11])
def test_secure_aggregation_gives_the_plain_selection_with_sites_of_any_size(scale):
    matrices, among = deal(digits(), clients=4, num_items=40)
    weights = [np.full(len(m), scale * 10.0**-n) for n, m in enumerate(matrices)]
    clients = [
        HonestClient(FacilityLocation(*pair)) for pair in zip(matrices, weights, strict=True)
    ]
    plain, masked = (
        simulate(FederatedGreedy(40, 5, similarity=among, secure_aggregation=each), clients)
        for each in (False, True)
    )
    assert masked.selection == plain.selection


def test_a_catalogue_of_features_guides_it_and_a_large_one_is_sampled(monkeypatch):
    rng = np.random.default_rng(0)
    catalogue, records = load_catalogue(rng.normal(size=(300, 3))), rng.normal(1, 1, (3, 200, 3))
    objectives = [load_site(each, catalogue) for each in records]
    monkeypatch.setattr(geometry, "MAX_PAIRS", 300 * 40)
    result = simulate(FederatedGreedy(300, 8, catalogue), map(HonestClient, objectives))
    assert result.rounds <= 5
    assert quality([each.similarity for each in objectives], result.selection) >= 0.98


@pytest.mark.parametrize(
    "spoil",
    [
        lambda arrays: [-arrays[0], *arrays[1:]],
        lambda arrays: [arrays[0] * np.nan, *arrays[1:]],
        lambda arrays: [arrays[0] + 1e300, *arrays[1:]],
        lambda arrays: [arrays[0][1:], *arrays[1:]],
        lambda arrays: [arrays[0][None], *arrays[1:]],
        lambda arrays: [np.ones(2), np.int32([3, 3]), arrays[-1]],
        lambda arrays: [np.ones(1), np.int32([-1]), arrays[-1]],
        lambda arrays: [np.ones(1), np.int32([10**9]), arrays[-1]],
        lambda arrays: [*arrays[:-1], arrays[-1] + 1],
    ],
)
def test_bad_sums_are_dropped_as_if_the_site_were_silent(spoil):
    matrices, among = deal(digits(), clients=4, num_items=30)

    def tamper(position, request, reply):
        if position == 3 and server_round(request):
            record = reply.content["fitres.parameters"]
            arrays = spoil([array.numpy() for array in record.values()])
            record.clear()
            record.update({str(n): Array(array) for n, array in enumerate(arrays)})
        return [reply]

    strategy = FederatedGreedy(30, 4, similarity=among)
    result = strategy.start(Federation(sites(matrices), tamper))
    assert [site.invalid for site in result.sites] == [0, 0, 0, result.rounds]
    assert result.selection == simulate(strategy, sites(matrices[:3])).selection


def test_a_site_that_crashes_once_is_asked_again():
    class Flaky(HonestClient):
        crashes = 1

        def sums(self, request, rng):
            if self.name == "002" and self.crashes:
                self.crashes -= 1
                raise OSError
            return super().sums(request, rng)

    matrices, among = deal(digits(), clients=3)
    strategy = FederatedGreedy(200, 10, similarity=among)
    result = simulate(strategy, sites(matrices, Flaky))
    assert [entry.valid for entry in result.history[:2]] == [2, 1]
    assert result.selection == simulate(strategy, sites(matrices)).selection
