"""Folders of images."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from flwr_fsm.arrays import Floats
from flwr_fsm.data.embedding import DEFAULT_MODEL, embed
from flwr_fsm.data.feature_cache import cached
from flwr_fsm.data.folders import model_stamp, stamp, visible_files
from flwr_fsm.data.readers.table import ArrayColumn, Table
from flwr_fsm.errors import InputError

SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp"}
SUFFIXES |= {".tif", ".tiff"}
UNREADABLE = {".cr2", ".dcm", ".dng", ".heic", ".heif", ".nef", ".svg"}
SMALLEST_SIDE, LARGEST_SIDE = 64, 224


def read_folder(folder: Path) -> Table:
    """List the images at any depth. The columns are `file`, and `folder` for the first level."""
    paths = list(visible_files(folder))
    if other := [path for path in paths if path.suffix.lower() in UNREADABLE]:
        raise InputError(
            f"{other[0]}: this kind of image cannot be read. Convert it to PNG or JPEG"
        )
    paths = [path for path in paths if path.suffix.lower() in SUFFIXES]
    if not paths:
        raise InputError(f"{folder}: the folder holds no images. Name tables and arrays one by one")
    files = [path.relative_to(folder) for path in paths]
    columns = (
        ArrayColumn("file", np.array([each.as_posix() for each in files])),
        ArrayColumn(
            "folder", np.array([each.parts[0] if each.parts[1:] else "" for each in files])
        ),
    )
    return Table(str(folder), len(paths), columns, images=tuple(paths))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: the image is damaged or cannot be read ({error})") from error


def open_image(path: Path, side: int = LARGEST_SIDE) -> Image.Image:
    """Return the image upright, in 8-bit RGB, on white. A JPEG may be shrunk towards `side`."""
    with _opened(path) as image:
        image.draft(None, (2 * side, 2 * side))
        upright = ImageOps.exif_transpose(image)
        if upright.mode.startswith(("I", "F")):
            # Pillow would clip deep grey values at 255, and leave a white square.
            values = np.nan_to_num(np.asarray(upright, dtype=np.float32))
            values -= min(values.min(), 0)
            upright = Image.fromarray((255 * values / (values.max() or 1)).round().astype(np.uint8))
        if not upright.has_transparency_data:
            return upright.convert("RGB")
        white = Image.new("RGBA", upright.size, "white")
        return Image.alpha_composite(white, upright.convert("RGBA")).convert("RGB")


class _LazyImages(Sequence[Image.Image]):
    def __init__(self, paths: Sequence[Path], side: int) -> None:
        self._paths = paths
        self._side = side

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        return open_image(self._paths[index], self._side)


def embedding_side(paths: Sequence[Path], model: str) -> int | None:
    """Return the size at which to embed images like these, or None for the model's own.

    The default model takes any size, and blowing thumbnails up only costs time.
    """
    if model != DEFAULT_MODEL:
        return None
    sides = []
    for path in paths[:: max(1, len(paths) // 100)]:
        with _opened(path) as image:
            sides.append(max(image.size))
    return int(np.clip(np.median(sides), SMALLEST_SIDE, LARGEST_SIDE))


def embed_files(paths: Sequence[Path], model: str, side: int | None) -> Floats:
    """Return the images' features, from the cache unless a file has changed."""

    def compute() -> Floats:
        for path in paths:  # Most damage shows in the header: fail now, not after an hour.
            with _opened(path):
                pass
        return embed(_LazyImages(paths, side or 2 * LARGEST_SIDE), model, size=side)

    return cached("folder", [model_stamp(model), side, stamp(*paths)], compute)


def digest_files(paths: Sequence[Path]) -> str:
    """Hash the files' contents: unlike their embeddings, those are the same on every machine."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
