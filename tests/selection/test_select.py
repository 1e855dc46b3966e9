"""`select`, against a plain greedy loop and against problems whose answer is known."""

import itertools
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from flwr_fsm import Matroid, select
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import SetFunction
from flwr_fsm.selection.rehearsal import CENTRALIZED
from flwr_fsm.strategies import STRATEGIES

RNG = np.random.default_rng(0)
ITEMS, SITES = RNG.random((25, 4)), [RNG.random((size, 4)) for size in (30, 50, 20)]
RECORDS = np.vstack(SITES)
COSINES = 1 - cdist(RECORDS, ITEMS, "cosine")

# Three towns. In each, the item "-0" stands at the centre and the others ever further out.
TOWNS = {"north": (0, 10), "east": (10, 0), "west": (-10, 0)}
PLACES = pd.DataFrame(
    {"id": f"{town}-{n}", "x": x + n + 0.5, "y": y + 0.5, "town": town}
    for town, (x, y) in TOWNS.items()
    for n in range(3)
)
HOMES = {
    town: pd.DataFrame(RNG.normal(np.add(centre, 0.5), 0.1, (20, 2)), columns=["x", "y"])
    for town, centre in TOWNS.items()
}
CENTRES = {"north-0", "east-0", "west-0"}


def plain_greedy(value, rank, num_items=25):
    chosen = []
    for _ in range(rank):
        rest = [item for item in range(num_items) if item not in chosen]
        chosen.append(max(rest, key=lambda item: value([*chosen, item])))
    return chosen, np.diff([0, *(value(chosen[:n]) for n in range(1, rank + 1))])


def agrees(result, value):
    chosen, gains = plain_greedy(value, len(result.selection))
    assert result.selection == chosen
    np.testing.assert_allclose(result.gains, gains, atol=1e-5)


@pytest.mark.parametrize(
    ("metric", "scale", "similarity"),
    [
        ("cosine", None, COSINES),
        ("euclidean", 0.4, np.exp(-cdist(RECORDS, ITEMS, "sqeuclidean") / 0.32)),
        ("manhattan", 0.4, np.exp(-cdist(RECORDS, ITEMS, "cityblock") / 0.4)),
        ("standardized", 1, np.exp(-(cdist(RECORDS, ITEMS, "se", V=ITEMS.var(0)) ** 2) / 2)),
    ],
)
def test_metrics_gains_and_coverage_follow_their_formulas(metric, scale, similarity):
    result = select(ITEMS, SITES, 4, metric=metric, scale=scale, strategy="pooled")
    agrees(result, lambda chosen: similarity[:, chosen].max(axis=1).mean())
    best = np.split(similarity[:, result.selection].max(axis=1), [30, 80])
    assert [site["records"] for site in result.sites] == [30, 50, 20]
    assert [site["coverage"] for site in result.sites] == pytest.approx([*map(np.mean, best)])
    assert result.coverage == pytest.approx(sum(result.gains))


SHARP = COSINES**40
VALUES = {
    "facility-location": lambda s: SHARP[:, s].max(1).mean(),
    "probabilistic-coverage": lambda s: (1 - (1 - SHARP[:, s]).prod(1)).mean(),
    "saturated-coverage": lambda s: np.minimum(SHARP[:, s].sum(1), 0.1 * SHARP.sum(1)).mean(),
}


@pytest.mark.parametrize("name", VALUES)
def test_objectives_over_similarities(name):
    options = {"metric": "precomputed", "objective": name, "strategy": "pooled"}
    agrees(select(ITEMS, np.split(SHARP, 2), 4, **options), VALUES[name])


def test_coverage_and_feature_based():
    covers = np.tril(np.ones((4, 4))) - np.eye(4, k=-3)
    options = {"metric": "precomputed", "objective": "coverage", "strategy": "pooled"}
    assert select(list("abcd"), [covers], 2, **options).coverage == 1
    result = select(ITEMS, SITES, 4, objective="feature-based", strategy="pooled")
    agrees(result, lambda chosen: np.sqrt(ITEMS[chosen].sum(axis=0)) @ RECORDS.mean(axis=0))


