import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flwr_fsm.data.datasets.images import PATHMNIST_CATALOGUE
from flwr_fsm.data.datasets.partition import dirichlet_partition, sample_catalogue
from flwr_fsm.errors import InputError


@given(st.integers(1, 90), st.sampled_from([1e-4, 0.1, 0.5, 100]), st.integers(0, 99))
def test_every_record_goes_to_one_client_and_no_client_is_empty(clients, alpha, seed):
    parts = dirichlet_partition(np.arange(90) % 4, clients, alpha, np.random.default_rng(seed))
    assert len(parts) == clients
    assert min(map(len, parts)) >= 1
    assert sorted(np.concatenate(parts)) == list(range(90))


@pytest.mark.parametrize("alpha", [0.2, 1, 20])
def test_class_shares_have_the_dirichlet_variance(alpha):
    clients, classes, size = 8, 300, 1000
    labels = np.repeat(np.arange(classes), size)
    parts = dirichlet_partition(labels, clients, alpha, np.random.default_rng(0))
    shares = np.array([np.bincount(labels[part], minlength=classes) for part in parts]) / size
    expected = (clients - 1) / (clients**2 * (clients * alpha + 1))
    assert shares.var() == pytest.approx(expected, rel=0.12)


@pytest.mark.parametrize("scale", [1, 8])
def test_the_skewed_catalogue_has_the_papers_counts(scale):
    labels = np.arange(9 * 1600) % 9
    rows = sample_catalogue(labels, 500 * scale, PATHMNIST_CATALOGUE, np.random.default_rng(0))
    assert len(set(rows)) == len(rows)
    expected = scale * np.array([30, 75, 60, 10, 20, 90, 10, 10, 195])
    assert np.bincount(labels[rows]).tolist() == expected.tolist()


def test_the_catalogue_is_capped_at_the_dataset():
    rows = sample_catalogue(np.zeros(7, int), 4000, None, np.random.default_rng(0))
    assert sorted(rows) == list(range(7))


def test_a_class_too_small_for_its_share_is_refused():
    with pytest.raises(InputError, match="needs 9 of class 0, which has 6"):
        sample_catalogue(np.arange(12) % 2, 10, [9, 1], np.random.default_rng(0))


@pytest.mark.parametrize(("clients", "alpha"), [(0, 1), (11, 1), (2, 0), (2, np.nan)])
def test_impossible_partitions_are_refused(clients, alpha):
    with pytest.raises(InputError, match=r"clients|alpha"):
        dirichlet_partition(np.zeros(10, int), clients, alpha, np.random.default_rng(0))
