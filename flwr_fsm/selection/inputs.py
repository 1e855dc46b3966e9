"""The user's sites, lists of ids and constraints, turned into what a strategy takes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from flwr_fsm.constraints import Budget, Constraint, Quotas
from flwr_fsm.data import column_names
from flwr_fsm.data.catalogue import Catalogue
from flwr_fsm.data.columns import assign_roles, matches
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers import Source, is_path, read_table
from flwr_fsm.data.readers.table import Id, Table, as_text, listing
from flwr_fsm.data.records import Records
from flwr_fsm.data.site import load_records
from flwr_fsm.errors import InputError
from flwr_fsm.objectives import Objective
from flwr_fsm.objectives.kernels.compiled import in_order

Ids: TypeAlias = Id | Path | Iterable[Id | Path] | None
"""Ids of items. A `Path` stands for the ids in that file."""

MAX_SITES = 10_000


def named_sources(sites: Any) -> dict[str, Source]:
    """Name each site by its key, by its file, or by its position."""
    if hasattr(sites, "ngroups"):  # A data frame's groupby.
        sites = dict(iter(sites))
    if isinstance(sites, Mapping):
        named = {str(name): source for name, source in sites.items()}
        sources = list(sites.values())
    else:
        single = is_path(sites) or hasattr(sites, "shape") or isinstance(sites, Objective)
        stacked = isinstance(sites, np.ndarray) and sites.ndim == 3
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
    **options: Any,
) -> dict[str, Records | Objective]:
    """Read the sites. A lone table with a column such as `site` holds several."""

    def load(name: str) -> Records | Objective:
        if isinstance(source := sources[name], Objective):
            return source
        records = load_records(source, catalogue, layout=layout, name=name, **options)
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


def _split(records: Records, table: Table, name: str) -> dict[str, Records]:
    labels, codes = np.unique(table.labels(table.column(name)), return_inverse=True)
    if len(labels) > MAX_SITES:
        raise InputError(
            f"{table.source}: column {name!r} names {len(labels):,} sites; the limit is "
            f"{MAX_SITES:,}. If it is not the site, pass --site-column or --ignore-columns"
        )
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


def resolve(catalogue: Catalogue, ids: Ids, what: str) -> list[int]:
    """Return the distinct indices of these ids. Text that is no id is split at its commas."""
    indices = []
    for each in id_list(ids):
        if isinstance(each, Path):
            indices += catalogue.indices(_read_ids(each, catalogue), f"{what}, {each}")
        else:
            parts = [text] if (text := as_text(each)) in catalogue.positions else text.split(",")
            indices += catalogue.indices(parts, what)
    return list(dict.fromkeys(indices))


def id_list(ids: Ids) -> list[Id | Path]:
    if ids is None:
        return []
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]


def _read_ids(path: Path, catalogue: Catalogue) -> list[str]:
    if path.is_file() and not path.stat().st_size:
        return []
    table = read_table(path, "ids", Layout())
    column = assign_roles(table, Layout(), with_features=False).id
    if column is None:
        raise InputError(f"{path}: list one id a row, or call the column of ids 'id'")
    # An earlier selection.csv guards ids that a spreadsheet would take for formulas.
    return [c if c in catalogue.positions else c.removeprefix("'") for c in column.text()]


def make_constraint(
    table: Table,
    group_column: str | None,
    quotas: int | Mapping[Any, int] | None,
    cost_column: str | None,
    budget: float | None,
    constraint: Constraint | None,
) -> Constraint | None:
    """Return the one constraint that the options describe."""
    if (group_column is None) != (quotas is None):
        raise InputError("quotas and a group column go together: give both")
    if (cost_column is None) != (budget is None):
        raise InputError("a budget and a cost column go together: give both")
    if sum(each is not None for each in (quotas, budget, constraint)) > 1:
        raise InputError("a run takes one constraint: quotas, a budget, or your own")
    if group_column is not None and quotas is not None:
        groups = [str(each) for each in table.labels(table.column(group_column))]
        if not isinstance(quotas, Mapping):
            return Quotas(groups, quotas)
        limits = {str(group): limit for group, limit in quotas.items()}
        rest = dict.fromkeys(groups, limits.pop("*")) if "*" in limits else {}
        return Quotas(groups, rest | limits)
    if cost_column is not None and budget is not None:
        costs = table.amounts(cost_column)
        if not costs.all():
            where = table.where(int(costs.argmin()))
            raise InputError(f"{where}, column {cost_column!r}: a cost must be above 0")
        if budget < costs.min():
            raise InputError(
                f"the budget is {budget:g}, but the cheapest item costs {costs.min():g}"
            )
        return Budget(costs, budget)
    return constraint