def test_word_counts_stay_sparse():
    def widen(rows):
        return sparse.hstack([sparse.csr_array(rows), sparse.csr_array((len(rows), 10**7))])

    result = select(widen(ITEMS), map(widen, SITES), 4, strategy="pooled")
    agrees(result, lambda chosen: COSINES[:, chosen].max(axis=1).mean())


def test_local_search_finds_the_optimum():
    best = max(map(VALUES["facility-location"], itertools.combinations(range(25), 3)))
    result = select(ITEMS, [SHARP], 3, metric="precomputed", strategy="pooled-search")
    assert result.coverage == pytest.approx(best)


def test_what_is_labelled_counts_as_selected():
    options = {"metric": "cosine", "strategy": "pooled"}
    at_hand = COSINES[:, [3, 8]].max(axis=1).mean()
    for known in ({"labelled": [3, 8]}, {"labelled": [3], "labelled_data": ITEMS[[8]]}):
        result = select(ITEMS, SITES, 3, **known, **options)
        agrees(result, lambda chosen: COSINES[:, [3, 8, *chosen]].max(axis=1).mean() - at_hand)
        assert result.coverage == pytest.approx(at_hand + sum(result.gains))
    matrix = select(ITEMS, [COSINES], 3, labelled=[3, 8], metric="precomputed", strategy="pooled")
    assert matrix.selection == result.selection


def test_scores_are_added_to_coverage():
    frame = pd.DataFrame(ITEMS).add_prefix("f").assign(stars=(stars := RNG.random(25) * 5))
    options = {"metric": "cosine", "strategy": "pooled", "score_weight": 0.3}
    result = select(frame, SITES, 3, score_column="stars", **options)
    agrees(result, lambda s: COSINES[:, s].max(axis=1).mean() + 0.1 * stars[s].sum() / stars.max())


@pytest.mark.parametrize("strategy", ["proportional", "fedcg", "robustfsm", *CENTRALIZED])
def test_the_centre_of_one_town(strategy):
    result = select(PLACES, np.split(HOMES["east"].to_numpy(), 4), 1, strategy=strategy)
    assert (result.selection, result.indices) == (["east-0"], [3])
    assert (result.rounds == 0) == (strategy in CENTRALIZED)


def test_each_town_gets_its_centre_from_separate_tables_or_from_one():
    apart = select(PLACES, HOMES, 3)
    assert set(apart.selection) == CENTRES
    for name, options in (("Site", {}), ("town", {"site_column": "town"})):
        table = pd.concat(HOMES, names=[name]).reset_index(0).sample(frac=1, random_state=0)
        together = select(PLACES, table, 3, **options)
        assert set(together.selection) == CENTRES
        coverage = {site["site"]: site["coverage"] for site in together.sites}
        assert coverage == pytest.approx({site["site"]: site["coverage"] for site in apart.sites})


def test_a_groupby_names_the_sites_and_notes_stand_once():
    table = pd.concat(HOMES, names=["town"]).assign(weight=2.5)
    options = {"scale": np.float32(2), "seed": np.int64(1), "include": None}
    result = json.loads(select(PLACES, table.groupby("town"), 1, **options).to_json())
    assert [site["site"] for site in result["sites"]] == sorted(TOWNS)
    assert result["notes"][-1].startswith("east and 2 more: to weigh the records by 'weight'")


@pytest.mark.parametrize("strategy", [*STRATEGIES, *CENTRALIZED])
def test_every_strategy_keeps_quotas_and_required_items(strategy):
    limits = {"group_column": "town", "quotas": {"west": 0, "*": 2}}
    limits |= {"include": "north-2", "exclude": ["east-0"]}
    result = select(PLACES, HOMES, 3, strategy=strategy, **limits)
    towns = result.to_frame().group.value_counts()
    assert "north-2" in result.selection and "east-0" not in result.selection
    assert "west" not in towns and sorted(towns) == [1, 2]


