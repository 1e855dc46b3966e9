"""Where cached files live, and how any file is written so that a crash loses nothing."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from platformdirs import user_cache_path


def cache_dir(topic: str) -> Path:
    """Return the owner-only cache folder for `topic`, under `FLWR_FSM_CACHE` if that is set."""
    path = Path(os.environ.get("FLWR_FSM_CACHE") or user_cache_path("flwr-fsm")) / topic
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Open an owner-only binary file that appears at `path` whole, or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
