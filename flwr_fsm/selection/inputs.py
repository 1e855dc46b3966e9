"""The user's sites, turned into what a strategy takes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from flwr_fsm.arrays import Array, Floats
from flwr_fsm.checks import as_amounts
from flwr_fsm.data import column_names
from flwr_fsm.data.catalogue import Catalogue
from flwr_fsm.data.columns import assign_roles
from flwr_fsm.data.degenerate import check_contrast, check_records
from flwr_fsm.data.layout import Layout, matches
from flwr_fsm.data.readers import Source, is_path
from flwr_fsm.data.readers.table import Table, listing
from flwr_fsm.data.records import Records
from flwr_fsm.data.site import load_records
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.objectives import Objective
from flwr_fsm.objectives.kernels.compiled import in_order
from flwr_fsm.roster import Roster

MAX_SITES = 10_000


def named_sources(sites: Any) -> dict[str, Source]:
    """Name each site by its key, by its file, or by its position."""
    if hasattr(sites, "ngroups"):  # A data frame's groupby.
        sites = dict(iter(sites))
    if isinstance(sites, Mapping):
        named = {str(name): source for name, source in sites.items()}
        sources = list(sites.values())
        if len(named) < len(sources):
            raise InputError(f"two of the sites {listing(list(sites))} have the same name")
    else:
        single = is_path(sites) or hasattr(sites, "shape") or not isinstance(sites, Iterable)
        stacked = getattr(sites, "ndim", 0) == 3
        sources = [sites] if single and not stacked else list(sites)
        names = [Path(s).stem if is_path(s) else f"site {n}" for n, s in enumerate(sources)]
        if len(set(names)) < len(names):
            names = [str(s) if is_path(s) else name for s, name in zip(sources, names, strict=True)]
        named = dict(zip(names, sources, strict=True))
    paths = [Path(each).resolve() for each in sources if is_path(each)]
    if len(set(paths)) < len(paths):
        raise InputError(f"{max(paths, key=paths.count)}: this site is given twice")
    if not named:
        raise InputError("there are no sites")
    return named


def load_sites(
    sources: Mapping[str, Source],
    catalogue: Catalogue,
    site_column: str | None,
    layout: Layout,
    *,
    with_names: bool = False,
    **options: Any,
) -> dict[str, Records | Objective]:
    """Read the sites. A lone table with a column such as `site` holds several."""
    options |= {"layout": layout, "site_column": site_column}

    def load(name: str) -> Records | Objective:
        if isinstance(source := sources[name], Objective):
            return source
        records = load_records(source, catalogue, name=name, **options)
        if with_names:
            records = replace(records, names=_record_names(records, layout))
        # The text of a table outweighs its numbers, and only a lone one is looked at again.
        return records if len(sources) == 1 else replace(records, table=None)

    # Parsing frees the interpreter, so files are read side by side. A model takes every core.
    run = in_order if all(map(is_path, sources.values())) and not catalogue.embedding else map
    sites = dict(zip(sources, run(load, list(sources)), strict=True))
    for name, site in sites.items():
        if isinstance(site, Objective) and site.num_items != catalogue.num_items:
            raise InputError(
                f"{name} has {site.num_items} items, not the catalogue's {catalogue.num_items}"
            )
    loaded = [each for each in sites.values() if isinstance(each, Records)]
    _check_column_order(catalogue, loaded)
    if len(sites) > 1 or not loaded:
        if site_column:
            raise InputError("a site column splits one table, so give exactly one")
        return sites
    table = loaded[0].table
    assert table is not None
    names = [each.name for each in table.columns if column_names.is_site(each.name)]
    names = [each for each in names if not matches(each, layout.ignore_columns)]
    site_column = site_column or next(iter(names), None)
    return dict(_split(loaded[0], table, site_column)) if site_column else sites


def settle_metric(
    catalogue: Catalogue, sites: dict[str, Records | Objective]
) -> tuple[Catalogue, dict[str, Records | Objective]]:
    """Take the metric distance if none was given, and every site's values are named as costs."""
    records = {name: site for name, site in sites.items() if isinstance(site, Records)}
    costs = [column_names.is_cost(site.value_name) for site in records.values()]
    if not (catalogue.assumed and sum(costs) == len(sites)):
        return catalogue, sites
    notes = [each.replace("metric: precomputed", "metric: distance") for each in catalogue.notes]
    catalogue = replace(catalogue, metric="distance", assumed=False, notes=tuple(notes))
    return catalogue, {name: replace(site, catalogue=catalogue) for name, site in records.items()}


