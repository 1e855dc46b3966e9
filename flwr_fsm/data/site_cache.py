"""What a deployed site keeps on disk, because a SuperNode starts a process for every message."""

import json
import os
import shutil
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.data.catalogue import Catalogue, load_catalogue
from flwr_fsm.data.degenerate import check_records
from flwr_fsm.data.feature_cache import digest
from flwr_fsm.data.folders import model_stamp, stamp
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers import check_layout
from flwr_fsm.data.records import MATRIX_OBJECTIVES, OBJECTIVES, Records
from flwr_fsm.data.site import load_records
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.objectives import Objective
from flwr_fsm.objectives.matrix import MAX_HELD_ENTRIES, as_matrix
from flwr_fsm.storage import atomic_write, cache_dir

FORMAT = 1
KEPT_CATALOGUES = 8
KEPT_PER_FILE = 4
"""How many catalogues or settings one data file is cached for."""

_SENT = ".catalogue"
_SPARSE = ("data", "indices", "indptr", "shape")
_DAMAGE = (OSError, ValueError, EOFError, KeyError, TypeError, BadZipFile)
Arrays = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class OpenSite:
    """What `open_site` returns: the two things that a `HonestClient` needs."""

    objective: Objective
    fingerprint: str


def open_site(
    data: str | os.PathLike[str],
    catalogue: str | os.PathLike[str],
    *,
    metric: str | None = None,
    scale: float | None = None,
    radius: float | None = None,
    objective: str = "facility-location",
    layout: Layout | None = None,
    weight_column: str | None = None,
    model: str | None = None,
    check: bool = True,
) -> OpenSite:
    """Return a site's objective, from an owner-only cache unless a file or a setting has changed.

    Parameters
    ----------
    data
        The site's file, or folder of images.
    catalogue
        The catalogue's file or folder, or a path from `keep_catalogue`.
    metric, scale, radius, objective, layout, weight_column, model
        As in `select`.
    check
        Whether to refuse records that no item is near, or that may be distances. Such a refusal
        says something about their values.

    Raises
    ------
    InputError
        Its text may quote the data, so it must stay at the site.
    """
    check_word("objective", objective, OBJECTIVES)
    source, listed = (Path(each).expanduser().absolute() for each in (data, catalogue))
    edition = stamp(source)[:16]
    settings: list[object] = [FORMAT, stamp(listed), model_stamp(model)]
    settings += [metric, scale, radius, objective, layout, weight_column, check]
    name = Path(digest([str(source)])[:32], f"{edition}-{digest(settings)[:32]}")
    with suppress(*_DAMAGE):
        return _load(cache_dir("sites") / name, objective)
    with suppress(OSError):
        _make_room(cache_dir("sites") / name.parent, edition)

    check_layout(layout or Layout(), [source, listed])

    def read(items: Catalogue) -> Records:
        options: dict[str, Any] = {"layout": layout, "weight_column": weight_column, "model": model}
        records = load_records(source, items, **options)
        if check:
            check_records(records)
        return records

    measure: dict[str, Any] = {"metric": metric, "scale": scale, "radius": radius}
    if listed.suffix == _SENT:
        records = _with_sent(listed, measure, read)
    else:
        records = read(load_catalogue(listed, layout=layout, model=model, **measure))
    site = OpenSite(records.objective(objective), records.catalogue.fingerprint)
    try:
        _save(cache_dir("sites") / name, records, site, objective)
    except OSError as error:
        warnings.warn(f"{source} will be read again for every message: {error}", stacklevel=2)
    return site


def keep_catalogue(arrays: Arrays) -> Path:
    """Check and store a catalogue that a server sent. Return a path for `open_site`."""
    catalogue = Catalogue.from_arrays(arrays)
    path = _sent_path(catalogue.fingerprint)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **catalogue.to_arrays())
    kept = set(path.parent.glob(f"*{_SENT}")) - {path}
    for old in kept - set(_newest(kept, KEPT_CATALOGUES - 1)):
        old.unlink(missing_ok=True)
    return path


def kept_catalogue(fingerprint: str) -> Path | None:
    """Return the path of the stored catalogue with this fingerprint, if there is one."""
    path = _sent_path(fingerprint)
    return path if path.exists() else None


