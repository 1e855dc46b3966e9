"""Which strategy `select` runs, that an app gets the same, and what the selection is worth."""

import itertools

import numpy as np
import pandas as pd
import pytest

from flwr_fsm import HonestClient, load_catalogue, make_strategy, select, simulate
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.site import load_site
from flwr_fsm.errors import InputError

RNG = np.random.default_rng(0)
SHOPS = pd.DataFrame(RNG.uniform(0, 10, (60, 2)), columns=["x", "y"]).assign(
    id=[f"s{n}" for n in range(60)], kind=list("abc") * 20, price=RNG.uniform(1, 4, 60)
)
HOMES = {
    name: pd.DataFrame(RNG.normal(centre, 1.5, (size, 2)), columns=["x", "y"])
    for name, centre, size in (("west", 2, 300), ("east", 8, 40), ("mid", 5, 90), ("far", 9, 20))
}
PLACES = SHOPS[["x", "y"]]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "federated-greedy"),
        ({"objective": "saturated-coverage"}, "federated-greedy"),
        ({"tolerate": 0.3}, "census"),
        ({"tolerate": 0.3, "objective": "saturated-coverage"}, "proportional"),
        ({"epsilon": 1}, "census"),
        ({"epsilon": 1, "tolerate": 0.3}, "census"),
    ],
)
def test_the_strategy_follows_from_tolerate_and_epsilon(options, expected):
    assert select(PLACES, HOMES, 4, **options).settings["strategy"] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 1, "objective": "saturated-coverage"}, "epsilon needs a census"),
        ({"epsilon": 1, "strategy": "proportional"}, "takes no epsilon"),
        ({"tolerate": 0.2, "strategy": "federated-greedy"}, "takes no tolerate"),
        ({"tolerate": 33}, "below 0.5"),
        ({"epsilon": 0}, "epsilon must be"),
        ({"weights": {"wets": 2}}, "Did you mean 'west'"),
    ],
)
def test_a_choice_that_cannot_be_kept_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        select(PLACES, HOMES, 4, **options)


def test_an_app_spends_no_round_on_a_census_that_its_objective_lacks():
    catalogue, objective = load_catalogue(PLACES), "saturated-coverage"
    clients = [
        HonestClient(load_site(homes, catalogue, objective=objective), size=len(homes))
        for homes in HOMES.values()
    ]
    result = simulate(make_strategy(catalogue, 4, tolerate=0, objective=objective), clients)
    rehearsed = select(PLACES, HOMES, 4, objective=objective)
    assert (result.ids, result.rounds) == (rehearsed.selection, rehearsed.rounds)


@pytest.mark.parametrize("tolerate", [0, 0.3])
@pytest.mark.parametrize("equal_sites", [False, True])
def test_make_strategy_selects_as_select_does(tolerate, equal_sites):
    options = {
        "tolerate": tolerate,
        "equal_sites": equal_sites,
        "seed": 3,
        "labelled": ["s1", "s2"],
    }
    options |= {"group_column": "kind", "quotas": 3, "cost_column": "price", "budget": 14}
    options |= {"score_column": "price", "include": "s9", "exclude": "s5"}
    local = select(SHOPS, HOMES, 8, weights={"east": 2.5}, **options)
    catalogue = load_catalogue(SHOPS, layout=Layout(ignore_columns=["kind", "price"]))
    clients = [HonestClient(load_site(homes, catalogue), name=n) for n, homes in HOMES.items()]
    strategy = make_strategy(SHOPS, 8, weights=[1, 2.5, 1, 1], **options)
    assert simulate(strategy, clients).ids == local.selection
    assert SHOPS.price[local.indices].sum() <= 14 and len(local.indices) > 4


def test_what_the_selection_is_worth_matches_brute_force(tmp_path):
    items = np.arange(9.0)[:, None]
    sites = {"a": np.array([[0.1], [0.2], [7.9]]), "b": np.array([[3.1], [4.2], [4.4], [4.1]])}
    result = select(items, sites, 2, metric="euclidean", scale=2, assign=True, out=tmp_path)

    def cover(records, chosen):
        return np.exp(-((records - items[list(chosen)].T) ** 2) / 8).max(axis=1).mean()

    pooled, pairs = np.vstack([*sites.values()]), list(itertools.combinations(range(9), 2))
    assert result.coverage == pytest.approx(max(cover(pooled, pair) for pair in pairs))
    assert result.baselines["random"] == pytest.approx(
        np.mean([cover(pooled, p) for p in pairs]), 0.2
    )
    unasked = select(items, sites, 2, metric="euclidean", scale=2, strategy="catalogue-only")
    assert (unasked.rounds, unasked.coverage) == (0, result.baselines["catalogue_only"])
    assert unasked.coverage < result.coverage
    for row, records in zip(result.sites, sites.values(), strict=True):
        assert row["alone"] == pytest.approx(max(cover(records, pair) for pair in pairs))
    assert {row["id"]: row["stands_for"] for row in result.items} == {0: 2, 4: 5}
    saved = pd.read_csv(tmp_path / "selection-records.csv")
    assert saved[["record", "id"]].to_numpy().T.tolist() == [
        [0, 1, 2, 0, 1, 2, 3],
        [0, 0, *[4] * 5],
    ]


def test_a_census_allows_for_records_that_are_at_hand():
    taken = HOMES["west"][:60]
    pooled = select(PLACES, HOMES, 3, labelled_data=taken, strategy="pooled").coverage
    assert (
        select(PLACES, HOMES, 3, labelled_data=taken, strategy="census").coverage > 0.995 * pooled
    )


def test_under_noise_a_unit_counts_once_and_a_weight_up_to_its_bound():
    items = pd.DataFrame({"id": ["west", "east"], "x": [0.0, 9.0]})
    site = pd.DataFrame({"x": [0.1] * 6 + [9.1] * 2, "patient": [*"aaaaaa", *"bc"]})

    def pick(site, **options):
        return select(items, [site], 1, epsilon=1000, verbose=False, **options).selection

    assert pick(site) == ["west"]
    assert pick(site, unit_column="patient") == ["east"]
    weighted = site.assign(visits=[1] * 6 + [50] * 2)
    assert pick(weighted, weight_column="visits", max_weight=2) == ["west"]
    assert pick(weighted, weight_column="visits", max_weight=50) == ["east"]
    with pytest.raises(InputError, match="--max-weight"):
        pick(weighted, weight_column="visits")
    with pytest.raises(InputError, match="only with epsilon"):
        select(items, [site], 1, unit_column="patient")
