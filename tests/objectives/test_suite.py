"""What every objective must satisfy. To cover a new one, add a line to `CASES`."""

import copy
import itertools
import math

import numpy as np
import pytest
from scipy import sparse

from flwr_fsm import objectives
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import (
    Coverage,
    FacilityLocation,
    FeatureBased,
    ItemScores,
    Objective,
    ProbabilisticCoverage,
    SaturatedCoverage,
    SetFunction,
    WeightedSum,
    check_objective,
    greedy,
    matrix,
)

RECORDS = 150


def facility(m, w, s):
    return w @ m[:, s].max(axis=1, initial=0)


def rooted(m, w, s):
    return w @ np.sqrt(m[:, s].sum(axis=1))


# Each case is (build, formula), over a matrix m, weights w and a selection s. `hold` gives the
# matrix the layout under test.
CASES = {
    "facility": (lambda hold, m, w: FacilityLocation(hold(m), w), facility),
    "conditioned": (
        lambda hold, m, w: FacilityLocation(hold(m), w, baseline=m[:, 0] / 2 + 0.1),
        lambda m, w, s: w @ np.maximum(m[:, s].max(axis=1, initial=0) - m[:, 0] / 2 - 0.1, 0),
    ),
    "coverage": (
        lambda hold, m, w: Coverage(hold(m > 0.7), w),
        lambda m, w, s: w @ (m[:, s] > 0.7).any(axis=1),
    ),
    "probabilistic": (
        lambda hold, m, w: ProbabilisticCoverage(hold(m), w),
        lambda m, w, s: w @ (1 - (1 - m[:, s]).prod(axis=1)),
    ),
    "saturated": (
        lambda hold, m, w: SaturatedCoverage(hold(m), w, saturation=0.3),
        lambda m, w, s: w @ np.minimum(m[:, s].sum(axis=1), 0.3 * m.sum(axis=1)),
    ),
    "sqrt": (lambda hold, m, w: FeatureBased(hold(m.T), w), rooted),
    "log": (
        lambda hold, m, w: FeatureBased(hold(m.T), w, "log"),
        lambda m, w, s: w @ np.log(1 + m[:, s].sum(axis=1)),
    ),
    "scores": (lambda hold, m, w: ItemScores(w @ m), lambda m, w, s: (w @ m)[s].sum()),
    "function": (lambda hold, m, w: SetFunction(lambda s: rooted(m, w, s), m.shape[1]), rooted),
    "sum": (
        lambda hold, m, w: WeightedSum(
            [FacilityLocation(hold(m), w), FeatureBased(hold(m.T), w)], [2, 0.5]
        ),
        lambda m, w, s: 2 * facility(m, w, s) + 0.5 * rooted(m, w, s),
    ),
}
LAYOUTS = {
    "dense": np.array,
    "fortran": np.asfortranarray,
    "sparse": sparse.csr_array,
    "blocks": np.array,
}


@pytest.fixture(params=itertools.product(CASES, LAYOUTS), ids="-".join)
def make(request, monkeypatch):
    """Return a function from a catalogue size to an objective and its formula."""
    name, layout = request.param
    build, formula = CASES[name]
    if layout == "blocks":
        monkeypatch.setattr(matrix, "MAX_HELD_ENTRIES", 0)
        monkeypatch.setattr(matrix, "BLOCK_ENTRIES", 700)
        monkeypatch.setenv("OMP_NUM_THREADS", "1")

    def make(num_items):
        rng = np.random.default_rng(num_items)
        m = rng.random((RECORDS, num_items)).round(1) * (rng.random((RECORDS, num_items)) < 0.6)
        m[[3, -1]] = m[:, 33:34] = 0
        w = rng.random(RECORDS) * 5 * (rng.random(RECORDS) < 0.9)
        return build(LAYOUTS[layout], m, w), lambda s: formula(m, w, list(s))

    return make


def difference(f, s, e):
    return f({*s, e}) - f(set(s) - {e})


def test_every_exported_objective_has_a_case():
    m = np.eye(3)
    covered = {type(build(np.array, m, np.ones(3))) for build, _ in CASES.values()}
    exported = [getattr(objectives, name) for name in objectives.__all__]
    assert covered == {c for c in exported if isinstance(c, type) and Objective in c.__mro__[1:]}


