import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from flwr_fsm.errors import InputError
from flwr_fsm.objectives import (
    FacilityLocation,
    Metric,
    ProbabilisticCoverage,
    SaturatedCoverage,
    computed,
    greedy,
    matrix,
)

METRICS = ("cosine", "euclidean", "manhattan")
RNG = np.random.default_rng(0)
CATALOGUE, RECORDS = RNG.normal(size=(37, 7)), RNG.normal(size=(101, 7))


def test_similarities_follow_their_formulas():
    expected = {
        ("cosine", None): (1 - cdist(RECORDS, CATALOGUE, "cosine")).clip(0),
        ("euclidean", 3.0): np.exp(-cdist(RECORDS, CATALOGUE, "sqeuclidean") / 18),
        ("manhattan", 3.0): np.exp(-cdist(RECORDS, CATALOGUE, "cityblock") / 3),
    }
    for settings, similarity in expected.items():
        assert np.allclose(Metric(CATALOGUE, *settings).similarity(RECORDS), similarity, atol=1e-6)


@pytest.mark.parametrize(
    ("centre", "spread"), [((0, 0), 40), ((70, 20), 1), ((-17, 180), 1), ((48, 2), 0.001)]
)
def test_haversine_follows_the_great_circle(centre, spread):
    items, records = (centre + spread * each[:, :2].clip(-2, 2) for each in (CATALOGUE, RECORDS))
    records[:, 1] = (records[:, 1] + 180) % 360 - 180
    km = 6371.0088 * haversine_distances(np.radians(records), np.radians(items))
    faded = Metric(items, "haversine", scale := 100 * spread)
    assert np.allclose(faded.similarity(records), np.exp(-(km**2) / 2 / scale**2), atol=1e-5)
    blocks = faded.matrix(records, hold=False).columns(np.arange(101), np.array([3, 20]))
    assert np.array_equal(blocks.T, faded.similarity(records)[:, [3, 20]])
    served = Metric(items, "haversine", radius=scale).similarity(records)
    assert np.array_equal(served, km <= scale) and 0.1 < served.mean() < 0.9


def test_opposite_vectors_are_least_alike():
    similarity = Metric([[1, 0], [3, 4], [-1, 0]]).similarity([[5, 0]])
    assert similarity[0] == pytest.approx([1, 0.6, 0])


@pytest.mark.parametrize("name", METRICS)
def test_a_record_scores_the_same_at_any_site(name):
    metric = Metric(CATALOGUE, name)
    assert np.array_equal(metric.similarity(RECORDS)[50:51], metric.similarity(RECORDS[50:51]))


@pytest.mark.parametrize("name", ["euclidean", "manhattan"])
def test_units_origin_and_an_outlier_do_not_matter(name):
    expected = Metric(CATALOGUE, name).similarity(RECORDS)
    moved = Metric(CATALOGUE * 50 + 1e9, name).similarity(RECORDS * 50 + 1e9)
    assert np.allclose(moved, expected, atol=1e-5)
    spoiled = Metric(np.vstack([CATALOGUE, np.full(7, 1e12)]), name).similarity(RECORDS)
    assert np.allclose(spoiled[:, :-1], expected, atol=0.05)


@pytest.mark.parametrize("name", METRICS)
def test_identical_items_still_give_a_scale(name):
    assert np.allclose(Metric(np.ones((3, 2)), name).similarity([[1, 1]]), 1)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, pd.DataFrame, sparse.csr_array, sparse.coo_matrix, np.ndarray.tolist],
)
@pytest.mark.parametrize("name", METRICS)
def test_features_may_come_in_any_form(form, name):
    expected = Metric(CATALOGUE, name).similarity(RECORDS)
    for catalogue, records in itertools.product(
        [CATALOGUE, form(CATALOGUE)], [RECORDS, form(RECORDS)]
    ):
        assert np.allclose(Metric(catalogue, name).similarity(records), expected, rtol=0, atol=1e-6)


def test_sparse_words_are_never_made_dense():
    words = sparse.diags_array([1, 1], offsets=[0, 1], shape=(3000, 10**6), dtype=int).tocsr()
    before, metric = words.copy(), Metric(words)
    assert metric.similarity(words[[7]])[0, 5:10] == pytest.approx([0, 0.5, 1, 0.5, 0])
    conditioned = metric.objective(words, labelled=words[[7]])
    assert conditioned.gains([])[[7, 8, 20]] == pytest.approx([0, 1, 2])
    assert (words != before).nnz == 0


