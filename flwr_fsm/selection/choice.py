"""Which strategy suits a federation: may its sites lie, and must its records be private?"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from flwr_fsm.checks import as_epsilon, as_tolerance
from flwr_fsm.data.catalogue import Catalogue, load_catalogue
from flwr_fsm.data.readers import Source
from flwr_fsm.data.records import OBJECTIVES
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.selection.task import Task, make_task

if TYPE_CHECKING:
    from flwr_fsm.strategies import SelectionStrategy


def pick_strategy(
    tolerate: float, epsilon: float | None, *, has_census: bool, named: str | None = None
) -> str:
    """Return the name of the strategy to run.

    Parameters
    ----------
    has_census
        Whether the catalogue has features, and the objective is facility location.
    named
        The user's own choice, which must do what `tolerate` and `epsilon` ask for.
    """
    lying, private = as_tolerance(tolerate) > 0, as_epsilon(epsilon) is not None
    if not has_census and (private or named in ("census", "catalogue-only")):
        raise InputError(
            f"{'epsilon needs a census, which' if private else named} needs a catalogue with "
            "features, no radius, and the facility-location objective"
        )
    able = ["census"] if private else ["census", "proportional"] if lying else None
    if named and able and named not in able:
        raise InputError(
            f"{named} takes no {'epsilon' if private else 'tolerate'}: leave the strategy out"
        )
    if named or not able:
        return named or "federated-greedy"
    return "census" if has_census else "proportional"


def summing_options(
    name: str, task: Task, tolerate: float, epsilon: float | None, *, has_census: bool
) -> dict[str, Any]:
    """Return the options that a strategy on sums takes from a task."""
    options = {"similarity": task.items.similarity if has_census else None, "scores": task.scores}
    return options | ({"tolerate": tolerate, "epsilon": epsilon} if name == "census" else {})


def make_strategy(
    catalogue: Catalogue | Source,
    rank: int,
    *,
    tolerate: float,
    epsilon: float | None = None,
    strategy: str | None = None,
    objective: str = "facility-location",
    equal_sites: bool = False,
    **options: Any,
) -> "SelectionStrategy":
    """Return the Flower strategy that selects as `select` would, with the same options.

    Parameters
    ----------
    catalogue
        What `load_catalogue` returns, or takes. Name any column of groups, costs or scores in its
        layout's `ignore_columns`, unless you pass the source itself.
    tolerate, epsilon, strategy, equal_sites
        As in `select`.
    objective
        The one that the sites have set.
    **options
        The limits and scores of `select`, such as `quotas` and `labelled`; and the options of the
        strategy, such as `seed`, `weights` and `output`.
    """
    from flwr_fsm.data.layout import Layout
    from flwr_fsm.strategies import BASELINES, STRATEGIES, applicable

    limits = applicable(make_task, **options)
    if not isinstance(catalogue, Catalogue):
        columns = [limits.get(f"{role}_column") for role in ("group", "cost", "score")]
        catalogue = load_catalogue(catalogue, layout=Layout().ignoring(*filter(None, columns)))
    task = make_task(catalogue, rank, **limits)
    facility = check_word("objective", objective, OBJECTIVES) == "facility-location"
    has_census = facility and catalogue.locates
    name = pick_strategy(tolerate, epsilon, has_census=has_census, named=strategy)
    known = STRATEGIES | BASELINES
    factory = known[check_word("strategy", name, known)]
    guided = has_census and bool(applicable(factory, similarity=None))
    own = summing_options(name, task, tolerate, epsilon, has_census=guided)
    own = applicable(factory, **own, equal_sites=equal_sites)
    if task.scores is not None and "scores" not in own:
        raise InputError(f"{name} cannot add scores at the server: leave the score column out")
    given = {key: value for key, value in options.items() if key not in limits}
    made = factory(catalogue.num_items, **task.feasible.limits, **own, **given)
    # Given at once, its features would guide the run whatever the objective.
    made.options = replace(made.options, catalogue=catalogue)
    return made
