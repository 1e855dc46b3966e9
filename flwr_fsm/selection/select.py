"""A federated selection from the user's own files, arrays or data frames, on one machine."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from flwr_fsm.checks import as_seed
from flwr_fsm.constraints import Constraint, FeasibleSets
from flwr_fsm.data.catalogue import load_catalogue
from flwr_fsm.data.embedded import text_column as embedded_column
from flwr_fsm.data.layout import Layout
from flwr_fsm.data.readers import Source, check_layout, is_path
from flwr_fsm.data.records import OBJECTIVES
from flwr_fsm.data.site import load_records
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.objectives import Objective
from flwr_fsm.selection.figures import item_rows, site_rows
from flwr_fsm.selection.goal import Goal, check_strategy, item_scores
from flwr_fsm.selection.id_lists import Ids, id_list, resolve
from flwr_fsm.selection.inputs import (
    check_ignored,
    check_sites,
    load_sites,
    make_constraint,
    named_sources,
    settle_metric,
    site_notes,
)
from flwr_fsm.selection.result import SaveError, Selection, check_output, printable

SCORE_WEIGHT = 0.1


def select(
    catalogue: Source,
    sites: Source | Iterable[Source] | Mapping[Any, Source],
    rank: int,
    *,
    strategy: str = "proportional",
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
    score_column: str | None = None,
    score_weight: float = SCORE_WEIGHT,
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
        A path (.csv, .tsv, .txt, .xlsx, .jsonl, .parquet, .npy, .npz, .safetensors, a folder of
        images), an array, a tensor or a data frame, with a row for each item. Or only the ids, if
        the sites hold similarities or distances.
    sites
        A list of the same, or of `Objective`s; a mapping from name to those; or one table with a
        site column.
    strategy
        "proportional", "fedcg", "robustfsm" or another name in `STRATEGIES`. Or, centralized on
        all the records, "pooled" for greedy and "pooled-search" for local search.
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
        what the selection adds to them counts. A `Selection`, or its selection.csv, stands for
        that batch and all before it.
    model
        The timm model that embeds images, or the sentence-transformers model that embeds text.
    out
        A folder for `Selection.save`, checked before the work starts. If saving fails all the
        same, the `OSError` has the selection as its `result`.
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
    if score_weight != SCORE_WEIGHT and not score_column:
        raise InputError("a score weight needs a score column")
    ignored = layout.ignore_columns
    shown = {"group": group_column, "cost": cost_column, "score": score_column}
    spoken_for = (*shown.values(), site_column, weight_column)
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

    required = resolve(items, include, "include", encoding)
    barred = resolve(items, exclude, "exclude", encoding)
    known = resolve(items, labelled, "labelled", encoding)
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
    if items.assumed:
        items, loaded = settle_metric(items, loaded)
        note(*items.notes)
    note(*site_notes(loaded.values()))
    check_sites(loaded)
    extra = None
    if labelled_data is not None:
        extra = load_records(labelled_data, items, layout=layout, model=model, name="labelled_data")
    check_ignored(ignored, table, [*loaded.values(), *filter(None, [extra])])
    goal = Goal(loaded, objective, known, extra, scores, equal_sites=equal_sites)
    chosen, rounds = goal.maximize(strategy, feasible, seed, verbose)
    if len(chosen) < rank:
        note(f"only {len(chosen)} of {rank} items were selected: no more fit the constraint")
    coverage = goal.coverage(chosen)
    by_site, mean_distance, unreached = site_rows(loaded, coverage, goal.say, chosen + known)
    if unreached:
        note(f"the mean distance leaves out {unreached:,} records that list none to these items")

    result = Selection(
        selection=[items.ids[item] for item in chosen],
        indices=chosen,
        rounds=rounds,
        items=item_rows(items, table, chosen, goal.gains(chosen), shown),
        sites=by_site,
        coverage=float(goal.say @ coverage),
        settings={
            "strategy": strategy,
            "objective": objective,
            "metric": items.metric,
            "scale": items.scale if items.precomputed or radius else items.kernel.scale,
            "radius": items.radius,
            "rank": feasible.rank,
            "seed": int(seed),
            "equal_sites": equal_sites,
            "fingerprint": items.fingerprint,
        },
        notes=notes,
        images=[table.images[item] for item in chosen] if table.images else (),
        inputs=inputs,
        labelled=[items.ids[item] for item in known],
        mean_distance=mean_distance,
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
