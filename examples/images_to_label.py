"""Which images of a public pool should be labelled, to serve three sites with private images?

    pip install "flwr-fsm[vision]"
    python examples/images_to_label.py [POOL SITE...]

Without folders it draws scikit-learn's handwritten digits. The result goes to out/, with a
contact sheet. A second batch then adds what the first left uncovered.
"""

import sys
from pathlib import Path

from PIL import Image
from sklearn.datasets import load_digits

from flwr_fsm import select


def draw_digits(folder):
    """Save a pool of all digits, and three sites that each see only some."""
    digits = load_digits()
    for number in range(500):
        digit = digits.target[number]
        place = folder / ("pool" if number < 200 else f"site-{digit % 3}")
        place.mkdir(parents=True, exist_ok=True)
        pixels = 255 - 15 * digits.images[number].astype("uint8")
        Image.fromarray(pixels).save(place / f"{number:03}.png")
    return sorted(folder.iterdir())


pool, *sites = sys.argv[1:] or draw_digits(Path("out/digits"))

first = select(pool, sites, rank=10, out="out/first-batch")
print(first)

second = select(pool, sites, rank=10, labelled=first.selection, out="out/second-batch")
print(f"\nA second batch raises the coverage to {second.coverage:.4f}.")
