"""Folders of images."""

import hashlib
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from PIL.ExifTags import Base
from PIL.ImageSequence import Iterator as Pages
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from flwr_fsm.arrays import Floats
from flwr_fsm.data.embedding import DEFAULT_MODEL, INSTALL_VISION, embed
from flwr_fsm.data.feature_cache import cached
from flwr_fsm.data.folders import model_stamp, stamp, visible_files
from flwr_fsm.data.readers.table import ArrayColumn, Table
from flwr_fsm.errors import InputError, MissingExtraError

SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".webp"}
SUFFIXES |= {".tif", ".tiff"}
UNREADABLE = {".cr2", ".dcm", ".dng", ".heic", ".heif", ".nef", ".svg"}
SMALLEST_SIDE, LARGEST_SIDE = 64, 224
MAX_PIXELS = 10**8
READING = 2
"""Rises when a file gives other pixels than before, so that its cached features are not used."""

_BITS_PER_SAMPLE, _SUBFILE_TYPE = 258, 254  # TIFF tags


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
def _opened(path: Path, side: int | None = None) -> Iterator[Image.Image]:
    """Refuse what the header shows to be a stack, or too large even as a JPEG shrunk to `side`."""
    too_large = f"{path}: the image has over {MAX_PIXELS:,} pixels. Scale it down, or cut it up"
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as image,
        ):
            if _is_stack(image):
                raise InputError(f"{path}: it holds several pages or frames. Save each as a file")
            image.draft(None, (2 * (side or LARGEST_SIDE),) * 2)
            if image.width * image.height > MAX_PIXELS:
                raise InputError(too_large)
            yield image
    except InputError:
        raise
    except (Image.DecompressionBombError, MemoryError) as error:
        raise InputError(too_large) from error
    except (OSError, RuntimeError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: the image is damaged or cannot be read ({error})") from error


def _is_stack(image: Image.Image) -> bool:
    """A phone's JPEG may hold a depth map, and a TIFF a smaller copy: those are no pages."""
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    if not isinstance(image, TiffImageFile):
        return True
    pages = sum(not page.getexif().get(_SUBFILE_TYPE, 0) & 1 for page in Pages(image))
    image.seek(0)
    return pages > 1


def open_image(path: Path, side: int = LARGEST_SIDE) -> Image.Image:
    """Return the image upright, in 8-bit RGB, on white. A JPEG may be shrunk towards `side`."""
    with _opened(path, side) as image:
        if (values := _deep_values(path, image)) is None:
            upright = image
        else:
            upright = _eight_bits(values)
            upright.getexif()[Base.Orientation] = image.getexif().get(Base.Orientation, 1)
        ImageOps.exif_transpose(upright, in_place=True)
        if not upright.has_transparency_data:
            return upright.convert("RGB")
        white, layer = Image.new("RGB", upright.size, "white"), upright.convert("RGBA")
        white.paste(layer, mask=layer)
        return white


def _deep_values(path: Path, image: Image.Image) -> NDArray[Any] | None:
    """Return the pixels if they have more than 8 bits.

    Pillow would clip deep grey to white, and keep only the high byte of 12-bit colour: black.
    """
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if isinstance(image, TiffImageFile):
        deep = np.max(image.tag_v2.get(_BITS_PER_SAMPLE, 1)) > 8
    else:
        deep = isinstance(image, PngImageFile) and ";16" in str(image.tile[0][3])
    if not deep or image.mode not in ("RGB", "RGBA"):
        return None
    try:
        import imagecodecs
        import tifffile
    except ImportError as error:
        raise MissingExtraError(f"{path}: deep colour needs tifffile: {INSTALL_VISION}") from error
    if image.format == "PNG":
        return np.asarray(imagecodecs.png_decode(path.read_bytes()))
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        values = np.moveaxis(page.asarray(), page.axes.index("S"), -1)
    return np.asarray(values[..., : len(image.mode)])


def _eight_bits(values: NDArray[Any]) -> Image.Image:
    """Stretch the brightest value to 255, and the opacity apart from the colours."""
    step = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / (MAX_PIXELS / 8)))
    pixels = np.nan_to_num(values[::step, ::step].astype(np.float32), copy=False)
    opacity = pixels.ndim == 3 and pixels.shape[2] in (2, 4)
    for part in (pixels[..., :-1], pixels[..., -1]) if opacity else (pixels,):
        part -= min(part.min(), 0)
        peak = part.max() or 1
        part *= 255
        part /= peak
    return Image.fromarray(pixels.round().astype(np.uint8))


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
        with _opened(path) as image:  # A JPEG is not shrunk below the largest side.
            sides.append(max(image.size))
    return int(np.clip(np.median(sides), SMALLEST_SIDE, LARGEST_SIDE))


def embed_files(paths: Sequence[Path], model: str, side: int | None) -> Floats:
    """Return the images' features, from the cache unless a file has changed."""

    def compute() -> Floats:
        for path in paths:  # Most damage shows in the header: fail now, not after an hour.
            with _opened(path):
                pass
        return embed(_LazyImages(paths, side or 2 * LARGEST_SIDE), model, size=side)

    return cached("folder", [READING, model_stamp(model), side, stamp(*paths)], compute)


def digest_files(paths: Sequence[Path]) -> str:
    """Hash the files' contents: unlike their embeddings, those are the same on every machine."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
