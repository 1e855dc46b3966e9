"""What a deployed site keeps on disk, because a SuperNode starts a process for every message."""

import os
import shutil
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.data.catalogue import FORMAT as CATALOGUE_FORMAT
from flwr_fsm.data.catalogue import Catalogue, load_catalogue
from flwr_fsm.data.degenerate import check_records
from flwr_fsm.data.feature_cache import digest
from flwr_fsm.data.folders import model_stamp, stamp
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers import check_layout
from flwr_fsm.data.records import MATRIX_OBJECTIVES, OBJECTIVES, Records
from flwr_fsm.data.sealed import load_sealed, save_sealed
from flwr_fsm.data.site import load_records
from flwr_fsm.errors import InputError, RefusalError, check_word
from flwr_fsm.objectives import Objective
from flwr_fsm.objectives.matrix import MAX_HELD_ENTRIES, as_matrix
from flwr_fsm.protocols.bounded import Bounds
from flwr_fsm.storage import atomic_write, cache_dir

FORMAT = 2
KEPT_CATALOGUES = 8
KEPT_PER_FILE = 4
"""How many catalogues or settings one data file is cached for."""

_SENT = ".catalogue"
_SPARSE = ("data", "indices", "indptr", "shape")
_DAMAGE = (OSError, ValueError, EOFError, KeyError, TypeError)
Arrays = Mapping[str, NDArray[Any]]


class LostCatalogueError(InputError):
    """The stored copy of a server's catalogue was damaged, and has been removed."""


@dataclass(frozen=True)
class OpenSite:
    """What `open_site` returns: all that an `HonestClient` needs."""

    objective: Objective
    fingerprint: str
    size: float
    """The records' total weight."""
    bounds: Bounds
    columns: tuple[str, ...]
    """Those that the catalogue asks for."""
    records: Records | None = field(default=None, repr=False)
    """None if the site came from the cache."""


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
    unit_column: str | None = None,
    private: bool = False,
    check: bool = True,
    refresh: bool = False,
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
    unit_column, private
        As in `load_records`. A private site also skips the `check`.
    check
        Whether to refuse records that no item is near, or that may be distances. Such a refusal
        says something about their values.
    refresh
        Whether to read the records even if they are cached.

    Raises
    ------
    InputError
        Its text may quote the data, so it must stay at the site.
    """
    check_word("objective", objective, OBJECTIVES)
    if private and objective != "facility-location":
        raise RefusalError(
            "a noised census needs facility location. The site would have to remove fsm-objective"
        )
    source, listed = (Path(each).expanduser().absolute() for each in (data, catalogue))
    edition = stamp(source)[:16]
    settings: list[object] = [FORMAT, stamp(listed), model_stamp(model)]
    settings += [
        metric,
        scale,
        radius,
        objective,
        layout,
        weight_column,
        unit_column,
        private,
        check,
    ]
    name = Path(digest([str(source)])[:32], f"{edition}-{digest(settings)[:32]}")
    with suppress(*_DAMAGE):
        if not refresh:
            return _load(cache_dir("sites") / name, objective)
    with suppress(OSError):
        _make_room(cache_dir("sites") / name.parent, edition)

    check_layout(layout or Layout(), [source, listed])

    def read(items: Catalogue) -> Records:
        options: dict[str, Any] = {"layout": layout, "weight_column": weight_column, "model": model}
        records = load_records(source, items, unit_column=unit_column, private=private, **options)
        if check and not private:
            check_records(records)
        return records

    measure: dict[str, Any] = {"metric": metric, "scale": scale, "radius": radius}
    if listed.suffix == _SENT:
        records = _with_sent(listed, measure, read, private)
    else:
        records = read(load_catalogue(listed, layout=layout, model=model, **measure))
    items = records.catalogue
    about = items.fingerprint, records.total_weight, records.bounds(), items.columns or ()
    site = OpenSite(records.objective(objective), *about, records)
    try:
        _save(cache_dir("sites") / name, records, site, objective)
    except OSError as error:
        warnings.warn(f"{source} will be read again for every message: {error}", stacklevel=2)
    return site


def keep_catalogue(arrays: Arrays) -> Path:
    """Check and store a catalogue that a server sent. Return a path for `open_site`."""
    catalogue = Catalogue.from_arrays(arrays)
    path = _sent_path(catalogue.fingerprint)
    sent = catalogue.to_arrays()
    with suppress(LostCatalogueError):  # A new file would make the sites' caches stale.
        if digest(_read_sent(path).to_arrays().values()) == digest(sent.values()):
            return path
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, **sent)
    kept = set(path.parent.glob(f"*{_SENT}")) - {path}
    for old in kept - set(_newest(kept, KEPT_CATALOGUES - 1)):
        old.unlink(missing_ok=True)
    return path


def kept_catalogue(fingerprint: str) -> Path | None:
    """Return the path of the stored catalogue with this fingerprint, if there is one."""
    path = _sent_path(fingerprint)
    return path if path.exists() else None


def _sent_path(fingerprint: str) -> Path:
    return cache_dir("catalogues") / f"{digest([CATALOGUE_FORMAT, fingerprint])}{_SENT}"


def _read_sent(path: Path) -> Catalogue:
    try:
        with path.open("rb") as file:  # A zip file has checksums of its own.
            return Catalogue.from_arrays(np.load(file, allow_pickle=False))
    except Exception as error:  # What damage raises depends on the byte.
        path.unlink(missing_ok=True)
        raise LostCatalogueError(f"{path}: the server's catalogue is damaged") from error


def _with_sent(
    path: Path, measure: dict[str, Any], read: Callable[[Catalogue], Records], private: bool
) -> Records:
    """A catalogue that fails is forgotten, so that the server can send a corrected one."""
    catalogue = _read_sent(path)
    try:
        for name, ours in measure.items():
            if ours not in (None, theirs := getattr(catalogue, name)):
                raise RefusalError(
                    f"the server's {name} is {theirs or 'not set'}, not this site's {ours}. "
                    f"Change the run's, or the site would have to change fsm-{name}"
                )
        if private and catalogue.precomputed:
            raise RefusalError(
                "a catalogue without features could probe which items its records list. "
                "The site would have to name its own copy under fsm-catalogue"
            )
        return read(replace(catalogue, assumed=False) if measure["metric"] else catalogue)
    except _DAMAGE as error:
        path.unlink(missing_ok=True)
        if isinstance(error, InputError):
            raise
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
    arrays |= {} if records.units is None else {"units": records.units}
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
    entry.parent.mkdir(mode=0o700, exist_ok=True)
    about = {"fingerprint": site.fingerprint, "size": site.size, "columns": site.columns}
    save_sealed(entry, about, arrays)


def _load(entry: Path, objective: str) -> OpenSite:
    about, arrays = load_sealed(entry)
    weights = arrays.get("weights")
    if "indptr" in arrays:
        from scipy.sparse import csr_array

        data, indices, starts, shape = (np.array(arrays[name]) for name in _SPARSE)
        arrays["similarity"] = csr_array((data, indices, starts), shape=tuple(shape))
    if "similarity" in arrays:
        built = MATRIX_OBJECTIVES[objective](arrays["similarity"], weights=weights)
    else:
        records = Records(Catalogue.from_arrays(arrays), str(entry), arrays["values"], weights)
        built = replace(records, unlimited=True).objective(objective)
    bounds = Bounds(arrays.get("units"), weighted=weights is not None)
    return OpenSite(built, about["fingerprint"], about["size"], bounds, tuple(about["columns"]))
