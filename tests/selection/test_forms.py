"""Distances, long tables, text and lists of ids, against answers worked out another way."""

import itertools
import json
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import haversine_distances

from flwr_fsm import load_catalogue
from flwr_fsm import select as federated
from flwr_fsm.data import embedding
from flwr_fsm.data.site_cache import keep_catalogue, open_site
from flwr_fsm.errors import InputError, MissingExtraError

RNG = np.random.default_rng(0)
DEPOTS = list("ABCDEF")
KM, DEMAND = RNG.uniform(1, 50, (20, 6)).round(1), RNG.integers(1, 9, 20)
TRIPS = pd.DataFrame(
    {"town": f"t{town}", "name": depot, "distance": KM[town, at], "demand": DEMAND[town]}
    for town in range(20)
    for at, depot in enumerate(DEPOTS)
).sample(frac=1, random_state=0)
POINTS = pd.DataFrame(RNG.random((9, 2)), columns=["x", "y"])


def select(*arguments, strategy="pooled", **options):
    return federated(*arguments, strategy=strategy, **options)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("sites", "options"),
    [
        ([TRIPS], {}),
        ([TRIPS.assign(site=TRIPS.town.str.len())], {}),
        ([TRIPS[TRIPS.town < "t3"], TRIPS[TRIPS.town >= "t3"]], {}),
        ([pd.DataFrame(KM, columns=DEPOTS).assign(weights=DEMAND)], {"metric": "distance"}),
        (
            [TRIPS.set_axis(list("pqrs"), axis=1).assign(t=0.5)],
            {"metric": "distance", "record_column": "p", "value_column": "r", "weight_column": "s"},
        ),
    ],
)
def test_distances_give_the_p_median(sites, options):
    def mean(chosen):
        return np.average(KM[:, chosen].min(axis=1), weights=DEMAND)

    best = min(itertools.combinations(range(6), 2), key=mean)
    result = select(DEPOTS, sites, 2, strategy="pooled-search", **options)
    assert sorted(result.indices) == list(best)
    assert result.mean_distance == pytest.approx(mean(best))
    assert f"mean distance {mean(best):.4f}" in str(result)
    assert sum(site["records"] for site in result.sites) == 20
    assert result.settings["metric"] == "distance" and result.notes[0].endswith("distance")


def test_pairs_that_are_not_listed_are_out_of_reach_only_if_the_user_says_so():
    near = TRIPS[TRIPS.distance < 25]
    with pytest.raises(InputError, match=f"site 0: {120 - len(near)} pairs.*--scale"):
        select(DEPOTS, [near], 1)
    result = select(DEPOTS, [near], 1, metric="distance", radius=20)
    listed = (KM < 25).any(axis=1)
    served = DEMAND @ (KM <= 20) / DEMAND[listed].sum()
    assert (result.indices, result.coverage) == ([served.argmax()], pytest.approx(served.max()))
    assert f"leaves out {(KM[listed, served.argmax()] >= 25).sum()} records" in result.notes[-1]


def test_a_distance_of_zero_is_listed():
    table = pd.DataFrame({"origin": list("ppqq"), "item": list("ABAB"), "km": [0, 5, 2, 1]})
    assert select(["A", "B"], [table], 1).mean_distance == 1


