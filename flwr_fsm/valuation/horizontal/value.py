"""Values a recorded run of horizontal training."""

from collections.abc import Callable, Mapping

from flwr_fsm.errors import InputError, check_word
from flwr_fsm.valuation.evaluators import Evaluator
from flwr_fsm.valuation.horizontal.absentees import Predicted
from flwr_fsm.valuation.horizontal.comfedsv import ComFedSV
from flwr_fsm.valuation.horizontal.estimators import Earnings, Estimator, FedSV
from flwr_fsm.valuation.horizontal.games import Game, GameName
from flwr_fsm.valuation.horizontal.history import History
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
    game
        ``"additive"`` or ``"average"``: see `Game`.
    weights
        Each client's weight in the average, by node id; 1 if not given. The example counts that
        clients claim are never used.
    budget
        The most coalitions to score in a round. The default is exact up to 10 clients.
    """
    if isinstance(estimator, str):
        estimator = ESTIMATORS[check_word("estimator", estimator, ESTIMATORS)]()
    if strangers := sorted(set(weights or ()) - set(history.clients)):
        raise InputError(f"weights names nodes that were not in the run: {strangers}")
    if not history.rounds:
        raise InputError("there is nothing to value: no round of training was recorded")
    rules = Game(evaluator, history.layout, game, weights or {}, budget, seed)
    ledger = Earnings(history)
    estimator.estimate(history, rules, ledger)
    return ledger.close()
