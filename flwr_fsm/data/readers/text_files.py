"""The text of a file, which may be compressed."""

import codecs
from pathlib import Path

import numpy as np
import pyarrow as pa

from flwr_fsm.data.readers.table import Table, TextColumn
from flwr_fsm.errors import InputError

MAX_UNPACKED = 2 << 30
"""The most bytes that a compressed file may expand to."""
CHUNK = 1 << 24


def check_unpacked(path: Path, size: int) -> None:
    if size > MAX_UNPACKED:
        raise InputError(
            f"{path}: it expands to more than {MAX_UNPACKED >> 30} GiB, the limit for a compressed "
            "file. Save it as .npy or .parquet"
        )


def read_utf8(path: Path, encoding: str | None) -> bytes:
    """Return a file's text as UTF-8, without a byte-order mark."""
    try:
        data = _unpacked(path) if path.suffix.lower() == ".gz" else path.read_bytes()
        if encoding or not data.isascii():
            data = data.decode(encoding or "utf-8").encode()
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error})") from error
    except UnicodeError as error:
        raise InputError(
            f"{path}: this is not {encoding or 'UTF-8'} text. "
            'Pass its --encoding, such as cp1252 or utf-16, or save it as "CSV UTF-8"'
        ) from error
    return data.removeprefix(codecs.BOM_UTF8)


def read_lines(path: Path, encoding: str | None) -> Table:
    """Return the lines that are not blank, as the column `text`."""
    lines = [line.decode().strip() for line in read_utf8(path, encoding).splitlines()]
    numbers = np.flatnonzero(list(map(bool, lines))) + 1
    column = TextColumn("text", list(filter(None, lines)))
    return Table(str(path), len(numbers), (column,), row_numbers=numbers)


def _unpacked(path: Path) -> bytes:
    """Past a tenth of the limit the text is only measured, so that a refusal takes no memory."""
    kept, size = [], 0
    with pa.input_stream(path, "gzip") as stream:
        while chunk := stream.read(CHUNK):
            check_unpacked(path, size := size + len(chunk))
            if size <= MAX_UNPACKED // 10:
                kept.append(chunk)
    if size == sum(map(len, kept)):
        return b"".join(kept)
    with pa.input_stream(path, "gzip") as stream:
        return bytes(stream.read(size))
