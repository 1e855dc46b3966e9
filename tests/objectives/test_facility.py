import numpy as np
import pytest
from scipy import sparse

from flwr_fsm.errors import InputError
from flwr_fsm.objectives import (
    Coverage,
    FacilityLocation,
    FeatureBased,
    ProbabilisticCoverage,
    SaturatedCoverage,
    WeightedSum,
    matrix,
)
from flwr_fsm.objectives.kernels import compiled

SIMILARITY = np.random.default_rng(0).random((300, 41), dtype=np.float32)


def test_gains_do_not_depend_on_earlier_calls():
    rng = np.random.default_rng(1)
    weights = rng.lognormal(0, 3, 300)
    walker, chosen = FacilityLocation(SIMILARITY, weights), set()
    for _ in range(200):
        chosen ^= set(rng.choice(12, rng.integers(1, 3)).tolist())
        fresh = FacilityLocation(SIMILARITY, weights)
        assert np.array_equal(walker.gains(list(chosen)), fresh.gains(list(chosen)))
        assert walker.value(list(chosen)) == fresh.value(list(chosen))


def test_answers_do_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 1000)
    x, answers = np.full(41, 0.1), []
    for threads in (1, 3):
        monkeypatch.setattr(compiled, "num_threads", lambda threads=threads: threads)
        f = FacilityLocation(SIMILARITY)
        answers.append([f.gains([3]), f.gradient(x, np.random.default_rng(0)), f.exact_gradient(x)])
    assert np.array_equal(*answers)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, ">f4", np.uint8])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("held", [0, 10**6])
def test_mapped_files_read_like_arrays(tmp_path, monkeypatch, dtype, order, held):
    array = np.array(SIMILARITY * 100, dtype=dtype, order=order)
    expected = FacilityLocation(array.tolist()).gains([1, 5])
    np.save(tmp_path / "site.npy", array)
    monkeypatch.setattr(matrix, "MAX_HELD_ENTRIES", held)
    mapped = FacilityLocation(np.load(tmp_path / "site.npy", mmap_mode="r"))
    assert np.array_equal(mapped.gains([1, 5]), expected)


@pytest.mark.parametrize(
    "hold",
    [sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_array],
)
def test_sparse_formats_read_like_arrays(hold):
    array = SIMILARITY * (SIMILARITY > 0.8)
    assert np.array_equal(
        FacilityLocation(hold(array)).gains([2]), FacilityLocation(array).gains([2])
    )


def test_unsorted_and_repeated_sparse_entries_are_summed_in_a_copy():
    array = sparse.csr_array((np.float32([1, 2, 4]), [2, 0, 2], [0, 3]), shape=(1, 3))
    assert FacilityLocation(array).gains([0]).tolist() == [0, 0, 3]
    assert array.indices.tolist() == [2, 0, 2]


def test_a_sparse_matrix_is_never_made_dense():
    objective = FacilityLocation(sparse.eye_array(10**6))  # 4 TB if it were
    assert objective.gains([1])[:3].tolist() == [1, 0, 1]


def test_strided_views_and_negative_zero():
    view = SIMILARITY[::-2, ::3]
    assert FacilityLocation(view).gains([]) == pytest.approx(view.sum(axis=0))
    assert FacilityLocation([[-0.0, 2.0]]).gradient([1, 0]).tolist() == [0, 2]


def test_float32_is_not_copied():
    assert np.shares_memory(FacilityLocation(SIMILARITY).similarity, SIMILARITY)


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_units_do_not_matter(scale):
    expected = FacilityLocation(SIMILARITY).gains([0])
    scaled = FacilityLocation(SIMILARITY * scale, np.full(300, scale**2))
    assert scaled.gains([0]) / scale**3 == pytest.approx(expected, rel=1e-5)


def test_a_weight_counts_like_copies_of_the_record():
    counts = np.arange(300) % 4
    copies = FacilityLocation(SIMILARITY.repeat(counts, axis=0))
    assert FacilityLocation(SIMILARITY, counts).gains([7]) == pytest.approx(copies.gains([7]))


def test_a_baseline_conditions_on_items_already_at_hand():
    whole = FacilityLocation(SIMILARITY)
    conditioned = FacilityLocation(SIMILARITY, baseline=whole.best_similarity([0, 1]))
    assert conditioned.value([5]) == pytest.approx(whole.value([0, 1, 5]) - whole.value([0, 1]))
    assert np.array_equal(conditioned.gains([5]), whole.gains([0, 1, 5]))


@pytest.mark.parametrize("kind", [FacilityLocation, SaturatedCoverage, ProbabilisticCoverage])
def test_no_records_is_worth_nothing(kind):
    empty = kind(np.empty((0, 4)))
    assert empty.value([1]) == 0
    assert not empty.gains([1]).any() and not empty.gradient(np.full(4, 0.5)).any()


@pytest.mark.parametrize("hold", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("entry", "words"), [(np.nan, "NaN"), (-0.5, "-0.5.*negative"), (np.inf, "inf"), (1e300, "inf")]
)
def test_a_bad_entry_is_located(monkeypatch, hold, entry, words):
    monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 1000)
    array = np.where(SIMILARITY > 0.5, SIMILARITY, np.float64(0))
    array[211, 17] = entry
    for kind in (FacilityLocation, FeatureBased):
        with pytest.raises(InputError, match=f"row 211, column 17 is {words}"):
            kind(hold(array))


def damaged():
    array = sparse.csr_array(np.eye(3))
    array.indices[1] = 99
    return array


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: FacilityLocation([1.0, 2.0]), r"shape \(2,\)"),
        (lambda: FacilityLocation([[1.0], [1.0, 2.0]]), "matrix of numbers"),
        (lambda: FacilityLocation([["a"]]), "real numbers"),
        (lambda: FacilityLocation([[1j]]), "real numbers"),
        (lambda: FacilityLocation(np.empty((3, 0))), "column for each item"),
        (lambda: FacilityLocation(sparse.coo_array((10**12, 3))), "the limit is"),
        (lambda: FacilityLocation(damaged()), "damaged"),
        (lambda: FacilityLocation(np.eye(3), [1, 1]), "weights must be 3 numbers"),
        (lambda: FacilityLocation(np.eye(3), [1, -1, 1]), "entry 1 is -1"),
        (lambda: FacilityLocation(np.eye(3), baseline=[0, 0, np.nan]), "baseline.*entry 2"),
        (lambda: Coverage([[0.5]]), "only 0 and 1"),
        (lambda: ProbabilisticCoverage([[1.5]]), "from 0 to 1"),
        (lambda: SaturatedCoverage([[1]], saturation=0), "saturation"),
        (lambda: FeatureBased([[1]], concave="square"), "concave"),
        (lambda: WeightedSum([]), "one catalogue"),
        (lambda: WeightedSum([Coverage([[1]]), Coverage([[1, 0]])]), r"\[1, 2\]"),
    ],
)
def test_bad_input_gets_a_clear_error(build, words):
    with pytest.raises(InputError, match=words):
        build()
