"""A picture of the images that several runs chose, one run a row."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from flwr_fsm.data.embedding import Pixels

TILE, GAP = 56, 8
MAX_SHOWN = 25


def draw_selections(
    images: Pixels, selections: Mapping[str, Sequence[int]], marked: Collection[int], title: str
) -> Figure:
    """Draw each labelled selection of rows of `images`, with a frame around the `marked` rows."""
    longest = max(1, *map(len, selections.values()))
    columns, pitch = min(longest, MAX_SHOWN), TILE + GAP
    sheet = Image.new("RGB", (columns * pitch + GAP, len(selections) * pitch + GAP), "white")
    labels = max(len(line) for label in selections for line in label.splitlines())
    width = max(0.55 * columns + 0.075 * labels + 0.3, 0.075 * len(title))
    figure = Figure((width, 0.55 * len(selections) + 0.45), layout="constrained")
    axes = figure.subplots()
    for y, rows in enumerate(selections.values()):
        for x, row in enumerate(rows[:columns]):
            left, top = GAP + x * pitch, GAP + y * pitch
            tile = Image.fromarray(images[row]).resize((TILE, TILE), Image.Resampling.NEAREST)
            sheet.paste(tile, (left, top))
            if row in marked:
                corner = (left - 1.5, top - 1.5)
                axes.add_patch(
                    Rectangle(corner, TILE + 2, TILE + 2, fill=False, ec="#f0b400", lw=2.5)
                )
    axes.imshow(np.asarray(sheet))
    axes.set_yticks(GAP + TILE / 2 + pitch * np.arange(len(selections)), list(selections))
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if longest > columns:
        axes.set_xlabel(f"the first {columns} of {longest} items")
    figure.suptitle(title, fontsize="medium")
    return figure
