"""Values a recorded run of horizontal training."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import get_args

from flwr_fsm.checks import as_seed
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.roster import Roster, check_roster
from flwr_fsm.valuation.evaluators import Evaluator
from flwr_fsm.valuation.horizontal.absentees import Predicted
from flwr_fsm.valuation.horizontal.backing import Credit, find_unbacked, keep_only_new
from flwr_fsm.valuation.horizontal.comfedsv import ComFedSV
from flwr_fsm.valuation.horizontal.duplicates import find_duplicates
from flwr_fsm.valuation.horizontal.estimators import Estimator, FedSV
from flwr_fsm.valuation.horizontal.games import Game, GameName
from flwr_fsm.valuation.horizontal.history import History
from flwr_fsm.valuation.horizontal.members import form_players
from flwr_fsm.valuation.result import Valuation

ESTIMATORS: dict[str, Callable[[], Estimator]] = {
    "predicted": Predicted,
    "fedsv": FedSV,
    "comfedsv": ComFedSV,
}


def value_history(
    history: History,
    evaluator: Evaluator,
    estimator: str | Estimator = "predicted",
    *,
    roster: Roster | None = None,
    credit: Credit = "backed",
    merge_duplicates: bool = False,
    game: GameName = "additive",
    weights: Mapping[int, float] | None = None,
    budget: int | None = None,
    seed: int = 0,
) -> Valuation:
    """Value the clients of a recorded run.

    Parameters
    ----------
    estimator
        ``"predicted"``, ``"fedsv"``, ``"comfedsv"``, or an `Estimator` with its own settings.
    roster
        Each node's name, member and weight. A member's nodes are one player. Nodes that are not
        on it are left unvalued.
    credit
        What a client is paid for. ``"all"``: its whole updates. ``"new"``: only the part that is
        no mix of the server's own models. ``"backed"``: the whole if it shows a sign of data,
        and otherwise the new part. A new part never earns more than the whole.
    merge_duplicates
        Whether members that seem to hold the same data split what one of them would earn.
    game
        ``"additive"`` or ``"average"``: see `Game`.
    weights
        Each client's weight in the average, by node id; by default the roster's, or 1. The
        example counts that clients claim are never used.
    budget
        The most coalitions to score in a round. By default, where clients were absent, no more
        than the error of predicting them warrants. Otherwise it is exact up to 10 clients.
    """
    if not isinstance(estimator, Estimator):
        estimator = ESTIMATORS[check_word("estimator", estimator, ESTIMATORS)]()
    check_roster(roster)
    check_word("credit", credit, get_args(Credit))
    if strangers := sorted(set(weights or ()) - set(history.clients)):
        raise InputError(f"weights names nodes that were not in the run: {strangers}")
    if not history.rounds:
        raise InputError("there is nothing to value: no round of training was recorded")
    given = {**(roster.weights if roster else {}), **(weights or {})}
    rules = Game(evaluator, history.layout, game, given, budget, as_seed(seed))
    members = roster.members if roster else {}
    valued = history if roster is None else _on_roster(history, roster)

    duplicates = find_duplicates(valued)
    unbacked = set() if credit == "all" else find_unbacked(valued, rules, members)
    heard = sorted({client for round_ in valued.rounds for client in round_.clients})
    players, given = form_players(heard, members, given, duplicates, merge_duplicates)
    rules = replace(rules, weights=given, players=players)
    ledger = estimator.estimate(valued, rules)
    if doubted := set(heard) if credit == "new" else unbacked:
        whole, ledger = ledger, estimator.estimate(keep_only_new(valued, doubted), rules)
        ledger.cap(doubted, whole)
    return replace(
        ledger.close(history, sorted({*history.clients, *members})),
        roster=roster,
        unbacked=tuple(sorted(unbacked)),
        duplicates=tuple(g for g in duplicates if len({players[client] for client in g}) > 1),
    )


def _on_roster(history: History, roster: Roster) -> History:
    if roster.names.keys().isdisjoint(history.clients):
        raise InputError(f"the roster has none of the run's nodes, which are {history.clients}")
    if roster.names.keys() >= set(history.clients):
        return history
    rounds = (history.among(round_, roster.names) for round_ in history.rounds)
    return history.edited((round_, round_.updates) for round_ in rounds)
