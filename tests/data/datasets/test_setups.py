"""The problems on which federation matters."""

import numpy as np
import pytest

from flwr_fsm.data.datasets import DATASETS, digits
from flwr_fsm.data.datasets.partition import as_partitioner
from flwr_fsm.errors import InputError


def test_matched_sites_hold_every_row_but_the_catalogues():
    split = digits().split(7, num_items=100, setup="matched")
    assert sorted([*split.catalogue, *np.concatenate(split.records)]) == list(range(1797))


def test_shifted_sites_hold_three_classes_that_the_seed_draws():
    dataset, held = digits(), set()
    for seed in range(3):
        split = dataset.split(7, num_items=100, seed=seed, setup="shifted", records=20)
        rows = np.concatenate(split.records)
        assert len(rows) == 140 and not set(rows) & set(split.catalogue)
        assert len(set(dataset.labels[split.catalogue])) == 10
        held.add(frozenset(dataset.labels[rows]))
    assert {len(classes) for classes in held} == {3} and len(held) > 1


@pytest.mark.parametrize(
    ("name", "label", "sites"),
    [("two-towns", 1, 20), ("three-villages", 3, 6), ("narrow-majority", 0, 40)],
)
def test_a_group_of_sites_holds_one_class_alone(name, label, sites):
    split = (dataset := DATASETS[name]()).split(60, num_items=220)
    assert sum(set(dataset.labels[rows]) == {label} for rows in split.records) == sites
    assert not set(np.concatenate(split.records)) & set(split.catalogue)
    assert split.similarity(0).shape == (50, 220)


def test_duplicates_and_the_large_site():
    copies = np.unique_counts(DATASETS["duplicate-items"]().split(3).catalogue).counts
    assert copies.tolist() == [5] * 100
    large, *tiny = map(len, DATASETS["one-large-site"]().split(21).records)
    assert (large, sum(tiny), len(tiny)) == (2000, 1000, 20)


def test_a_p_median_file_is_dealt_by_region(tmp_path):
    (tmp_path / "pmedian").mkdir()
    (tmp_path / "pmedian/pmed1.txt").write_text("4 4 2\n1 2 9\n2 3 50\n3 4 1\n2 1 1\n")
    dataset = DATASETS["pmedian"](tmp_path)
    assert dataset.rank == 2
    assert (52 - dataset.similarity(np.array([0]), np.arange(4))).tolist() == [[0, 1, 51, 52]]
    for seed in range(5):
        assert all(np.ptp(rows) == len(rows) - 1 for rows in dataset.split(2, seed=seed).records)


def test_flower_datasets_partitioners_deal_the_records():
    partitioners = pytest.importorskip("flwr_datasets.partitioner")
    dataset = digits()
    two = as_partitioner(partitioners.PathologicalPartitioner, num_classes_per_partition=2)
    assert {len(set(dataset.labels[rows])) for rows in dataset.split(12, two).records} == {2}
    even = dataset.split(3, as_partitioner(partitioners.IidPartitioner)).records
    assert list(map(len, even)) == [599] * 3


def test_a_partitioner_that_leaves_a_client_empty_is_refused():
    with pytest.raises(InputError, match="each of 2 clients a record"):
        digits().split(2, lambda labels, clients, rng: [np.arange(5), []])
