"""A catalogue's file inside a JSON file, since Flower leaves data files out of an app's bundle."""

import base64
import json
import tempfile
import zlib
from pathlib import Path
from typing import Any

from flwr_fsm.data.catalogue import Catalogue, load_catalogue
from flwr_fsm.errors import InputError

FORMAT = 1
PACKED = "catalogue.packed.json"
MAX_BYTES = 7_000_000
"""After compression. Base64 adds a third, a bundle holds 10 MB, and the app needs some."""


def pack(path: Path) -> bytes | None:
    """Return the packed file. None for a folder, or a file that does not fit."""
    if not path.is_file() or path.stat().st_size > 20 * MAX_BYTES:
        return None
    if len(content := zlib.compress(path.read_bytes())) > MAX_BYTES:
        return None
    document = {"version": FORMAT, "name": path.name, "zlib": base64.b64encode(content).decode()}
    return json.dumps(document).encode() + b"\n"


def read_catalogue(path: Path, **options: Any) -> Catalogue:
    """Do as `load_catalogue`, on a catalogue that `flwr-fsm new` has packed, or on any other."""
    if path.name != PACKED:
        return load_catalogue(path, **options)
    try:
        document = json.loads(path.read_bytes())
        if document["version"] != FORMAT:
            raise ValueError(f"its version is {document['version']!r:.20}, not {FORMAT}")
        name, content = Path(document["name"]).name, base64.b64decode(document["zlib"])
        content = zlib.decompress(content)
    except (OSError, ValueError, KeyError, TypeError, zlib.error) as error:
        raise InputError(f"{path}: cannot read the packed catalogue: {error}") from error
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (file := Path(folder, name)).write_bytes(content)
        return load_catalogue(file, **options)
