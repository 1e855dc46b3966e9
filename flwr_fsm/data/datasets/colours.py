"""The bag-of-colours signature of an image (Wengert, Douze and Jégou, 2011)."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rich.console import Console
from rich.progress import track

from flwr_fsm.data.embedding import Pixels

PALETTE_SIZE = 64
PALETTE_SAMPLE = 50_000
LEVELS = 64
"""Each channel is rounded to this many levels, so that a table gives a pixel's palette colour."""


def bag_of_colours(images: Pixels, palette_size: int = PALETTE_SIZE) -> NDArray[np.float32]:
    """Return each RGB image's histogram over a k-means palette in CIE-Lab.

    Counts are weighted by inverse document frequency, square-rooted, and scaled to sum to 1.
    """
    pixels = images.reshape(len(images), -1, 3)
    nearest = _palette_table(pixels.reshape(-1, 3), palette_size)
    counts = np.empty((len(images), palette_size))
    for start in track(
        range(0, len(images), 1000), "Counting colours", console=Console(stderr=True)
    ):
        red, green, blue = (pixels[start : start + 1000] // (256 // LEVELS)).transpose(2, 0, 1)
        for row, colours in enumerate(nearest[red, green, blue], start):
            counts[row] = np.bincount(colours, minlength=palette_size)
    # The added 1 keeps the weight of a colour that every image has above zero.
    rarity = np.log((len(images) + 1) / np.maximum(np.count_nonzero(counts, axis=0), 1))
    signatures = np.sqrt(counts * rarity)
    return np.asarray(signatures / signatures.sum(axis=1, keepdims=True), dtype=np.float32)


def to_lab(rgb: Pixels) -> NDArray[np.float32]:
    """Return L (0 to 100), a and b for each row of sRGB values."""
    lab = np.asarray(Image.fromarray(rgb[None]).convert("LAB"))[0]
    return np.column_stack([lab[:, 0] * (100 / 255), lab[:, 1:].view(np.int8)]).astype(np.float32)


def _palette_table(pixels: Pixels, palette_size: int) -> NDArray[np.intp]:
    from sklearn.cluster import KMeans

    sample = pixels[np.random.default_rng(0).integers(len(pixels), size=PALETTE_SAMPLE)]
    palette = KMeans(palette_size, n_init=1, random_state=0).fit(to_lab(sample))
    width = 256 // LEVELS
    cube = np.indices((LEVELS,) * 3).reshape(3, -1).T * width + width // 2
    nearest = palette.predict(to_lab(cube.astype(np.uint8)))
    return np.asarray(nearest, dtype=np.intp).reshape((LEVELS,) * 3)
