"""Inputs on which libraries for submodular selection are known to go wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from flwr_fsm import select
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import SetFunction

pytestmark = pytest.mark.parametrize("strategy", ["proportional", "pooled"])

KERNEL = np.random.default_rng(0).random((60, 12)) ** 8
KERNEL[KERNEL < 0.05] = 0


def pick(kernels, rank, strategy, **options):
    items = range(np.shape(kernels[0])[1])
    return select(items, kernels, rank, metric="precomputed", strategy=strategy, **options)


@pytest.mark.parametrize("hold", [np.asfortranarray, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("include", [[], [5]])
def test_the_layout_of_a_kernel_does_not_matter(strategy, hold, include):
    kernels = np.split(KERNEL, 3)
    result = pick([hold(each) for each in kernels], 4, strategy, include=include)
    assert result.selection == pick(kernels, 4, strategy, include=include).selection
    assert result.selection[: len(include)] == include
    assert result.coverage == pytest.approx(KERNEL[:, result.selection].max(axis=1).mean())


@pytest.mark.parametrize("background", [0, 1])
def test_800_of_1000_on_a_flat_kernel_are_distinct(strategy, background):
    rare = np.random.default_rng(0).random((100, 1000)) < 0.005
    kernel = np.where(rare, 1.0 - background, background)
    result = pick(np.split(kernel, 2), 800, strategy)
    assert len(set(result.selection)) == len(result.selection) == 800
    assert result.coverage == pytest.approx(kernel.max(axis=1).mean())


def test_the_whole_catalogue(strategy):
    assert sorted(pick(np.split(KERNEL, 3), 12, strategy).selection) == list(range(12))


def test_a_custom_objective_with_required_items(strategy):
    topics = [{1, 2, 3}, {1, 2, 3, 4}, {5, 6}, {7}]
    count = SetFunction(lambda chosen: len(set().union(*(topics[e] for e in chosen))), 4)
    result = select(list("abcd"), [count, count], 2, strategy=strategy, include="a")
    assert (result.selection, result.gains) == (["a", "c"], [3, 2])


@pytest.mark.parametrize("column", ["weights", "visits"])
def test_weights_count(strategy, column):
    items = pd.DataFrame({"id": ["many", "heavy"], "x": [0.5, 9.5]})
    site = pd.DataFrame({"x": [0.5, 0.5, 0.5, 9.5], column: [1, 1, 1, 9]})
    options = {"strategy": strategy, "weight_column": "visits" if column == "visits" else None}
    assert select(items, [site[["x"]]], 1, strategy=strategy).selection == ["many"]
    assert select(items, [site], 1, **options).selection == ["heavy"]
    assert select(items, [site[:2], site[2:3], site[3:]], 1, **options).selection == ["heavy"]


def test_opposite_vectors_are_not_alike(strategy):
    items, site = [[-1.0, 0.0], [0.5, 0.5]], [[1.0, 0.0]]
    result = select(items, [site], 1, metric="cosine", strategy=strategy)
    assert result.selection == [1]
    assert select(items, [site], 1, metric="cosine", strategy=strategy, include=0).coverage == 0


def test_terabytes_are_refused(strategy):
    wide = sparse.eye_array(10**6, format="csr")
    with pytest.raises(InputError, match="too many to make dense"):
        select(wide, [wide], 5, metric="manhattan", strategy=strategy)
    points = np.random.default_rng(0).random((10**6, 2))
    with pytest.raises(InputError, match="1,000,000 records × 1,000,000 items"):
        select(points, [points], 5, strategy=strategy)
