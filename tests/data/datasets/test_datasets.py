import sys
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

from flwr_fsm.data.datasets import Dataset, cifar10, colours, digits, pathmnist
from flwr_fsm.data.datasets.downloads import read_cifar10, read_pathmnist
from flwr_fsm.data.datasets.images import class_aware_cosine
from flwr_fsm.data.feature_cache import cached
from flwr_fsm.errors import InputError, MissingExtraError
from flwr_fsm.objectives.kernels.histograms import overlap
from flwr_fsm.storage import cache_dir


@pytest.fixture(autouse=True)
def small_and_private(tmp_path, monkeypatch):
    monkeypatch.setenv("FLWR_FSM_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(colours, "PALETTE_SAMPLE", 1000)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def image_folder(root):
    for number, pixels in enumerate(noise(6, 32, 32, 3)):
        folder = root / "cifar10" / ("train", "test")[number // 4] / ("cat", "dog")[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.png")


def test_a_seed_fixes_the_split_and_the_catalogue_ignores_the_partition():
    dataset = digits()
    first, again, other = dataset.split(5), dataset.split(5), dataset.split(9, alpha=3)
    assert all(map(np.array_equal, first.similarities(), again.similarities()))
    assert np.array_equal(first.catalogue, other.catalogue)
    assert not np.array_equal(first.catalogue, dataset.split(5, seed=1).catalogue)
    assert first.similarity(2).shape == (len(first.records[2]), 500)


def test_a_problem_too_large_for_memory_is_refused_at_once():
    with pytest.raises(InputError, match="lower num_items"):
        Dataset(np.zeros(100_000, int), None).split(num_items=50_000)


def test_lab_matches_published_values():
    # The sRGB primaries under D50, from the CSS Color 4 specification.
    primaries = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)
    expected = [[54.29, 80.80, 69.89], [87.82, -79.27, 80.99], [29.57, 68.29, -112.03]]
    np.testing.assert_allclose(colours.to_lab(primaries), expected, atol=1)


def test_bags_weigh_rare_colours_up_and_take_roots():
    red, blue = (250, 0, 0), (0, 0, 250)
    images = np.array([[[red] * 4], [[red] * 4], [[red, red, red, blue]]], np.uint8)
    bags = colours.bag_of_colours(images, palette_size=2)
    roots = np.sqrt([3 * np.log(4 / 3), 1 * np.log(4 / 1)])
    np.testing.assert_allclose(sorted(bags[2]), sorted(roots / roots.sum()), rtol=1e-6)
    assert sorted(bags[0]) == [0, 1]


def test_overlap_is_one_less_half_the_l1_distance():
    bags = np.random.default_rng(0).dirichlet(np.ones(9), 12).astype(np.float32)
    expected = 1 - cdist(bags[:7], bags[7:], "cityblock") / 2
    np.testing.assert_allclose(overlap(bags[:7], bags[7:]), expected, atol=1e-6)


def test_class_aware_cosine_is_the_papers_distance_scaled_into_the_unit_interval():
    features, labels = np.random.default_rng(0).random((30, 5)) ** 4, np.arange(30) % 3
    centres = np.stack([features[labels == label].mean(axis=0) for label in labels])
    between = cdist(centres, centres, "cosine")
    expected = 1 - (cdist(features, features, "cosine") + between) / (1 + between.max())
    found = class_aware_cosine(features, labels)(np.arange(30), np.array([4, 0, 9]))
    np.testing.assert_allclose(found, expected[:, [4, 0, 9]], atol=1e-6)


def test_cifar10_reads_an_image_folder_without_torch_and_notices_a_changed_file(
    tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "torchvision.datasets", None)
    image_folder(tmp_path)
    dataset = cifar10(tmp_path)
    assert dataset.labels.tolist() == [0, 1, 0, 0, 1, 1]
    assert np.array_equal(dataset.images[0], noise(6, 32, 32, 3)[4])
    assert np.diag(dataset.similarity(np.arange(6), np.arange(6))) == pytest.approx(1, abs=1e-5)
    Image.new("L", (32, 32), 7).save(tmp_path / "cifar10/test/cat/4.png")
    assert (read_cifar10(tmp_path)[0][0] == 7).all()


def test_an_unreadable_image_is_named(tmp_path):
    image_folder(tmp_path)
    (tmp_path / "cifar10/test/cat/4.png").write_text("not a picture")
    with pytest.raises(InputError, match=r"4\.png is not a readable image"):
        read_cifar10(tmp_path)


def test_cifar10_joins_torchvisions_two_splits(tmp_path, monkeypatch, capsys):
    def download(root, train, download):
        print("Downloading")
        return SimpleNamespace(data=noise(2 + train, 32, 32, 3), targets=[int(train)] * (2 + train))

    monkeypatch.setitem(sys.modules, "torchvision.datasets", SimpleNamespace(CIFAR10=download))
    images, labels = read_cifar10(tmp_path)
    assert (images.shape, labels.tolist()) == ((5, 32, 32, 3), [1, 1, 1, 0, 0])
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("read", "module", "file"),
    [
        (read_cifar10, "torchvision.datasets", "cifar-10-python.tar.gz"),
        (read_pathmnist, "medmnist", "pathmnist.npz"),
    ],
)
def test_offline_the_error_says_which_file_to_put_where(read, module, file, tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise URLError("no route")

    monkeypatch.setitem(sys.modules, module, SimpleNamespace(CIFAR10=offline, PathMNIST=offline))
    with pytest.raises(InputError) as caught:
        read(tmp_path)
    assert f"/{file} as {tmp_path / file}" in str(caught.value)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=r"flwr-fsm\[vision\]"):
        read(tmp_path)


def test_pathmnist_is_embedded_once_and_again_when_its_pixels_change(tmp_path, monkeypatch):
    calls = []

    def embed(images, size):
        calls.append(size)
        return images.reshape(len(images), -1).astype(np.float32)

    monkeypatch.setattr("flwr_fsm.data.datasets.images.embed", embed)
    for seed in (0, 0, 1):
        images, labels = noise(18, 28, 28, 3, seed=seed), (np.arange(18) % 9)[:, None]
        np.savez(tmp_path / "pathmnist.npz", train_images=images, train_labels=labels)
        assert pathmnist(tmp_path).labels.tolist() == labels.ravel().tolist()
    assert len(calls) == 2


@pytest.mark.parametrize("contents", [b"", b"<html>Not found</html>"])
def test_a_damaged_archive_is_named(contents, tmp_path):
    (tmp_path / "pathmnist.npz").write_bytes(contents)
    with pytest.raises(InputError, match=r"pathmnist\.npz is damaged"):
        read_pathmnist(tmp_path)


@pytest.mark.parametrize("kept", [0, 40, 200])
def test_a_truncated_cache_file_is_computed_again(kept):
    cached("squares", [1], lambda: np.arange(99) ** 2)
    (file,) = cache_dir("features").iterdir()
    file.write_bytes(file.read_bytes()[:kept])
    assert cached("squares", [1], lambda: np.arange(99) ** 2)[-1] == 98**2