@pytest.mark.parametrize("strategy", ["proportional", "pooled"])
def test_a_budget_and_a_matroid(strategy):
    priced = PLACES.assign(price=[9.0, 1, 9] * 3)
    result = select(priced, HOMES, 4, strategy=strategy, cost_column="price", budget=3)
    assert set(result.selection) == {"north-1", "east-1", "west-1"}
    assert "only 3 of 4" in result.notes[-1]
    odd_rows = Matroid(lambda chosen: all(item % 2 for item in chosen))
    result = select(PLACES, HOMES, 3, strategy=strategy, constraint=odd_rows)
    assert set(result.selection) == {"north-1", "east-0", "west-1"}


@pytest.mark.parametrize("strategy", ["proportional", "pooled"])
def test_every_record_has_the_same_say_unless_sites_are_made_equal(strategy):
    sites = [HOMES["north"], HOMES["east"][:2], HOMES["east"][2:4]]
    options = {"strategy": strategy, "scale": 1}
    assert select(PLACES, sites, 1, **options).selection == ["north-0"]
    assert select(PLACES, sites, 1, equal_sites=True, **options).selection == ["east-0"]


def test_blocks_give_the_same_result_without_the_memory(monkeypatch):
    items, sites = RNG.normal(size=(2000, 4)), RNG.normal(size=(2, 15_000, 4))
    held = select(items, sites, 2).to_json()
    monkeypatch.setattr("flwr_fsm.selection.goal.HELD_ENTRIES", 0)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    tracemalloc.start()
    by_blocks = select(items, sites, 2).to_json()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert json.loads(by_blocks)["selection"] == json.loads(held)["selection"]
    assert json.loads(by_blocks)["coverage"] == json.loads(held)["coverage"]
    assert peak < 4 * 2000 * 15_000 / 3


COUNT = SetFunction(len, 9)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rank": 10}, "above the catalogue's 9 items"),
        ({"rank": 0}, "rank"),
        ({"seed": -1, "strategy": "pooled"}, "seed"),
        ({"strategy": "proportionl"}, "Did you mean 'proportional'"),
        ({"metric": "cos"}, "unknown metric"),
        ({"metric": "cosine", "scale": 2}, "needs a distance"),
        ({"objective": "coverage"}, "--metric precomputed"),
        ({"objective": "feature-based"}, "below 0"),
        ({"objective": "saturated-coverage", "labelled": "east-0"}, "need facility-location"),
        ({"include": ["south-0"]}, "no item 'south-0'"),
        ({"include": "east-0", "exclude": "east-0"}, "'east-0' must be included"),
        ({"id_column": "nr"}, "no column 'nr'"),
        ({"feature_columns": ["x", "z"]}, "no column 'z'"),
        ({"weight_column": "w"}, "north: there is no column 'w'"),
        ({"quotas": 1}, "go together"),
        ({"group_column": "town", "quotas": {"south": 1}}, "'south'"),
        ({"group_column": "town", "quotas": 0}, "nothing can be selected"),
        ({"constraint": Matroid(lambda chosen: not chosen)}, "no item at all"),
        ({"cost_column": "town", "budget": 1}, "row 0.*'north' is not a finite number"),
        ({"site_column": "town"}, "exactly one"),
        ({"sites": []}, "no sites"),
        ({"sites": [SetFunction(len, 4)]}, "4 items, not the catalogue's 9"),
        ({"sites": [COUNT], "labelled": "east-0"}, "must itself allow"),
        (
            {"catalogue": np.eye(2), "sites": [HOMES["east"], HOMES["west"][["y", "x"]]]},
            "site 1: its columns .* differ",
        ),
    ],
)
def test_refusals(options, words):
    with pytest.raises(InputError, match=words):
        select(**{"catalogue": PLACES, "sites": HOMES, "rank": 2} | options)
