import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from flwr_fsm.data import site_cache
from flwr_fsm.data.catalogue import Catalogue, load_catalogue
from flwr_fsm.data.feature_cache import cached
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.site import load_site
from flwr_fsm.data.site_cache import keep_catalogue, kept_catalogue, open_site
from flwr_fsm.errors import InputError

RNG = np.random.default_rng(0)
ITEMS = pd.DataFrame(RNG.random((12, 3)), columns=list("abc"), index=list("pqrstuvwxyzé"))
RECORDS = pd.DataFrame(RNG.random((30, 4)), columns=[*"abc", "weights"])
FILES = "records.csv", "items.csv"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLWR_FSM_CACHE", str(tmp_path / "cache"))
    RECORDS.to_csv("records.csv", index=False)
    ITEMS.to_csv("items.csv")
    return tmp_path / "cache"


def same(site, expected):
    return np.allclose(site.objective.gains([1]), expected.gains([1]), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("held", [10**6, 0])
@pytest.mark.parametrize("objective", ["facility-location", "saturated-coverage", "feature-based"])
def test_the_second_call_reads_no_data_and_answers_alike(monkeypatch, objective, held):
    monkeypatch.setattr(site_cache, "MAX_HELD_ENTRIES", held)
    options = {"metric": "standardized", "scale": 0.5}
    catalogue = load_catalogue(ITEMS, **options)
    expected = load_site(RECORDS, catalogue, objective=objective)
    first = open_site(*FILES, objective=objective, **options)
    monkeypatch.setattr(site_cache, "load_records", None)
    second = open_site(*FILES, objective=objective, **options)
    assert first.fingerprint == second.fingerprint == catalogue.fingerprint
    assert same(first, expected) and same(second, expected)


@pytest.mark.parametrize("name", ["dense.npy", "sparse.npz"])
def test_precomputed_similarities(name):
    matrix = RNG.random((5, 12))
    np.save("dense.npy", matrix)
    sparse.save_npz("sparse.npz", sparse.csr_array(matrix))
    for _ in range(2):
        site = open_site(name, "items.csv", metric="precomputed")
        np.testing.assert_allclose(site.objective.gains([]), matrix.sum(axis=0), rtol=1e-6)


COSTS = RNG.random((5, 12)) * 9
PAIRS = pd.DataFrame(COSTS, columns=ITEMS.index).melt(
    var_name="item", value_name="km", ignore_index=False
)


@pytest.mark.parametrize(
    ("options", "similarity"),
    [
        ({"metric": "distance"}, COSTS.max(axis=1, keepdims=True) - COSTS),
        ({"metric": "distance", "scale": 4}, (1 - COSTS / 4).clip(0)),
        ({"metric": "distance", "radius": 4}, COSTS <= 4),
        ({"metric": "precomputed"}, COSTS),
    ],
)
@pytest.mark.parametrize("name", ["long.csv", "wide.npy"])
def test_a_sent_catalogue_says_how_to_read_costs(monkeypatch, name, options, similarity):
    PAIRS.to_csv("long.csv", index_label="customer")
    np.save("wide.npy", COSTS)
    sent = keep_catalogue(load_catalogue(ITEMS, **options).to_arrays())
    for _ in range(2):
        gains = open_site(name, sent).objective.gains([])
        np.testing.assert_allclose(gains, similarity.sum(axis=0), rtol=1e-6)
        monkeypatch.setattr(site_cache, "load_records", None)


def test_a_site_may_skip_the_refusals_that_depend_on_its_records():
    np.save("far.npy", RECORDS[list("abc")] * 1000)
    np.save("costs.npy", COSTS)
    bare = keep_catalogue(load_catalogue(list(ITEMS.index)).to_arrays())
    assert open_site("costs.npy", bare, metric="precomputed").objective.num_items == 12
    for files, words in (
        (("far.npy", FILES[1]), "no item is near"),
        (("costs.npy", bare), "distances"),
    ):
        assert open_site(*files, check=False).objective.num_items == 12
        with pytest.raises(InputError, match=words):
            open_site(*files)


def test_a_radius_and_the_order_of_a_place_travel_with_the_catalogue():
    items = pd.DataFrame({"lng": [179.9, 170.0], "lat": [-17.0, -17.0]})
    catalogue = load_catalogue(items, radius=50)
    pd.DataFrame({"Latitude": [-17.1, -17.0], "Longitude": [-179.9, 175.0]}).to_csv("a.csv")
    site = open_site("a.csv", keep_catalogue(catalogue.to_arrays()))
    assert site.objective.gains([]).tolist() == [1, 0]
    assert site.fingerprint == catalogue.fingerprint != load_catalogue(items, radius=5).fingerprint


def test_only_the_owner_can_read_it(cache):
    mask = os.umask(0)
    try:
        open_site(FILES[0], keep_catalogue(load_catalogue(ITEMS).to_arrays()))
    finally:
        os.umask(mask)
    assert len(list(cache.rglob("*.npy"))) == 2
    assert not any(path.stat().st_mode & 0o077 for path in cache.rglob("*"))


def test_an_edit_that_keeps_size_and_date_rebuilds_and_removes_the_old(cache):
    open_site(*FILES)
    before = (path := cache.parent / "records.csv").stat()
    swapped = RECORDS.rename(columns={"a": "b", "b": "a"})
    swapped.to_csv(path, index=False)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert same(open_site(*FILES), load_site(swapped, load_catalogue(ITEMS)))
    assert len(list(cache.rglob("similarity.npy"))) == 1


def test_any_difference_in_the_catalogue_changes_the_fingerprint(cache):
    sites = [open_site(*FILES, **each) for each in ({}, {"metric": "cosine"}, {"scale": 2})]
    for items in (ITEMS[::-1], ITEMS.rename({"p": "P"}), ITEMS + 1e-5, ITEMS[1:]):
        items.to_csv("items.csv")
        sites.append(open_site(*FILES))
    assert len({site.fingerprint for site in sites}) == len(sites)
    assert len(list(cache.rglob("similarity.npy"))) == site_cache.KEPT_PER_FILE


@pytest.mark.parametrize("name", ["similarity.npy", "weights.npy", "entry.json"])
def test_a_damaged_cache_is_rebuilt(cache, name):
    expected = load_site(RECORDS, load_catalogue(ITEMS))
    open_site(*FILES)
    path = next(cache.rglob(name))
    path.write_bytes((whole := path.read_bytes())[:-9])
    assert same(open_site(*FILES), expected)
    assert path.read_bytes() == whole


@pytest.mark.parametrize("name", ["similarity.npy", "weights.npy", "entry.json"])
def test_no_changed_bit_is_trusted(cache, name):
    open_site(*FILES)
    whole = (path := next(cache.rglob(name))).read_bytes()
    for at in np.linspace(0, len(whole) - 1, 12).astype(int):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert open_site(*FILES).records is not None
        assert path.read_bytes() == whole


def test_damaged_embeddings_are_computed_again(cache):
    cached("ones", [], lambda: np.ones(9))
    path = next(cache.rglob("ones*.npy"))
    path.write_bytes(path.read_bytes()[:-1] + b"\0")
    assert cached("ones", [], lambda: np.ones(9)).tolist() == [1] * 9
    assert cached("ones", [], pytest.fail).tolist() == [1] * 9


def test_a_damaged_copy_of_the_servers_catalogue_is_forgotten():
    catalogue = load_catalogue(ITEMS)
    path = keep_catalogue(catalogue.to_arrays())
    features = catalogue.to_arrays()["features"].tobytes()
    path.write_bytes(path.read_bytes().replace(features, bytes([features[0] ^ 1]) + features[1:]))
    with pytest.raises(site_cache.LostCatalogueError):
        open_site(FILES[0], path)
    assert kept_catalogue(catalogue.fingerprint) is None


def test_a_site_works_without_a_cache(cache):
    cache.write_text("not a folder")
    with pytest.warns(UserWarning, match="read again for every message"):
        assert same(open_site(*FILES), load_site(RECORDS, load_catalogue(ITEMS)))


def test_deleted_data_is_not_served(cache):
    open_site(*FILES)
    (cache.parent / "records.csv").unlink()
    with pytest.raises(InputError, match="no such file"):
        open_site(*FILES)
    assert not list(cache.rglob("*.npy"))


def test_a_warm_site_imports_no_reader():
    open_site(*FILES)
    code = (
        f"import sys; from flwr_fsm.data.site_cache import open_site; open_site(*{FILES});"
        "print(*{'pandas', 'pyarrow', 'scipy.sparse', 'PIL', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_a_catalogue_from_the_server_is_kept_under_its_own_fingerprint(cache):
    catalogue = load_catalogue(ITEMS)
    assert kept_catalogue(catalogue.fingerprint) is kept_catalogue("../../items.csv") is None
    path = keep_catalogue(catalogue.to_arrays())
    assert kept_catalogue(catalogue.fingerprint) == path
    site = open_site(FILES[0], path)
    assert site.fingerprint == catalogue.fingerprint
    assert same(site, load_site(RECORDS, catalogue))
    for shift in range(12):
        last = keep_catalogue(load_catalogue(ITEMS + shift).to_arrays())
    assert last.exists() and len(list(last.parent.iterdir())) == site_cache.KEPT_CATALOGUES


@pytest.mark.parametrize(
    ("column", "options", "words"),
    [
        ("patient_id", {}, "looks like an id"),
        ("income", {"layout": Layout(ignore_columns="income")}, "ruled out"),
        ("income", {"layout": Layout(feature_columns=list("abc"))}, "ruled out"),
        ("income", {"metric": "cosine"}, "the server's metric is euclidean"),
    ],
)
def test_a_server_cannot_overrule_the_site(column, options, words):
    RECORDS.assign(patient_id=range(30), income=1.5).to_csv("records.csv", index=False)
    catalogue = Catalogue((0, 1), np.array([[0.0], [9.0]]), "euclidean", (column,))
    with pytest.raises(InputError, match=words):
        open_site(FILES[0], keep_catalogue(catalogue.to_arrays()), **options)
    assert kept_catalogue(catalogue.fingerprint) is None


@pytest.mark.parametrize(
    "change",
    [
        {"format": 99},
        {"ids": ["p"] * 12},
        {"ids": [[n] for n in range(12)]},
        {"metric": "pickle"},
        {"metric": "cosine", "scale": -1},
        {"scale": "wide"},
        {"radius": 5},
        {"metric": "haversine"},
        {"id_column": 3},
        {"columns": [1, 2, 3]},
        {"columns": ["a"]},
        {"embedding": {"model": "m", "side": 10**6, "files_digest": ""}},
        {"features": np.full((12, 3), np.nan)},
        {"features": np.zeros(12)},
        {"features": np.zeros((12, 3), "U1")},
        {"about": np.zeros(3, np.uint8)},
    ],
)
def test_a_damaged_catalogue_is_refused(change):
    arrays = load_catalogue(ITEMS).to_arrays()
    about = json.loads(arrays["about"].tobytes())
    about |= {key: value for key, value in change.items() if key in about}
    arrays["about"] = np.frombuffer(json.dumps(about).encode(), np.uint8)
    with pytest.raises(InputError, match="damaged"):
        keep_catalogue(arrays | {key: change[key] for key in change if key in arrays})