@pytest.mark.parametrize("kind", [SaturatedCoverage, ProbabilisticCoverage])
def test_other_objectives_work_by_blocks(kind):
    metric = Metric(CATALOGUE)
    blocks, held = kind(metric.matrix(RECORDS, hold=False)), kind(metric.similarity(RECORDS))
    assert np.array_equal(blocks.gains([3, 9]), held.gains([3, 9]))


@pytest.mark.parametrize(
    "metric", [*(Metric(CATALOGUE, name) for name in METRICS), Metric(sparse.csr_array(CATALOGUE))]
)
def test_blocks_give_the_bits_of_the_matrix_in_memory(monkeypatch, metric):
    weights, x = np.linspace(0, 3, 101), np.full(37, 0.1)
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 500)
    held, blocks = (metric.objective(RECORDS, weights, hold=hold) for hold in (True, False))
    for s in ([], [3], [3, 20, 36], [20, 36, 1], list(range(20))):
        assert np.array_equal(blocks.gains(s), held.gains(s))
        assert blocks.value(s) == held.value(s)
    assert np.array_equal(*(f.gradient(x, np.random.default_rng(0)) for f in (held, blocks)))
    assert np.array_equal(blocks.exact_gradient(x), held.exact_gradient(x))


def test_blocks_never_hold_the_matrix(monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 50_000)
    monkeypatch.setattr(computed, "MAX_HELD_ENTRIES", 0)
    metric, records = Metric(RNG.normal(size=(1000, 4))), RNG.normal(size=(20_000, 4))
    greedy(metric.objective(records[:50]), 3)  # loads the compiled code
    tracemalloc.start()
    greedy(metric.objective(records), 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 1000 * 4 / 10


def test_labelled_items_count_as_already_selected():
    metric = Metric(CATALOGUE, "euclidean")
    whole = FacilityLocation(metric.similarity(RECORDS))
    conditioned = metric.objective(RECORDS, labelled=CATALOGUE[:20])
    assert conditioned.gains([30]) == pytest.approx(whole.gains([*range(20), 30]))
    assert metric.objective(RECORDS, labelled=[]).value([1]) == whole.value([1])


def test_terabytes_are_refused():
    million = np.ones((1_000_000, 1), dtype=np.float32)
    with pytest.raises(InputError, match=r"3,725 GiB.*Metric\.objective"):
        Metric(million).similarity(million)
    with pytest.raises(InputError, match="made dense"):
        Metric(sparse.eye_array(1_000_000), "euclidean")


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Metric(CATALOGUE, "hamming"), "Choose from: cosine"),
        (lambda: Metric(CATALOGUE, "euclidean", scale=0), "scale"),
        (lambda: Metric(CATALOGUE, "euclidean", radius=1), "radius"),
        (lambda: Metric(CATALOGUE, "haversine"), "a latitude and a longitude"),
        (lambda: Metric([[0, 0], [91, 0]], "haversine"), "row 1 is no place"),
        (lambda: Metric(np.empty((0, 3))), "no items"),
        (lambda: Metric([[1, 1], [0, 0]]), "catalogue: row 1 is all zeros"),
        (lambda: Metric(sparse.csr_array([[1, 1], [0, 0]])), "catalogue: row 1 is all zeros"),
        (lambda: Metric(sparse.csr_array([[1, np.nan]])), "catalogue: row 0 holds NaN"),
        (lambda: Metric([[1, 1]]).objective([[1, 2], [1, np.nan]]), "records: row 1 holds NaN"),
        (lambda: Metric([[1, 1]]).objective([[1, 2, 3]]), "3 features, but the catalogue has 2"),
        (lambda: Metric([[1, 1]]).objective([1, 2]), r"shape \(2,\)"),
        (lambda: Metric([[1, 1]]).objective([[1, 2]], labelled=[[1]]), "labelled: 1 features"),
    ],
)
def test_bad_input_gets_a_clear_error(build, words):
    with pytest.raises(InputError, match=words):
        build()