def test_ratings_in_a_long_table_are_the_sparse_matrix():
    stars = RNG.integers(1, 6, (30, 8)) * (RNG.random((30, 8)) < 0.4)
    stars = stars[stars.any(axis=1)]
    user, film = stars.nonzero()
    long = pd.DataFrame({"userId": user % 8 + 1, "movieId": film + 1, "rating": stars[user, film]})
    long.assign(site=user // 8, timestamp=10**9 + user).to_csv("ratings.csv", index=False)
    films = pd.DataFrame({"movieId": range(1, 9)})
    result, expected = select(films, "ratings.csv", 3), select(films, [sparse.csr_array(stars)], 3)
    assert (result.selection, result.gains) == (expected.selection, pytest.approx(expected.gains))
    assert result.coverage == pytest.approx(stars[:, result.indices].max(axis=1).mean())


SQUARE = abs(np.subtract.outer(*2 * [np.linspace(0, 1, 6)]))


@pytest.mark.parametrize(
    ("sites", "options", "words"),
    [
        ([KM], {}, "site 0: these could be distances"),
        ([SQUARE], {}, "the diagonal is 0"),
        ({"cost": KM / 50}, {}, "the name 'cost'"),
        ([TRIPS.rename(columns={"distance": "minutes"})], {}, "'minutes' goes above 1"),
        ([np.where(KM > 40, 1e9, KM)], {"metric": "distance"}, "dwarfs.*--scale"),
        ([-KM], {"metric": "distance"}, "row 0.*negative"),
        ([KM], {"metric": "distance", "radius": 0.5}, "no item or all items within 0.5"),
        ([KM], {"metric": "distance", "objective": "coverage"}, "needs a --scale or a --radius"),
        ([1 - KM / 1e6, np.zeros((3, 6))], {}, "flat"),
        ([TRIPS.replace({"name": {"F": "G"}})], {"item_column": "name"}, "row.*no item 'G'"),
        ([pd.concat([TRIPS, TRIPS[:1]], ignore_index=True)], {}, "row 120.*also in row 0"),
        ([TRIPS.assign(demand=range(1, 121))], {}, "another 'demand'"),
        ([TRIPS.assign(cost=2.5)], {}, "--value-column"),
    ],
)
def test_what_may_be_misread_is_refused(sites, options, words):
    with pytest.raises(InputError, match=words):
        select(DEPOTS, sites, 2, **options)


def test_places_report_their_distance_in_km():
    places = RNG.uniform((60, 175), (75, 185), (60, 2))
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    items = pd.DataFrame(places[:10], columns=["lat", "lon"])
    km = 6371.0088 * haversine_distances(np.radians(places[10:]), np.radians(places[:10]))
    result = select(items, [places[10:]], 2, labelled=[0])
    assert result.mean_distance == pytest.approx(km[:, [0, *result.indices]].min(axis=1).mean())
    result = select(items.assign(beds=RNG.random(10)), [places[10:]], 1, radius=300)
    assert result.coverage == pytest.approx((km <= 300).mean(axis=0).max())


def test_a_site_that_no_item_is_near_is_named():
    table = pd.concat({"north": POINTS, "south": POINTS * 1000}, names=["site"]).reset_index(0)
    with pytest.raises(InputError, match="site 'south': no item is near"):
        select(POINTS, table, 2)
    result = select(POINTS, [POINTS + 0.01, POINTS], 2, scale=1e-4)  # Only the scale is small.
    assert [site["coverage"] for site in result.sites] == pytest.approx([0, 2 / 9], abs=0.01)
    with pytest.raises(InputError, match="every selection is as good as any"):
        select(POINTS, [POINTS + 0.01], 2, scale=1e-4)


def test_a_site_in_a_larger_unit_is_named():
    rng = np.random.default_rng(0)
    depots, homes = rng.uniform(0, 9000, (200, 2)), rng.normal(7000, 500, (50, 2))
    with pytest.raises(InputError, match=r"south: its records lie within 7\.") as refusal:
        select(depots, {"north": homes, "south": homes / 1000}, 2)
    *_, metric, _, scale = str(refusal.value).split()
    assert select(depots, [homes / 1000], 1, metric=metric, scale=float(scale)).coverage > 0.9
    # A village on an axis is in no other unit.
    assert select(depots, [rng.normal((0, 5000), 1, (50, 2))], 1).coverage > 0.9

    people = pd.DataFrame({"age": rng.normal(50, 12, 80), "income": rng.lognormal(11, 0.5, 80)})
    with pytest.raises(InputError, match="site 0: its values of 'income' lie within"):
        select(people, [people.assign(income=people.income / 1000)], 2)
    with pytest.raises(InputError, match="labelled_data: no item is near"):
        select(depots, [homes], 2, labelled_data=homes * 1000)


def test_distances_below_1_are_not_maximized_in_silence():
    np.savez("site.npz", distances=KM / 50)
    assert select(DEPOTS, ["site.npz"], 1).indices == [KM.sum(axis=0).argmin()]
    np.savez("distances.npz", KM / 50)
    rounded = np.where(np.eye(20, 6), 1e-8, KM / 50)
    for site in ("distances.npz", rounded):
        with pytest.raises(InputError, match="could be distances"):
            select(DEPOTS, [site], 1)
    assert "If lower is better" in select(DEPOTS, [KM / 50], 1).notes[-1]
    unlike = TRIPS.rename(columns={"distance": "dissimilarity_score"})
    assert select(DEPOTS, [unlike], 1).indices == [(DEMAND @ KM).argmin()]


def test_a_long_table_assigns_its_records_by_name():
    result = select(DEPOTS, [TRIPS.assign(site=TRIPS.town.str.len())], 6, assign=True)
    nearest = {f"t{town}": DEPOTS[at] for town, at in enumerate(KM.argmin(axis=1))}
    assert {row["record"]: row["id"] for row in result.assignments} == nearest
    with pytest.raises(InputError, match="add a column of 1s"):
        select(DEPOTS, [TRIPS[["town", "name"]]], 1, item_column="name")


@pytest.mark.parametrize(("name", "ids"), [("site", list("abcdefghi")), ("site_id", range(1, 10))])
def test_the_items_may_be_called_sites(name, ids):
    assert select(POINTS.assign(**{name: ids}), [POINTS[4:5]], 1).selection == [ids[4]]


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, 2)])
@pytest.mark.parametrize("index", [True, False])
def test_a_lone_column_of_vectors(rows, index):
    vectors = np.random.default_rng(0).normal(size=(9, 16))
    frame = pd.DataFrame({"v": list(vectors)})[rows]
    frame.to_csv("items.csv", index=index)
    for items in ("items.csv", frame.v.to_numpy()):
        assert select(items, [vectors[4:5]], 1).indices == [frame.index.get_loc(4)]


