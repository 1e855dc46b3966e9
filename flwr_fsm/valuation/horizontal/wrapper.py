"""What `Valued` and `LegacyValued` share."""

from collections.abc import Mapping
from typing import Any

from flwr_fsm.errors import InputError
from flwr_fsm.roster import Roster
from flwr_fsm.valuation.evaluators import Evaluator
from flwr_fsm.valuation.horizontal.backing import Credit
from flwr_fsm.valuation.horizontal.estimators import Estimator
from flwr_fsm.valuation.horizontal.games import GameName
from flwr_fsm.valuation.horizontal.history import History
from flwr_fsm.valuation.horizontal.recorder import Recorder
from flwr_fsm.valuation.horizontal.value import value_history
from flwr_fsm.valuation.result import Valuation


class Wrapper:
    """A strategy that records another's run, and can then value it."""

    evaluator: Evaluator
    _recorder: Recorder[Any]

    @property
    def history(self) -> History | None:
        """The rounds so far."""
        return self._recorder.history

    def value(
        self,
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
        """Return each node's value in the rounds so far. See `value_history` for the options."""
        if self.history is None:
            raise InputError("there is nothing to value yet: call start() first")
        return value_history(
            self.history,
            self.evaluator,
            estimator,
            roster=roster,
            credit=credit,
            merge_duplicates=merge_duplicates,
            game=game,
            weights=weights,
            budget=budget,
            seed=seed,
        )