def _sent_path(fingerprint: str) -> Path:
    return cache_dir("catalogues") / f"{digest([FORMAT, fingerprint])}{_SENT}"


def _with_sent(
    path: Path, measure: dict[str, Any], read: Callable[[Catalogue], Records]
) -> Records:
    """A catalogue that fails is forgotten, so that the server can send a corrected one."""
    try:
        with path.open("rb") as file:
            catalogue = Catalogue.from_arrays(np.load(file, allow_pickle=False))
        for name, ours in measure.items():
            if ours not in (None, theirs := getattr(catalogue, name)):
                raise InputError(f"the server's {name} is {theirs}, not this site's {ours}")
        return read(replace(catalogue, assumed=False) if measure["metric"] else catalogue)
    except _DAMAGE as error:
        path.unlink(missing_ok=True)
        raise InputError(str(error)) from error


def _make_room(folder: Path, edition: str) -> None:
    """Remove all that came from an earlier edition of the data, and the oldest of the rest."""
    for old in set(folder.iterdir()) - set(_newest(folder.glob(f"{edition}-*"), KEPT_PER_FILE - 1)):
        shutil.rmtree(old, ignore_errors=True)


def _newest(paths: Iterable[Path], count: int) -> list[Path]:
    return sorted(paths, key=lambda path: -path.stat().st_mtime_ns)[:count]


def _save(entry: Path, records: Records, site: OpenSite, objective: str) -> None:
    """Keep the similarities if they fit in memory, and otherwise what they are computed from."""
    values, catalogue = records.values, records.catalogue
    fits = values.shape[0] * catalogue.num_items <= MAX_HELD_ENTRIES
    arrays: dict[str, NDArray[Any]] = (
        {} if records.weights is None else {"weights": records.weights}
    )
    given = catalogue.metric == "precomputed"
    if given and fits and isinstance(values, np.ndarray):
        arrays["similarity"] = np.ascontiguousarray(values, np.float32)
    elif catalogue.precomputed and not isinstance(values, np.ndarray):
        if not records.value_name:
            return  # A sparse file is as quick to read as a copy of it. A long table is not.
        held = as_matrix(records.similarity(hold=True), "similarity").whole()
        dense = isinstance(held, np.ndarray)
        parts = () if dense else (held.data, held.indices, held.indptr, np.array(held.shape))
        arrays |= {"similarity": held} if dense else dict(zip(_SPARSE, parts, strict=True))
    elif not given and fits and objective in MATRIX_OBJECTIVES:
        held = getattr(site.objective, "similarity", None)
        arrays["similarity"] = records.similarity().whole() if held is None else held
    elif not (catalogue.precomputed or catalogue.sparse):
        arrays |= {"values": np.asarray(values), **catalogue.to_arrays()}
    else:
        return  # A sparse or mapped file is as quick to read as a copy of it.
    for folder in (entry.parent, entry):
        folder.mkdir(mode=0o700, exist_ok=True)
    for name, array in arrays.items():
        with atomic_write(entry / f"{name}.npy") as file:
            np.save(file, array, allow_pickle=False)
    with atomic_write(entry / "entry.json") as file:  # Last: an entry without it is not used.
        file.write(json.dumps({"fingerprint": site.fingerprint, "arrays": list(arrays)}).encode())


def _load(entry: Path, objective: str) -> OpenSite:
    about = json.loads((entry / "entry.json").read_bytes())
    arrays = {name: np.load(entry / f"{name}.npy", mmap_mode="r") for name in about["arrays"]}
    weights = arrays.get("weights")
    if "indptr" in arrays:
        from scipy.sparse import csr_array

        data, indices, starts, shape = (np.array(arrays[name]) for name in _SPARSE)
        arrays["similarity"] = csr_array((data, indices, starts), shape=tuple(shape))
    if "similarity" in arrays:
        built = MATRIX_OBJECTIVES[objective](arrays["similarity"], weights=weights)
    else:
        records = Records(Catalogue.from_arrays(arrays), str(entry), arrays["values"], weights)
        built = records.objective(objective)
    return OpenSite(built, about["fingerprint"])