def test_a_first_row_without_its_vector_is_no_header():
    Path("items.csv").write_text(',Oslo\n"[0.1, 0.2]",Bergen\n"[0.3, 0.1]",Molde\n')
    with pytest.raises(InputError, match="row 1: this row could be column names or data"):
        load_catalogue("items.csv")


@pytest.mark.parametrize("rows", [slice(None), slice(1, None, 2)])
def test_ids_beside_a_saved_index(rows):
    frame = pd.DataFrame({"id": DEPOTS})[rows]
    frame.to_csv("items.csv")
    assert load_catalogue("items.csv").ids == tuple(frame.id)


def test_a_feature_may_also_be_the_cost():
    items = pd.DataFrame({"size": [1.5, 1.6], "price": [2.5, 3.5]})
    options = {"cost_column": "price", "budget": 4, "feature_columns": ["size", "price"]}
    assert select(items, [[[1.5, 3.5]]], 1, metric="euclidean", **options).selection == [1]


def test_an_index_is_not_taken_for_the_ids_beside_it():
    pd.DataFrame({"bad": [7, 8]}).to_csv("bad.csv")
    with pytest.raises(InputError, match=r"bad\.csv: the ids could be its index or 'bad'"):
        select(POINTS, [POINTS], 7, exclude=Path("bad.csv"))
    POINTS[7:].to_csv("bad.csv")
    assert sorted(select(POINTS, [POINTS], 7, exclude=Path("bad.csv")).selection) == [*range(7)]


def test_a_picture_that_no_earlier_run_drew_is_kept():
    Path("selection.png").write_text("mine")
    select(POINTS, [POINTS], 2, out=".")
    assert Path("selection.png").read_text() == "mine"


def test_no_output_of_an_earlier_run_stays():
    select(POINTS, [POINTS], 2, out="out", assign=True)
    assert Path("out/selection-records.csv").exists()
    select(POINTS, [POINTS], 3, out="out", equal_sites=np.True_)
    assert not Path("out/selection-records.csv").exists()


def test_the_notes_say_what_became_a_site_and_what_is_no_weight():
    POINTS.to_csv("items.csv", index=False)
    assert "also counts as a site" in select("items.csv", ["items.csv", POINTS], 1).notes[-1]
    notes = select(POINTS, POINTS.assign(client_id=range(9), demand=2), 1).notes
    assert "site 0: column 'client_id' splits it into 9 sites" in notes
    assert "site 0: to weigh the records by 'demand', pass --weight-column" in notes


@pytest.mark.parametrize(
    ("items", "sites", "words"),
    [
        (POINTS, {1: POINTS, "1": POINTS}, "the same name"),
        (POINTS, None, "expected a path"),
        (POINTS.to_dict("records"), [np.eye(9)], "expected a path"),
    ],
)
def test_python_objects_that_would_be_misread(items, sites, words):
    with pytest.raises(InputError, match=words):
        select(items, sites, 1)


@pytest.mark.parametrize("text", ["{}\n{}\n", "id\n{}\n{}", "\ufeff{}\r\n\r\n{}\r\n", "{},{}\n"])
@pytest.mark.parametrize("ids", [("ID-1", "ID-2"), ("name", "no"), ("a 1.5", "b 2.5"), ("0", "1")])
def test_a_file_of_ids_is_read_as_ids(text, ids):
    Path("ids.txt").write_text(text.format(*ids), encoding="utf-8", newline="")
    items = POINTS[:4].assign(id=[*ids, "p", "q"])
    assert set(select(items, [POINTS], 2, exclude=Path("ids.txt")).selection) == {"p", "q"}


def test_a_misspelt_first_id_is_no_heading():
    Path("ids.txt").write_text("ID-9\nID-1\n")
    with pytest.raises(InputError, match="no item 'ID-9'"):
        select(POINTS[:3].assign(id=["ID-1", "ID-2", "ID-3"]), [POINTS], 1, exclude=Path("ids.txt"))