def check_sites(sites: Mapping[str, Records | Objective]) -> None:
    """Refuse a degenerate problem. These refusals depend on the values in the sites' records."""
    records = [each for each in sites.values() if isinstance(each, Records)]
    shared = len(sites) > 1 and len({each.source for each in records}) == 1
    for name, site in sites.items():
        if isinstance(site, Records):
            part = shared and not site.catalogue.precomputed
            check_records(replace(site, source=f"{site.source}, site {name!r}") if part else site)
    if len(records) == len(sites):
        check_contrast(records)


def check_ignored(names: Sequence[str], table: Table, sites: Iterable[Records | Objective]) -> None:
    """Refuse a column to ignore that no input has: it is misspelt, and so not ignored."""
    present = table.names.union(*(each.seen for each in sites if isinstance(each, Records)))
    for name in names:
        if not any(matches(each, [name]) for each in present):
            raise InputError(f"no input has a column {name!r} to ignore")


def site_notes(sites: Iterable[Records | Objective]) -> list[str]:
    """Return what was inferred, saying once what holds for several sites."""
    sources: dict[str, dict[str, None]] = {}
    for site in (each for each in sites if isinstance(each, Records)):
        for note in site.notes:
            sources.setdefault(note.removeprefix(site.source), {})[site.source] = None
    return [
        first + (f" and {len(rest)} more" if rest else "") + note
        for note, (first, *rest) in sources.items()
    ]


def _record_names(records: Records, layout: Layout) -> Array:
    """Return the records' ids, or else their rows in the source, from 0."""
    table = records.table
    ids = table and table.columns and assign_roles(table, layout, with_features=False).id
    return np.array(ids.labels(), object) if ids else np.arange(len(records))


def _split(records: Records, table: Table, name: str) -> dict[str, Records]:
    labels, codes = np.unique(table.groups(name), return_inverse=True)
    if len(labels) > MAX_SITES:
        raise InputError(
            f"{table.source}: column {name!r} names {len(labels):,} sites; the limit is "
            f"{MAX_SITES:,}. If it is not the site, pass --site-column or --ignore-columns"
        )
    note = f"{table.source}: column {name!r} splits it into {len(labels):,} sites"
    records = replace(records, notes=(*records.notes, note))
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return {str(label): records.take(rows) for label, rows in zip(labels, groups, strict=True)}


def _check_column_order(catalogue: Catalogue, sites: list[Records]) -> None:
    """Without the catalogue's names to go by, sites that have names must agree on their order."""
    named = [each for each in sites if each.columns and catalogue.columns is None]
    for site in named[1:]:
        ours, theirs = (list(map(str.casefold, s.columns or ())) for s in (site, named[0]))
        if ours != theirs:
            raise InputError(
                f"{site.source}: its columns ({listing(ours)}) differ from those of "
                f"{named[0].source} ({listing(theirs)}), and the catalogue has no header "
                "that says which order is right"
            )


def site_weights(names: list[str], weights: Mapping[Any, float] | Roster | None) -> Floats:
    """Return the operator's weight for each site, which is 1 unless `weights` names it."""
    if isinstance(weights, Roster):
        weights = {name: weights.weights[node] for node, name in weights.names.items()}
    if not isinstance(weights, Mapping | None):
        raise InputError("weights must map the sites' names to numbers")
    given = {check_word("site", str(name), names): each for name, each in (weights or {}).items()}
    factors = as_amounts([given.get(name, 1) for name in names], "weights")
    if not factors.all():
        raise InputError(f"site {names[factors.argmin()]!r} has weight 0: leave it out")
    return factors


def weight_bound(
    weighted: bool, epsilon: float | None, max_weight: Any, units: str | None
) -> float:
    """Return the most weight that a record or a unit has under noise."""
    if not epsilon and (units or max_weight is not None):
        raise InputError("a unit column and a maximum weight apply only with epsilon")
    if max_weight is None:
        if epsilon and weighted:
            raise InputError("noise can hide weights only up to a bound: give --max-weight")
        return 1.0
    if not (bound := float(as_amounts([max_weight], "max_weight")[0])):
        raise InputError("max_weight must be above 0")
    return bound
