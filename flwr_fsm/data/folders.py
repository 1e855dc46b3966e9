"""The files under a folder, and whether any has changed."""

import os
from collections.abc import Iterator
from pathlib import Path

from flwr_fsm.data.feature_cache import digest


def visible_files(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield the files at any depth, by name, without the hidden ones that systems leave."""
    if (real := folder.resolve()) in parents:
        return
    for entry in sorted(os.scandir(folder), key=lambda each: each.name):
        if entry.name.startswith(".") or entry.name in ("__MACOSX", "@eaDir"):
            continue
        if entry.is_dir():
            yield from visible_files(Path(entry.path), (*parents, real))
        else:
            yield Path(entry.path)


def stamp(*paths: Path) -> str:
    """Return a hash that changes when one of these files or folders is edited or replaced."""
    files = (file for path in paths for file in (visible_files(path) if path.is_dir() else [path]))
    return digest(map(_marks, files))


def model_stamp(model: str | None) -> str | None:
    """Return a model's name, or the stamp of its folder if it has one."""
    if model and model.startswith("local-dir:"):
        return stamp(Path(model.removeprefix("local-dir:")))
    return model


def _marks(file: Path) -> tuple[object, ...]:
    try:
        stat = file.stat()
    except FileNotFoundError:
        return (str(file),)
    # The change time also moves when a copy keeps the size and the modification time.
    return str(file.absolute()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