def test_batches_accumulate():
    batches = [select(POINTS, [POINTS], 3, out="0")]
    for number in (1, 2):
        last = Path(f"{number - 1}/selection.csv")
        batches.append(select(POINTS, [POINTS], 3, labelled=last, out=str(number)))
    assert sorted(item for batch in batches for item in batch.selection) == list(range(9))
    assert select(POINTS, [POINTS], 3, labelled=batches[1]).selection == batches[2].selection
    assert len(json.loads(Path("2/selection.json").read_text())["labelled"]) == 6

    alone = Path("1/selection.csv").rename("second.csv")
    with pytest.raises(InputError, match=r"second\.csv: this batch came after others"):
        select(POINTS, [POINTS], 3, labelled=alone)
    both = select(POINTS, [POINTS], 3, labelled=[Path("0/selection.csv"), alone])
    assert both.selection == batches[2].selection


def test_spellings_of_a_group_or_a_site_are_one():
    names = ["Café noir", "CAFÉ  NOIR", "cafe\u0301\u00a0noir ", "tea", "Tea", "ＴＥＡ"]  # noqa: RUF001
    table = POINTS[:6].assign(kind=names)
    limits = {"group_column": "kind", "quotas": {"café Noir": 1, "TEA": 2}}
    result = select(table, table, 6, site_column="kind", **limits)
    assert sorted(result.to_frame().group) == ["Café noir", "tea", "tea"]
    assert [site["records"] for site in result.sites] == [3, 3]


TOPICS = ("cat", "tax", "sea")
PAGES = ['The cat, "Tom", sat', "A tax; 20, or 30%", "=sea and more sea"]
NOTES = ["my cat", "sea, sand", "a cat again, and again"]


@pytest.fixture
def models(monkeypatch):
    """Stands in for sentence-transformers, with a model that counts three words."""
    loaded = []

    class Model:
        def __init__(self, name):
            loaded.append(name)

        def encode(self, texts, **_):
            return [[text.count(word) for word in TOPICS] for text in texts]

    module = types.SimpleNamespace(SentenceTransformer=Model)
    monkeypatch.setitem(sys.modules, "sentence_transformers", module)
    monkeypatch.setenv("FLWR_FSM_CACHE", "cache")
    Path("notes.txt").write_text("\n\n".join(NOTES))
    yield loaded
    embedding._text_model.cache_clear()


def test_text_as_lines_or_as_a_column(models):
    Path("pages.txt").write_text("\n".join(PAGES))
    pd.DataFrame({"id": list("pqr"), "year": 2020.5, "body": PAGES}).to_csv("pages.csv")
    for catalogue, site, options in (
        ("pages.txt", "notes.txt", {}),
        ("pages.csv", pd.DataFrame({"user": list("abc"), "text": NOTES}), {}),
        (PAGES, NOTES, {}),
        (pd.DataFrame({"a": list("pqr"), "b": PAGES}), "notes.txt", {"text_column": "b"}),
    ):
        result = select(catalogue, [site], 2, model="words", **options)
        assert (result.indices, result.gains) == ([0, 2], pytest.approx([2 / 3, 1 / 3]))
        assert result.items[0]["text"] == PAGES[0]
    assert models == ["words"]


def test_an_unfamiliar_heading_is_not_embedded(models):
    tweets = pd.DataFrame({"Tweet": [f"on {topic}" for topic in TOPICS]})
    tweets.to_csv("indexed.csv")
    tweets.to_csv("bare.csv", index=False)
    with pytest.raises(InputError, match="'Tweet' could be a column name or a text"):
        select("bare.csv", [tweets], 1, model="tiny")
    for path, header in (("bare.csv", True), ("indexed.csv", None)):
        result = select(path, [tweets], 3, model="tiny", header=header)
        assert sorted(item["text"] for item in result.items) == sorted(tweets.Tweet)


def test_a_deployed_site_embeds_its_text_with_its_own_model(models):
    arrays = load_catalogue(PAGES, model="words").to_arrays()
    site = open_site("notes.txt", keep_catalogue(arrays), model="words")
    assert site.objective.gains([]).tolist() == [2, 0, 1]
    with pytest.raises(InputError, match="embedded with 'words', but this site's model"):
        open_site("notes.txt", keep_catalogue(arrays))


def test_text_without_a_model_or_the_extra(models, monkeypatch):
    with pytest.raises(InputError, match="pass --model"):
        select(PAGES, [NOTES], 1)
    np.savetxt("numbers.txt", POINTS)
    with pytest.raises(InputError, match="these are numbers"):
        select("numbers.txt", ["notes.txt"], 1, model="words")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(MissingExtraError, match=r"flwr-fsm\[text\]"):
        select(PAGES, [NOTES], 1, model="words")
