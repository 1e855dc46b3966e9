"""A federated selection from the user's own files, arrays or data frames, on one machine."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from flwr_fsm.checks import as_seed
from flwr_fsm.constraints import Constraint, FeasibleSets
from flwr_fsm.data import column_names
from flwr_fsm.data.catalogue import Catalogue, load_catalogue
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers import Source, is_path
from flwr_fsm.data.readers.table import Table
from flwr_fsm.data.records import OBJECTIVES, Records
from flwr_fsm.data.site import load_records
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.objectives import Objective
from flwr_fsm.selection.goal import Goal, check_strategy, item_scores
from flwr_fsm.selection.inputs import (
    Ids,
    id_list,
    load_sites,
    make_constraint,
    named_sources,
    resolve,
    site_notes,
)
from flwr_fsm.selection.result import Row, Selection, check_output, printable


def select(
    catalogue: Source,
    sites: Source | Iterable[Source] | Mapping[Any, Source],
    rank: int,
    *,
    strategy: str = "proportional",
    metric: str | None = None,
    scale: float | None = None,
    objective: str = "facility-location",
    id_column: str | None = None,
    feature_columns: Sequence[str] = (),
    ignore_columns: Sequence[str] = (),
    header: bool | None = None,
    decimal: str | None = None,
    site_column: str | None = None,
    weight_column: str | None = None,
    equal_sites: bool = False,
    score_column: str | None = None,
    score_weight: float = 0.1,
    group_column: str | None = None,
    quotas: int | Mapping[Any, int] | None = None,
    cost_column: str | None = None,
    budget: float | None = None,
    constraint: Constraint | None = None,
    include: Ids = (),
    exclude: Ids = (),
    labelled: Ids = (),
    labelled_data: Source = None,
    model: str | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    verbose: bool = True,
) -> Selection:
    """Select the `rank` items of the catalogue that best represent the sites' records.

    Parameters
    ----------
    catalogue
        A path (.csv, .tsv, .txt, .parquet, .npy, .npz, a folder of images), an array or a data
        frame, with a row for each item. Or only the ids, if the sites hold similarities.
    sites
        A list of the same, or of `Objective`s; a mapping from name to those; or one table with a
        site column.
    strategy
        "proportional", "fedcg", "robustfsm" or another name in `STRATEGIES`. Or, centralized on
        all the records, "pooled" for greedy and "pooled-search" for local search.
    metric, scale
        cosine, euclidean, standardized, manhattan or precomputed, and the distance over which
        similarity fades; see `load_catalogue`.
    objective
        facility-location, saturated-coverage, probabilistic-coverage, coverage or feature-based.
    id_column, feature_columns, ignore_columns, header, decimal
        See `Layout`.
    site_column, weight_column
        The sites' columns that say whose a record is, and how much it counts.
    equal_sites
        Give every site the same say. By default every record has the same, unless a site is an
        `Objective`.
    score_column, score_weight
        Also reward high scores in this column of the catalogue: a selection of top scores is
        worth `score_weight` in coverage.
    group_column, quotas
        At most so many items of each group: one number, or a mapping in which "*" is the rest.
    cost_column, budget
        The items may cost at most `budget` together.
    constraint
        Any other `Constraint`, over the catalogue's row numbers.
    include, exclude
        Ids that must be in, and that must stay out. A `Path` stands for the ids in that file.
    labelled, labelled_data
        What is already at hand: ids of the catalogue, and further records in a site's form. Only
        what the selection adds to them counts.
    model
        The timm model that embeds images.
    out
        A folder for `Selection.save`, checked before the work starts.
    verbose
        Whether to say on standard error what was read as what.
    """
    check_strategy(strategy)
    check_word("objective", objective, OBJECTIVES)
    seed = as_seed(seed)
    sources = named_sources(sites)
    include, exclude, labelled = id_list(include), id_list(exclude), id_list(labelled)
    given = [catalogue, *sources.values(), labelled_data]
    given += [each for each in (*include, *exclude, *labelled) if isinstance(each, Path)]
    inputs = [Path(each).expanduser().absolute() for each in given if is_path(each)]
    if out is not None:
        check_output(Path(out).expanduser(), inputs)
    notes: list[str] = []

    def note(*lines: str) -> None:
        for line in lines:
            notes.append(line)
            if verbose:
                print(printable(line), file=sys.stderr)

    layout = Layout(id_column, feature_columns, ignore_columns, header, decimal)
    shown = {"group": group_column, "cost": cost_column, "score": score_column}
    spoken_for = (*shown.values(), site_column, weight_column)
    layout = layout.ignoring(*(each for each in spoken_for if each))
    if all(isinstance(each, Objective) for each in sources.values()):
        metric = metric or "precomputed"  # Only the ids are needed.
    items = load_catalogue(catalogue, metric=metric, scale=scale, layout=layout, model=model)
    note(*items.notes)
    table = items.table
    assert table is not None

    required, barred = resolve(items, include, "include"), resolve(items, exclude, "exclude")
    known = resolve(items, labelled, "labelled")
    barred = list(dict.fromkeys(barred + known))
    if both := [items.ids[item] for item in required if item in barred]:
        raise InputError(f"item {both[0]!r} must be included, but is excluded or labelled")
    constraint = make_constraint(table, group_column, quotas, cost_column, budget, constraint)
    feasible = FeasibleSets(items.num_items, rank, constraint, required, barred)
    if not (required or feasible.addable([]).any()):
        raise InputError("the constraint allows no item at all")
    scores = item_scores(table, score_column, score_weight / rank) if score_column else None

    loaded = load_sites(
        sources, items, site_column, layout, weight_column=weight_column, model=model
    )
    note(*site_notes(loaded.values()))
    extra = None
    if labelled_data is not None:
        extra = load_records(labelled_data, items, layout=layout, model=model, name="labelled_data")
    goal = Goal(loaded, objective, known, extra, scores, equal_sites=equal_sites)
    chosen, rounds = goal.maximize(strategy, feasible, seed, verbose)
    if len(chosen) < rank:
        note(f"only {len(chosen)} of {rank} items were selected: no more fit the constraint")
    coverage = goal.coverage(chosen)

    result = Selection(
        selection=[items.ids[item] for item in chosen],
        indices=chosen,
        rounds=rounds,
        items=_item_rows(items, table, chosen, goal.gains(chosen), shown),
        sites=[
            {"site": name, "records": len(s) if isinstance(s, Records) else None, "coverage": value}
            for (name, s), value in zip(loaded.items(), coverage.tolist(), strict=True)
        ],
        coverage=float(goal.say @ coverage),
        settings={
            "strategy": strategy,
            "objective": objective,
            "metric": items.metric,
            "scale": None if items.precomputed else items.kernel.scale,
            "rank": feasible.rank,
            "seed": int(seed),
            "equal_sites": equal_sites,
            "fingerprint": items.fingerprint,
        },
        notes=notes,
        images=[table.images[item] for item in chosen] if table.images else (),
        inputs=inputs,
    )
    if out is not None:
        saved = result.save(out)
        note(f"saved in {out}: {', '.join(path.name for path in saved)}")
    return result


def _item_rows(
    items: Catalogue,
    table: Table,
    chosen: list[int],
    gains: list[float],
    shown: dict[str, str | None],
) -> list[Row]:
    columns: dict[str, Sequence[Any]] = {"id": items.ids}
    for column in table.columns:
        if column_names.is_name(column.name) and column.labels() != list(items.ids):
            columns.setdefault("name", column.text())
    for key, name in shown.items():
        if name:
            column = table.column(name)
            columns[key] = column.labels() if key == "group" else column.numbers().tolist()
    return [
        {"order": order, **{key: cells[item] for key, cells in columns.items()}, "gain": gain}
        for order, (item, gain) in enumerate(zip(chosen, gains, strict=True), start=1)
    ]
