"""Problems on which a selection would mean nothing, refused by name."""

from collections.abc import Collection
from typing import Any

import numpy as np

from flwr_fsm.data import column_names
from flwr_fsm.data.metrics import spaced
from flwr_fsm.data.records import Records
from flwr_fsm.errors import InputError

FAINT = 1e-4
"""A record less similar than this to every item (over four scales away) has no say."""
FLAT = 1e-3
"""A record whose similarities differ by less than this share is as well served by any item."""
RESOLUTION = 1e5
"""Seven digits are kept. Beside a cost so many times larger, two are left for the ordinary ones."""
SHRUNK = 10
"""Records that are this many times nearer to 0 than the items are in a larger unit."""
ROUNDING = 1e-3
"""A computed distance of 0 may be this share of the largest, from the root of a rounding error."""
GLANCE, LOOK = 16, 1024
"""How many records are checked at first, and how many before a refusal."""


def check_records(records: Records) -> None:
    """Refuse a site that no item is near, or whose numbers may mean the opposite of the metric.

    These refusals depend on the records' values. A site whose errors must say nothing about them
    does not call this.
    """
    catalogue = records.catalogue
    if catalogue.metric == "distance":
        _check_costs(records)
    elif catalogue.precomputed:
        if catalogue.assumed and (sign := _sign_of_distances(records)):
            raise InputError(
                f"{records.source}: these could be distances ({sign}). Pass --metric distance if "
                "lower is better, or --metric precomputed if higher is"
            )
    elif catalogue.num_items > 1:
        _check_near(records)
        if catalogue.metric not in ("cosine", "haversine") and not catalogue.scale:
            _check_sizes(records)


def check_contrast(sites: Collection[Records]) -> None:
    """Refuse sites to all of whose records every item is the same. One such site is no fault."""
    catalogue = next(iter(sites)).catalogue
    capped = catalogue.scale or catalogue.radius
    if catalogue.num_items == 1 or not (catalogue.precomputed or capped):
        return
    for site in sites:
        step = max(GLANCE, (1 << 16) // catalogue.num_items)
        for start in range(0, len(site), step):
            part = site.take(np.arange(start, min(start + step, len(site))))
            block: Any = part.similarity(hold=True).whole() if capped else part.values
            low, high = (_dense(each) for each in (block.min(axis=1), block.max(axis=1)))
            if np.any((low < (1 - FLAT) * high) & (high > (FAINT if capped else 0))):
                return
    cause = "the similarities are flat"
    if capped:
        cause = f"each record has either no item or all items within {capped:g}"
    raise InputError(f"{next(iter(sites)).source}: {cause}, so every selection is as good as any")


def _dense(values: Any) -> Any:
    return values.toarray() if hasattr(values, "toarray") else values


def _check_near(records: Records) -> None:
    if _share_near(records, GLANCE) < 0.5 and (share := _share_near(records, LOOK)) < 0.1:
        advice = "" if records.catalogue.metric == "cosine" else " If so, pass a larger --scale"
        raise InputError(
            f"{records.source}: no item is near {'most of ' if share else ''}its records. "
            f"Are they in the catalogue's units, and its columns in the same order?{advice}"
        )


def _check_sizes(records: Records) -> None:
    """Kilometres among metres huddle at 0, which some item may be near enough to."""
    catalogue = records.catalogue
    if len(records) < GLANCE:
        return
    own, usual = _sizes(records.values, 0.9), _sizes(catalogue.features, 0.01)
    shrunk = (own > 0) & (SHRUNK * own < usual)
    shrunk[1:] &= catalogue.metric == "standardized"  # Otherwise the columns share one unit.
    for at in np.flatnonzero(shrunk)[-1:]:
        columns = catalogue.columns or [f"col{place + 1}" for place in range(catalogue.width)]
        what = f"values of {columns[at - 1]!r}" if at else "records"
        raise InputError(
            f"{records.source}: its {what} lie within {own[at]:.3g} of 0, and the catalogue's "
            f"beyond {usual[at]:.3g}. Are they in the catalogue's units? If so, pass "
            f"--metric {catalogue.metric} --scale {catalogue.kernel.scale:.3g}"
        )


def _sizes(rows: Any, share: float) -> Any:
    """Return what this share of the rows stay below: in their largest entry, and in each."""
    sizes = abs(spaced(rows, 200).astype(np.float64))
    return np.sort(np.c_[sizes.max(axis=1), sizes], axis=0)[int(share * len(sizes))]


def _share_near(records: Records, most: int) -> float:
    catalogue = records.catalogue
    sample = catalogue.scaled(spaced(records.values, most))
    return float(np.mean(catalogue.widest_kernel.similarity(sample).max(axis=1) > FAINT))


def _sign_of_distances(records: Records) -> str | None:
    """Similarities from 0 to 1, sparse ones and ratings are taken at their word."""
    for name in (records.value_name, records.source.replace("\\", "/").rpartition("/")[2]):
        if column_names.is_cost(name):
            return f"the name {name!r} says so"
        if column_names.is_rating(name):
            return None
    if not isinstance(records.values, np.ndarray):
        listed = records.value_name and records.values.max() > 1
        return f"{records.value_name!r} goes above 1" if listed else None
    values = records.values
    sample = spaced(values, max(GLANCE, (1 << 20) // values.shape[1]))
    zero, side = ROUNDING * sample.max(), min(values.shape)
    filled = np.mean(sample > zero) >= 0.9 * (1 - side / values.size)
    if side > 2 and filled and values.diagonal().max() <= zero:
        return "the diagonal is 0"
    if sample.max() > 1.001 and 2 * np.count_nonzero(sample) > sample.size:
        return f"they reach {sample.max():g}"
    return None


def _check_costs(records: Records) -> None:
    if records.catalogue.scale or records.catalogue.radius:
        return
    sample = _dense(spaced(records.values, LOOK))
    nearest = np.median(np.where(sample > 0, sample, np.inf).min(axis=1))
    if sample.max() > RESOLUTION * nearest:
        raise InputError(
            f"{records.source}: a cost of {sample.max():g} dwarfs the usual {nearest:g}. If it "
            "stands for out of reach, pass --scale: the cost at which an item is of no use"
        )
