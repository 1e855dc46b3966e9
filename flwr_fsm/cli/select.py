"""`flwr-fsm select`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from flwr_fsm.errors import InputError


def _panel(name: str) -> Any:
    def option(text: str, *flags: str, **settings: Any) -> Any:
        return typer.Option(*flags, help=text, rich_help_panel=name, **settings)

    return option


_reading, _goal, _limits = _panel("Reading the files"), _panel("The goal"), _panel("Limits")
Text = str | None
Texts = list[str] | None


def command(
    catalogue: Path,
    sites: list[Path],
    rank: Annotated[int, typer.Option(help="How many items to select.")],
    tolerate: Annotated[
        float, typer.Option(help="The share of the sites' weight that may lie, below 0.5.")
    ] = 0.0,
    epsilon: Annotated[
        float | None, typer.Option(help="Rehearse this privacy budget for each record.")
    ] = None,
    strategy: Annotated[
        Text,
        typer.Option(
            help="federated-greedy, census, proportional, ...; or catalogue-only, pooled, "
            "pooled-search.",
            show_default="from --tolerate and --epsilon",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the run.")] = 0,
    out: Annotated[
        Path | None, typer.Option(help="A folder for CSV, JSON and a contact sheet of images.")
    ] = None,
    assign: Annotated[
        bool, typer.Option("--assign", help="Also write each record's nearest item to --out.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    id_column: Annotated[Text, _reading("The catalogue's column of ids.")] = None,
    feature_columns: Annotated[Texts, _reading("Names or patterns: x,y or 'pixel*'.")] = None,
    ignore_columns: Annotated[Texts, _reading("Columns that are not features.")] = None,
    header: Annotated[
        bool | None, _reading("Whether text files have a header.", show_default="inferred")
    ] = None,
    decimal: Annotated[Text, _reading("The decimal mark: . or ,", show_default="inferred")] = None,
    encoding: Annotated[Text, _reading("That of the text files.", show_default="UTF-8")] = None,
    text_column: Annotated[Text, _reading("The column of texts to embed.")] = None,
    record_column: Annotated[Text, _reading("A long table's records, such as users.")] = None,
    item_column: Annotated[Text, _reading("A long table's items.")] = None,
    value_column: Annotated[Text, _reading("A long table's ratings or distances.")] = None,
    site_column: Annotated[Text, _reading("Splits one table into sites.")] = None,
    model: Annotated[
        Text,
        _reading(
            "The timm model for images, or the sentence-transformers model for text.",
            show_default="resnet18.a1_in1k, all-MiniLM-L6-v2",
        ),
    ] = None,
    metric: Annotated[
        Text,
        _goal(
            "cosine, euclidean, standardized, manhattan, haversine, precomputed or distance.",
            show_default="from the catalogue",
        ),
    ] = None,
    scale: Annotated[
        float | None,
        _goal("The distance over which similarity fades.", show_default="from the catalogue"),
    ] = None,
    radius: Annotated[
        float | None, _goal("An item serves only the records within this distance (km on a map).")
    ] = None,
    objective: Annotated[
        str,
        _goal(
            "facility-location, saturated-coverage, probabilistic-coverage, coverage "
            "or feature-based."
        ),
    ] = "facility-location",
    weight_column: Annotated[Text, _goal("How much each record counts.")] = None,
    equal_sites: Annotated[
        bool, _goal("Give every site, not every record, the same say.", "--equal-sites")
    ] = False,
    weight: Annotated[Texts, _goal("A factor on one site's say: SITE=W. Repeatable.")] = None,
    roster: Annotated[Path | None, _goal("A roster file, for its sites' weights.")] = None,
    score_column: Annotated[Text, _goal("Also favour items that score high here.")] = None,
    score_weight: Annotated[float, _goal("What top scores are worth in coverage.")] = 0.1,
    labelled: Annotated[Texts, _goal("Items already at hand: ID,ID,... or @FILE.")] = None,
    labelled_data: Annotated[
        Path | None, _goal("Records already at hand, in the same form as a site's.")
    ] = None,
    include: Annotated[Texts, _limits("Items that must be in: ID,ID,... or @FILE.")] = None,
    exclude: Annotated[Texts, _limits("Items that must stay out: ID,ID,... or @FILE.")] = None,
    group_column: Annotated[Text, _limits("Each item's group, for --quota.")] = None,
    quota: Annotated[
        Texts, _limits("The most items from each group (N), or from one (GROUP=N). Repeatable.")
    ] = None,
    cost_column: Annotated[Text, _limits("Each item's cost, for --budget.")] = None,
    budget: Annotated[float | None, _limits("The most that the items may cost together.")] = None,
) -> None:
    """Select the items of a catalogue that best represent the sites' records.

    CATALOGUE and each of the SITES is a .csv, .tsv, .txt, .xlsx, .jsonl, .parquet, .npy, .npz or
    .safetensors file, or a folder of images. One table with a site column may stand for all sites.
    """
    from flwr_fsm.roster import load_roster
    from flwr_fsm.selection.result import SaveError, Selection
    from flwr_fsm.selection.select import select

    if assign and out is None:
        raise InputError("--assign writes a file, so it needs --out")
    if roster and weight:
        raise InputError("give --roster or --weight, not both")

    def show(result: Selection) -> None:
        typer.echo(result.to_json() if as_json else f"\n{result}")

    run = partial(
        select,
        catalogue,
        sites,
        rank,
        tolerate=tolerate,
        epsilon=epsilon,
        strategy=strategy,
        metric=metric,
        scale=scale,
        radius=radius,
        objective=objective,
        id_column=id_column,
        feature_columns=_names(feature_columns),
        ignore_columns=_names(ignore_columns),
        header=header,
        decimal=decimal,
        encoding=encoding,
        text_column=text_column,
        record_column=record_column,
        item_column=item_column,
        value_column=value_column,
        site_column=site_column,
        weight_column=weight_column,
        equal_sites=equal_sites,
        weights=load_roster(roster) if roster else _weights(weight) if weight else None,
        score_column=score_column,
        score_weight=score_weight,
        group_column=group_column,
        quotas=_quotas(quota) if quota else None,
        cost_column=cost_column,
        budget=budget,
        include=_ids(include),
        exclude=_ids(exclude),
        labelled=_ids(labelled),
        labelled_data=labelled_data,
        model=model,
        seed=seed,
        assign=assign,
        out=out,
    )
    try:
        show(run())
    except SaveError as error:
        show(error.result)
        raise


def _names(values: Texts) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",")]


def _ids(values: Texts) -> list[str | Path]:
    return [Path(value[1:]) if value.startswith("@") else value for value in values or ()]


def _weights(values: list[str]) -> dict[str, float]:
    try:
        return {site.strip(): float(each) for site, each in (v.rsplit("=", 1) for v in values)}
    except ValueError:
        raise InputError(f"--weight takes SITE=W, not {' '.join(values)!r}") from None


def _quotas(values: list[str]) -> dict[str, int]:
    limits = {}
    for value in values:
        group, _, limit = value.rpartition("=")
        if not limit.strip().isdecimal():
            raise InputError(f"--quota takes N or GROUP=N, not {value!r}")
        limits[group.strip() or "*"] = int(limit)
    return limits
