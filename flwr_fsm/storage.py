"""Where cached files live, and how any file is written so that a crash loses nothing."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from platformdirs import user_cache_path


def cache_dir(topic: str) -> Path:
    """Return the owner-only cache folder for `topic`, under `FLWR_FSM_CACHE` if that is set."""
    path = Path(os.environ.get("FLWR_FSM_CACHE") or user_cache_path("flwr-fsm")) / topic
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


@contextmanager
def atomic_write(path: Path, *, shared: bool = False) -> Iterator[IO[bytes]]:
    """Open a binary file that appears at `path` whole, or not at all.

    Only its owner can read it, unless it is `shared`: then it has the permissions of the file that
    it replaces, or those of any new file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(6)}")
    opener = partial(os.open, mode=0o666 if shared else 0o600)
    try:
        with open(draft, "xb", opener=opener) as file:
            if shared and path.exists():
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
