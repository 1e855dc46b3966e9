"""A picture of the images that several runs chose, one run a row."""

import io
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from flwr_fsm.data.embedding import Pixels
from flwr_fsm.storage import atomic_write

DPI = 144
TILE, GAP = 56, 8
MAX_SHOWN = 25


def draw_selections(
    images: Pixels, selections: Mapping[str, Sequence[int]], marked: Collection[int], title: str
) -> Figure:
    """Draw each labelled selection of rows of `images`, with a frame around the `marked` rows."""
    longest = max(1, *map(len, selections.values()))
    columns, pitch = min(longest, MAX_SHOWN), TILE + GAP
    sheet = Image.new("RGB", (columns * pitch + GAP, len(selections) * pitch + GAP), "white")
    figure = Figure((0.55 * columns, 0.55 * len(selections)))
    axes = figure.add_axes((0, 0, 1, 1))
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
    axes.set_title(title, fontsize="medium")
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure`, with all its labels, in the format that the suffix of `path` names."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=path.suffix[1:], dpi=DPI, bbox_inches="tight")
    with atomic_write(path, shared=True) as file:
        file.write(buffer.getvalue())
