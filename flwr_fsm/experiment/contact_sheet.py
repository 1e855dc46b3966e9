"""One picture of many images, in labelled rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont, ImageOps

GAP, LINE = 8, 16
INK, MARK = "#222222", "#f0b400"


@dataclass(frozen=True)
class Tile:
    image: Image.Image
    caption: str = ""
    marked: bool = False
    """Whether to draw a frame around it."""


def contact_sheet(
    rows: Sequence[tuple[str, Sequence[Tile]]], *, title: str = "", side: int = 128
) -> Image.Image:
    """Draw each (label, tiles) as a row. Images keep their shape, within `side` pixels square."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 12)
    widest = max(
        (font.getlength(line) for label, _ in rows for line in label.splitlines()), default=0
    )
    left = GAP + (int(widest) + GAP if widest else 0)
    top = GAP + (LINE + GAP if title else 0)
    lines = max((len(tile.caption.splitlines()) for _, tiles in rows for tile in tiles), default=0)
    pitch = side + GAP + LINE * lines
    width = left + (side + GAP) * max((len(tiles) for _, tiles in rows), default=0)
    width = max(width, int(font.getlength(title)) + 2 * GAP)
    sheet = Image.new("RGB", (width, top + pitch * len(rows)), "white")
    draw = ImageDraw.Draw(sheet)
    draw.text((GAP, GAP), title, INK, font)

    for place, (label, tiles) in enumerate(rows):
        y = top + pitch * place
        draw.text((GAP, y + side // 2), label, INK, font, anchor="lm")
        for column, tile in enumerate(tiles):
            x = left + (side + GAP) * column
            sheet.paste(
                ImageOps.pad(tile.image.convert("RGB"), (side, side), color="#eeeeee"), (x, y)
            )
            if tile.marked:
                draw.rectangle((x - 3, y - 3, x + side + 2, y + side + 2), outline=MARK, width=3)
            for number, line in enumerate(tile.caption.splitlines()):
                draw.text(
                    (x, y + side + 3 + LINE * number), _shortened(line, font, side), INK, font
                )
    return sheet


def _shortened(text: str, font: ImageFont.FreeTypeFont, width: int) -> str:
    """Keep the end, where file names differ."""
    while font.getlength(text) > width:
        text = "…" + text[2:]
    return text
