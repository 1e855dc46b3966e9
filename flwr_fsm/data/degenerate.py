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
    elif catalogue.num_items > 1 and _share_near(records, GLANCE) < 0.5:
        share = _share_near(records, LOOK)
        advice = "" if catalogue.metric == "cosine" else " If so, pass a larger --scale"
        if share < 0.1:
            raise InputError(
                f"{records.source}: no item is near {'most of ' if share else ''}its records. "
                f"Are they in the catalogue's units, and its columns in the same order?{advice}"
            )


def check_contrast(sites: Collection[Records]) -> None:
    """Refuse sites to all of whose records every item is the same. One such site is no fault."""
    catalogue = next(iter(sites)).catalogue
    if catalogue.num_items == 1 or not (catalogue.precomputed or catalogue.radius):
        return
    for site in sites:
        step = max(GLANCE, (1 << 16) // catalogue.num_items)
        for start in range(0, len(site), step):
            part = site.take(np.arange(start, min(start + step, len(site))))
            capped = catalogue.scale or catalogue.radius
            block: Any = part.similarity(hold=True).whole() if capped else part.values
            low, high = (_dense(each) for each in (block.min(axis=1), block.max(axis=1)))
            if np.any(low < (1 - FLAT) * high):
                return
    cause = "the similarities are flat"
    if catalogue.radius:
        cause = f"each record has either no item or all items within {catalogue.radius:g}"
    raise InputError(f"{next(iter(sites)).source}: {cause}, so every selection is as good as any")


def _dense(values: Any) -> Any:
    return values.toarray() if hasattr(values, "toarray") else values


def _share_near(records: Records, most: int) -> float:
    catalogue = records.catalogue
    sample = catalogue.scaled(spaced(records.values, most))
    return float(np.mean(catalogue.widest_kernel.similarity(sample).max(axis=1) > FAINT))


def _sign_of_distances(records: Records) -> str | None:
    """Similarities from 0 to 1, sparse ones and ratings are taken at their word."""
    name = records.value_name or records.source.replace("\\", "/").rpartition("/")[2]
    if column_names.is_cost(name):
        return f"the name {name!r} says so"
    if column_names.is_rating(name):
        return None
    if not isinstance(records.values, np.ndarray):
        listed = records.value_name and records.values.max() > 1
        return f"{name!r} goes above 1" if listed else None
    values = records.values
    if len(values) == values.shape[1] > 2 and not values.diagonal().any():
        crossed = spaced(values, LOOK)
        if np.count_nonzero(crossed) >= 0.9 * (crossed.size - len(crossed)):
            return "the diagonal is 0"
    sample = spaced(values, max(GLANCE, (1 << 20) // values.shape[1]))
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
