"""A federated selection from the user's own files, arrays or data frames, on one machine."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from flwr_fsm.checks import as_epsilon, as_seed, as_tolerance
from flwr_fsm.constraints import Constraints
from flwr_fsm.data.catalogue import load_catalogue
from flwr_fsm.data.degenerate import check_records
from flwr_fsm.data.embedded import text_column as embedded_column
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers import Source, check_layout, is_path
from flwr_fsm.data.records import OBJECTIVES, Records
from flwr_fsm.data.site import load_records
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.objectives import FacilityLocation, Objective
from flwr_fsm.roster import Roster
from flwr_fsm.selection import worth
from flwr_fsm.selection.choice import pick_strategy
from flwr_fsm.selection.figures import item_rows, site_rows
from flwr_fsm.selection.goal import Goal
from flwr_fsm.selection.id_lists import Ids, id_list
from flwr_fsm.selection.inputs import (
    check_ignored,
    check_sites,
    load_sites,
    named_sources,
    settle_metric,
    site_notes,
    site_weights,
    weight_bound,
)
from flwr_fsm.selection.rehearsal import check_strategy, maximize
from flwr_fsm.selection.result import SaveError, Selection, check_output
from flwr_fsm.selection.task import SCORE_WEIGHT, make_task
from flwr_fsm.sheets import printable


def select(
    catalogue: Source,
    sites: Source | Iterable[Source] | Mapping[Any, Source],
    rank: int,
    *,
    tolerate: float = 0.0,
    epsilon: float | None = None,
    unit_column: str | None = None,
    max_weight: float | None = None,
    strategy: str | None = None,
    metric: str | None = None,
    scale: float | None = None,
    radius: float | None = None,
    objective: str = "facility-location",
    id_column: str | None = None,
    feature_columns: Sequence[str] = (),
    ignore_columns: Sequence[str] = (),
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    text_column: str | None = None,
    record_column: str | None = None,
    item_column: str | None = None,
    value_column: str | None = None,
    site_column: str | None = None,
    weight_column: str | None = None,
    equal_sites: bool = False,
    weights: Mapping[Any, float] | Roster | None = None,
    score_column: str | None = None,
    score_weight: float = SCORE_WEIGHT,
    group_column: str | None = None,
    quotas: int | Mapping[Any, int] | None = None,
    cost_column: str | None = None,
    budget: float | None = None,
    constraint: Constraints = None,
    include: Ids = (),
    exclude: Ids = (),
    labelled: Ids = (),
    labelled_data: Source = None,
    model: str | None = None,
    seed: int = 0,
    assign: bool = False,
    out: str | Path | None = None,
    verbose: bool = True,
) -> Selection:
    """Select the `rank` items of the catalogue that best represent the sites' records.

    Parameters
    ----------
    catalogue
        A path (.csv, .tsv, .txt, .xlsx, .jsonl, .parquet, .npy, .npz, .safetensors, a folder of
        images), an array, a tensor or a data frame, with a row for each item. Or only the ids, if
        the sites hold similarities or distances.
    sites
        A list of the same, or of `Objective`s; a mapping from name to those; or one table with a
        site column.
    tolerate
        The share of the sites' weight that may lie, below one half. At 0 every site is trusted.
    epsilon
        Each record's privacy budget. This rehearses what the sites' noise would cost.
    unit_column, max_weight
        With `epsilon`, as a site's `fsm-unit-column` and `fsm-max-weight`: the column that says
        whose a record is, such as a patient's; and the most weight that one of those can have.
    strategy
        By default it follows from those two. Or a name in `STRATEGIES`; "catalogue-only"; or,
        centralized on all the records, "pooled" for greedy and "pooled-search" for local search.
    metric, scale, radius
        cosine, euclidean, standardized, manhattan, haversine, precomputed or distance; and the
        distance over which similarity fades, or at which it ends. See `load_catalogue`.
    objective
        facility-location, saturated-coverage, probabilistic-coverage, coverage or feature-based.
    id_column, feature_columns, ignore_columns, header, decimal, encoding
        See `Layout`.
    text_column, record_column, item_column, value_column
        See `Layout`.
    site_column, weight_column
        The sites' columns that say whose a record is, and how much it counts.
    equal_sites
        Give every site the same say. By default every record has the same, unless a site is an
        `Objective`.
    weights
        A factor on the say of some sites, by name; or a `Roster`. With `tolerate` above 0 a site's
        size counts for nothing, so these are all that tell sites apart.
    score_column, score_weight
        Also reward high scores in this column of the catalogue: a selection of top scores is
        worth `score_weight` in coverage.
    group_column, quotas
        At most so many items of each group: one number, or a mapping in which "*" is the rest.
    cost_column, budget
        The items may cost at most `budget` together.
    constraint
        Any other `Constraint`, or a list of them, over the catalogue's row numbers.
    include, exclude
        Ids that must be in, and that must stay out. A `Path` stands for the ids in that file.
    labelled, labelled_data
        What is already at hand: ids of the catalogue, and further records in a site's form. Only
        what the selection adds to them counts. A `Selection`, or its selection.csv, stands for
        that batch and all before it.
    model
        The timm model that embeds images, or the sentence-transformers model that embeds text.
    assign
        Whether to list each record's nearest selected item, as the result's `assignments`.
    out
        A folder for `Selection.save`, checked before the work starts. If saving fails all the
        same, the `OSError` has the selection as its `result`.
    verbose
        Whether to say on standard error what was read as what.
    """
    check_strategy(strategy)
    check_word("objective", objective, OBJECTIVES)
    seed, tolerate, epsilon = as_seed(seed), as_tolerance(tolerate), as_epsilon(epsilon)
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

    pair_columns = record_column, item_column, value_column
    layout = Layout(
        id_column,
        feature_columns,
        ignore_columns,
        header,
        decimal,
        encoding,
        text_column,
        *pair_columns,
    )
    check_layout(layout, given)
    ignored = layout.ignore_columns
    shown = {"group": group_column, "cost": cost_column, "score": score_column}
    spoken_for = (*shown.values(), site_column, weight_column, unit_column)
    layout = layout.ignoring(*(each for each in spoken_for if each))
    if all(isinstance(each, Objective) for each in sources.values()):
        metric = metric or "precomputed"  # Only the ids are needed.
    items = load_catalogue(
        catalogue, metric=metric, scale=scale, radius=radius, layout=layout, model=model
    )
    if not items.assumed:  # Or the sites may yet settle the metric.
        note(*items.notes)
    table = items.table
    assert table is not None
    if items.embedding and items.embedding.of_text:
        shown["text"] = embedded_column(table, layout).name

    task = make_task(
        items,
        rank,
        score_column=score_column,
        score_weight=score_weight,
        group_column=group_column,
        quotas=quotas,
        cost_column=cost_column,
        budget=budget,
        constraint=constraint,
        include=include,
        exclude=exclude,
        labelled=labelled,
        encoding=encoding,
    )
    loaded = load_sites(
        sources,
        items,
        site_column,
        layout,
        with_names=assign,
        weight_column=weight_column,
        unit_column=unit_column,
        model=model,
    )
    if items.assumed:
        items, loaded = settle_metric(items, loaded)
        note(*items.notes)
    note(*site_notes(loaded.values()))
    check_sites(loaded)
    if items.assumed:
        note("the sites' numbers are read as similarities. If lower is better: --metric distance")
    if is_path(catalogue) and len(sources) > 1 and inputs[0] in inputs[1 : len(sources) + 1]:
        note(f"{catalogue}: it is the catalogue, and also counts as a site")
    weighted = any(isinstance(s, Records) and s.weights is not None for s in loaded.values())
    max_weight = weight_bound(weighted, epsilon, max_weight, unit_column)
    extra = None
    if labelled_data is not None:
        extra = load_records(labelled_data, items, layout=layout, model=model, name="labelled_data")
        check_records(extra)
    check_ignored(ignored, table, [*loaded.values(), *filter(None, [extra])])
    factors, task = site_weights(list(loaded), weights), replace(task, items=items)
    goal = Goal(
        loaded, task, objective, extra, factors, equal_sites=equal_sites, max_weight=max_weight
    )
    if assign and not all(isinstance(each, FacilityLocation) for each in goal.plain):
        raise InputError("only under facility location has each record an item to assign")
    strategy = pick_strategy(tolerate, epsilon, has_census=goal.has_census, named=strategy)
    if tolerate and weights is None and goal.sizes.max() > 2 * goal.sizes.min() and not equal_sites:
        note("a size may be a lie, so every site has the same say. To change that, give weights")
    chosen, rounds, explanation = maximize(goal, strategy, seed, tolerate, epsilon, verbose)
    for entry in explanation.get("items", ()):
        entry["id"] = items.ids[entry["item"]]
    note(*filter(None, [explanation.get("warning")]))
    known = task.feasible.labelled.tolist()
    if len(chosen) < rank:
        note(f"only {len(chosen)} of {rank} items were selected: no more fit the constraint")
    coverage = goal.coverage(chosen)
    by_site, mean_distance, unreached = site_rows(
        loaded, coverage, worth.alone(goal, coverage, seed), goal.say, chosen + known
    )
    if unreached:
        note(f"the mean distance leaves out {unreached:,} records that list none to these items")

    result = Selection(
        selection=[items.ids[item] for item in chosen],
        indices=chosen,
        rounds=rounds,
        items=item_rows(
            items, table, chosen, goal.gains(chosen), worth.stands_for(goal, chosen), shown
        ),
        sites=by_site,
        coverage=float(goal.say @ coverage),
        settings={
            "strategy": strategy,
            "objective": objective,
            "metric": items.metric,
            "scale": items.scale if items.precomputed or radius else items.kernel.scale,
            "radius": items.radius,
            "rank": task.feasible.rank,
            "tolerate": tolerate,
            "epsilon": epsilon,
            "seed": seed,
            "equal_sites": bool(equal_sites),
            "fingerprint": items.fingerprint,
        },
        notes=notes,
        images=[table.images[item] for item in chosen] if table.images else (),
        inputs=inputs,
        labelled=[items.ids[item] for item in known],
        mean_distance=mean_distance,
        baselines=worth.baselines(goal, seed),
        explanation=explanation,
        assignments=worth.assignments(goal, loaded, chosen) if assign else (),
    )
    if out is not None:
        try:
            saved = result.save(out)
        except (OSError, InputError) as error:
            failure = SaveError(f"{out}: the selection could not be saved ({error})")
            failure.result = result
            raise failure from error
        note(f"saved in {out}: {', '.join(path.name for path in saved)}")
    return result
