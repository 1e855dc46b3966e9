"""The options that `select` and `new` share, so that a rehearsal and a deployment agree."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from flwr_fsm.errors import InputError

_Command = TypeVar("_Command", bound=Callable[..., None])


def _panel(name: str) -> Any:
    def option(text: str, *flags: str, **settings: Any) -> Any:
        return typer.Option(*flags, help=text, rich_help_panel=name, **settings)

    return option


reading, goal, _limits = _panel("Reading the files"), _panel("The goal"), _panel("Limits")
Text = str | None
Texts = list[str] | None
Rank = Annotated[int, typer.Option(help="How many items to select.")]
Tolerate = Annotated[
    float, typer.Option(help="The share of the sites' weight that may lie, below 0.5.")
]


def _shared(
    *,
    epsilon: Annotated[
        float | None, typer.Option(help="Each record's privacy budget. select rehearses its cost.")
    ] = None,
    unit_column: Annotated[
        Text, typer.Option(help="With --epsilon: whose each record is, such as a patient's id.")
    ] = None,
    max_weight: Annotated[
        float | None, typer.Option(help="With --epsilon: the most weight that one of those has.")
    ] = None,
    strategy: Annotated[
        Text,
        typer.Option(
            help="federated-greedy, census, proportional, ...; in select also catalogue-only, "
            "pooled, pooled-search.",
            show_default="from --tolerate and --epsilon",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the run.")] = 0,
    id_column: Annotated[Text, reading("The catalogue's column of ids.")] = None,
    feature_columns: Annotated[Texts, reading("Names or patterns: x,y or 'pixel*'.")] = None,
    ignore_columns: Annotated[Texts, reading("Columns that are not features.")] = None,
    header: Annotated[
        bool | None, reading("Whether text files have a header.", show_default="inferred")
    ] = None,
    decimal: Annotated[Text, reading("The decimal mark: . or ,", show_default="inferred")] = None,
    encoding: Annotated[Text, reading("That of the text files.", show_default="UTF-8")] = None,
    text_column: Annotated[Text, reading("The column of texts to embed.")] = None,
    record_column: Annotated[Text, reading("A long table's records, such as users.")] = None,
    item_column: Annotated[Text, reading("A long table's items.")] = None,
    value_column: Annotated[Text, reading("A long table's ratings or distances.")] = None,
    model: Annotated[
        Text,
        reading(
            "The timm model for images, or the sentence-transformers model for text.",
            show_default="resnet18.a1_in1k, all-MiniLM-L6-v2",
        ),
    ] = None,
    metric: Annotated[
        Text,
        goal(
            "cosine, euclidean, standardized, manhattan, haversine, precomputed or distance.",
            show_default="from the catalogue",
        ),
    ] = None,
    scale: Annotated[
        float | None,
        goal("The distance over which similarity fades.", show_default="from the catalogue"),
    ] = None,
    radius: Annotated[
        float | None, goal("An item serves only the records within this distance (km on a map).")
    ] = None,
    objective: Annotated[
        str,
        goal(
            "facility-location, saturated-coverage, probabilistic-coverage, coverage "
            "or feature-based."
        ),
    ] = "facility-location",
    weight_column: Annotated[Text, goal("How much each record counts.")] = None,
    equal_sites: Annotated[
        bool, goal("Give every site, not every record, the same say.", "--equal-sites")
    ] = False,
    weight: Annotated[Texts, goal("A factor on one site's say: SITE=W. Repeatable.")] = None,
    roster: Annotated[Path | None, goal("A roster file, for its sites' weights.")] = None,
    score_column: Annotated[Text, goal("Also favour items that score high here.")] = None,
    score_weight: Annotated[float, goal("What top scores are worth in coverage.")] = 0.1,
    labelled: Annotated[Texts, goal("Items already at hand: ID,ID,... or @FILE.")] = None,
    include: Annotated[Texts, _limits("Items that must be in: ID,ID,... or @FILE.")] = None,
    exclude: Annotated[Texts, _limits("Items that must stay out: ID,ID,... or @FILE.")] = None,
    group_column: Annotated[Text, _limits("Each item's group, for --quota.")] = None,
    quota: Annotated[
        Texts, _limits("The most items from each group (N), or from one (GROUP=N). Repeatable.")
    ] = None,
    cost_column: Annotated[Text, _limits("Each item's cost, for --budget.")] = None,
    budget: Annotated[float | None, _limits("The most that the items may cost together.")] = None,
) -> None:
    """Only its parameters are used."""


def with_goal_options(command: _Command) -> _Command:
    """Have typer offer the shared options too, and pass them in the command's ``**options``."""
    *own, _ = inspect.signature(command).parameters.values()
    shared = inspect.signature(_shared).parameters.values()
    vars(command)["__signature__"] = inspect.Signature([*own, *shared])
    return command


def as_keywords(options: dict[str, Any]) -> dict[str, Any]:
    """Return the shared options as `select` takes them, but for `roster`, which stays a path."""
    keywords = dict(options)
    weight, quota = keywords.pop("weight"), keywords.pop("quota")
    if weight and keywords["roster"]:
        raise InputError("give --roster or --weight, not both")
    return keywords | {
        "weights": _weights(weight) if weight else None,
        "quotas": _quotas(quota) if quota else None,
        **{name: _names(options[name]) for name in ("feature_columns", "ignore_columns")},
        **{name: _ids(options[name]) for name in ("include", "exclude", "labelled")},
    }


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
