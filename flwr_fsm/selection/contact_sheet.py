"""One picture of many images."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont, ImageOps

from flwr_fsm.data.readers.image_files import open_image

MAX_IMAGES = 1000
COLUMNS, SIDE, GAP, LINE = 10, 128, 8, 16


def contact_sheet(paths: Sequence[Path], captions: Sequence[Sequence[str]]) -> bytes:
    """Return a PNG of the first `MAX_IMAGES` images, each above the lines of its caption."""
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 12)
    count = min(len(paths), MAX_IMAGES)
    across, down = SIDE + GAP, SIDE + GAP + LINE * len(captions[0])
    size = GAP + across * min(count, COLUMNS), GAP + down * math.ceil(count / COLUMNS)
    sheet = Image.new("RGB", size, "white")
    draw = ImageDraw.Draw(sheet)
    for place, path in enumerate(paths[:count]):
        x, y = GAP + across * (place % COLUMNS), GAP + down * (place // COLUMNS)
        sheet.paste(ImageOps.pad(open_image(path, SIDE), (SIDE, SIDE), color="#eeeeee"), (x, y))
        for number, line in enumerate(captions[place]):
            draw.text((x, y + SIDE + 3 + LINE * number), _shortened(line, font), "#222222", font)
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()


def _shortened(text: str, font: ImageFont.FreeTypeFont) -> str:
    """Keep the end, where file names differ."""
    while font.getlength(text) > SIDE:
        text = "…" + text[2:]
    return text