def test_value_and_gains_follow_the_formula_along_any_path(make):
    objective, f = make(37)
    for s in ([], [4], [4, 9, 30], [9, 30, 2], [9, 30], [36, 0], list(range(37)), [], [5, 5]):
        assert objective.value(s) == pytest.approx(f(set(s)), rel=1e-6)
        gains = objective.gains(s)
        assert gains == pytest.approx([f({*s, e}) - f(set(s)) for e in range(37)], abs=1e-4)
        assert not gains[s].any()
        assert objective.gains_of(s, [30, 1]) == pytest.approx(gains[[30, 1]])
        gains[:] = -1  # the caller owns what it gets


def test_an_item_that_no_record_cares_for_gains_exactly_nothing(make):
    objective, _ = make(37)
    assert [objective.gains(s)[33] for s in ([], [4, 9], [9, 2, 11])] == [0, 0, 0]


def test_it_is_monotone_and_submodular(make):
    assert check_objective(make(20)[0], trials=30).faults == {}


def test_gradient_at_a_corner_is_the_difference(make):
    objective, f = make(37)
    for s in ([], [7], [1, 2, 20, 36]):
        x = np.isin(np.arange(37), s).astype(float)
        expected = [difference(f, s, e) for e in range(37)]
        assert objective.gradient(x) == pytest.approx(expected, abs=1e-3)


def test_gradient_averages_ten_sets(make):
    objective, f = make(19)
    x = np.linspace(0.05, 0.6, 19)
    sets = [np.flatnonzero(row) for row in np.random.default_rng(1).random((10, 19)) < x]
    expected = [np.mean([difference(f, s, e) for s in sets]) for e in range(19)]
    assert objective.gradient(x, np.random.default_rng(1)) == pytest.approx(expected, abs=1e-3)


def test_gradients_match_enumeration(make):
    objective, f = make(5)
    x = np.array([0.3, 0.0, 1.0, 0.7, 0.1])
    expected = np.zeros(5)
    for flags in itertools.product([0, 1], repeat=5):
        chance = math.prod(np.where(flags, x, 1 - x))
        expected += [chance * difference(f, np.flatnonzero(flags), e) for e in range(5)]
    rng = np.random.default_rng(0)
    sampled = np.mean([objective.gradient(x, rng) for _ in range(60)], axis=0)
    assert sampled == pytest.approx(expected, rel=0.05)
    if isinstance(objective, FacilityLocation | ItemScores):
        for _ in range(2):  # the second call reuses the sorted rows
            assert objective.exact_gradient(x) == pytest.approx(expected, rel=1e-5)
    else:
        with pytest.raises(InputError, match="no closed form"):
            objective.exact_gradient(x)


def test_greedy_takes_the_largest_gain_after_the_required_items(make):
    objective, f = make(70)
    solution = greedy(objective, 6, include=[11], exclude=[0, 1])
    chosen = solution.selection.tolist()
    assert chosen[0] == 11 and len(set(chosen) - {0, 1}) == 6
    for size in range(1, 6):
        best = max(f({*chosen[:size], e}) for e in range(2, 70))
        assert f(chosen[: size + 1]) == pytest.approx(best, rel=1e-6)
    assert solution.gains.cumsum() == pytest.approx([f(chosen[: k + 1]) for k in range(6)])
    assert solution.value == pytest.approx(f(chosen))


def test_a_copy_gives_the_same_answers(make):
    objective, _ = make(9)
    before = objective.gains([1, 2])
    assert np.array_equal(copy.deepcopy(objective).gains([1, 2]), before)


def test_bad_arguments_are_refused(make):
    objective, _ = make(9)
    for method in (objective.value, objective.gains):
        for selection in ([9], [-1], [0.5], [[1, 2]], [True]):
            with pytest.raises(InputError, match="selection"):
                method(selection)
    for x in (np.zeros(8), np.full(9, np.nan), np.full(9, 1.5), np.full(9, -0.5)):
        with pytest.raises(InputError, match="x must"):
            objective.gradient(x)


def test_margins_are_the_first_and_second_differences(make):
    objective, f = make(12)
    chosen, listed = {7, 2, 9, 4}, [9, 2, 4, 11, 0, 5, 3]
    margins = objective.margins(np.array([7, 2, 9, 4]), np.array(listed))

    def change(item, base):
        return abs(f(base ^ {item}) - f(base))

    assert margins.value == pytest.approx(f(chosen))
    others = [item for item in range(12) if item != 7]
    assert margins.changes[others] == pytest.approx([change(e, chosen) for e in others], abs=1e-4)
    for (a, b), found in zip(itertools.combinations(listed, 2), margins.overlaps, strict=True):
        if {a, b} <= chosen and not isinstance(objective, FacilityLocation):
            continue
        exact = abs(change(b, chosen ^ {a}) - change(b, chosen))
        assert found == pytest.approx(exact, abs=1e-4)
