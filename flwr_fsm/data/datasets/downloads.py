"""The image files of the datasets: read from a folder, and fetched when it lacks them."""

import gzip
import sys
import zlib
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from PIL import Image
from rich.console import Console
from rich.progress import track

from flwr_fsm.arrays import Items
from flwr_fsm.data.embedding import INSTALL_VISION, Pixels
from flwr_fsm.data.feature_cache import cached
from flwr_fsm.errors import InputError, MissingExtraError
from flwr_fsm.storage import cache_dir

CIFAR10_URL = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
PATHMNIST_URL = "https://zenodo.org/records/10519652/files/pathmnist.npz"
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png"}


def read_cifar10(data_dir: Path | None) -> tuple[Pixels, Items]:
    """Return CIFAR-10's images and labels, from an image folder or else through torchvision."""
    root = data_dir or cache_dir("datasets")
    files = sorted(_image_files(root / "cifar10"), key=str)
    if files:
        stamps = [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
        images = cached("pixels", stamps, lambda: _decode(files))
        return images, np.unique([file.parent.name for file in files], return_inverse=True)[1]

    folder = f"put its images in {root / 'cifar10'}/{{train,test}}/CLASS/"
    try:
        from torchvision.datasets import CIFAR10
    except ImportError as error:
        raise MissingExtraError(f"to get CIFAR-10, {folder}, or: {INSTALL_VISION}") from error
    try:
        with redirect_stdout(sys.stderr):
            parts = [CIFAR10(root, train=train, download=True) for train in (True, False)]
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"cannot download CIFAR-10 ({error}). Save {CIFAR10_URL} as "
            f"{root / 'cifar-10-python.tar.gz'}, or {folder}"
        ) from error
    return np.concatenate([p.data for p in parts]), np.concatenate([p.targets for p in parts])


def read_pathmnist(data_dir: Path | None) -> tuple[Pixels, Items]:
    """Return PathMNIST's training images and labels, from medmnist's ``pathmnist.npz``."""
    path = (data_dir or cache_dir("datasets")) / "pathmnist.npz"
    by_hand = f"Save {PATHMNIST_URL} as {path}"
    if not path.exists():
        _download_pathmnist(path.parent, by_hand)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            images, labels = archive["train_images"], archive["train_labels"].ravel()
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not PathMNIST ({error}). {by_hand}") from error
    if images.dtype != np.uint8 or images.ndim != 4 or len(images) != len(labels):
        raise InputError(f"{path} does not hold one label for each uint8 RGB image. {by_hand}")
    return images, labels.astype(np.int64)


def read_mnist(data_dir: Path | None) -> tuple[Pixels, Items]:
    """Return MNIST's 10,000 test images and their labels."""
    images = _idx(find(data_dir, "mnist/t10k-images-idx3-ubyte.gz"), 16, (10_000, 28, 28))
    labels = _idx(find(data_dir, "mnist/t10k-labels-idx1-ubyte.gz"), 8, (10_000,))
    return images, labels.astype(np.int64)


def find(data_dir: Path | None, name: str) -> Path:
    """Return the path of a file that the user must supply."""
    if data_dir is None or not (data_dir / name).is_file():
        raise InputError(f"{name} is not bundled: pass a --data-dir that holds it")
    return data_dir / name


def _idx(path: Path, header: int, shape: tuple[int, ...]) -> Pixels:
    try:
        with gzip.open(path) as file:
            content = file.read(2**23)
        return np.frombuffer(content, np.uint8, offset=header).reshape(shape)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise InputError(f"{path} is not MNIST's file: {error}") from error


def _download_pathmnist(root: Path, by_hand: str) -> None:
    try:
        from medmnist import PathMNIST
    except ImportError as error:
        raise MissingExtraError(f"PathMNIST needs medmnist: {INSTALL_VISION}") from error
    root.mkdir(parents=True, exist_ok=True)
    try:
        with redirect_stdout(sys.stderr):
            PathMNIST("train", root=str(root), download=True)
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot download PathMNIST. {by_hand}") from error


def _image_files(folder: Path) -> Iterator[Path]:
    for file in folder.absolute().rglob("[!.]*"):
        if file.suffix.lower() in IMAGE_SUFFIXES:
            yield file


def _decode(files: list[Path]) -> Pixels:
    images = np.empty((len(files), 32, 32, 3), np.uint8)
    for row, file in enumerate(track(files, "Reading images", console=Console(stderr=True))):
        try:
            with Image.open(file) as image:
                if image.size != (32, 32):
                    raise InputError(f"{file} is {image.width} × {image.height}, not 32 × 32")
                images[row] = np.asarray(image.convert("RGB"))
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{file} is not a readable image ({error})") from error
    return images
