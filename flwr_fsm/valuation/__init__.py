"""What each client was worth: Shapley values for training runs and selection runs.

`shapley_values` needs only NumPy. The names that need Flower or SciPy load on first use.
"""

from typing import TYPE_CHECKING

from flwr_fsm.lazy import on_first_use
from flwr_fsm.valuation.evaluators import BatchLoss, Evaluator, Loss, SoftmaxLoss
from flwr_fsm.valuation.horizontal.history import History
from flwr_fsm.valuation.result import Valuation, relative_difference
from flwr_fsm.valuation.shapley.values import ShapleyValues, shapley_values

if TYPE_CHECKING:
    from flwr_fsm.valuation.horizontal.absentees import Predicted
    from flwr_fsm.valuation.horizontal.comfedsv import ComFedSV
    from flwr_fsm.valuation.horizontal.estimators import FedSV
    from flwr_fsm.valuation.horizontal.legacy import LegacyValued
    from flwr_fsm.valuation.horizontal.strategy import Valued
    from flwr_fsm.valuation.horizontal.value import value_history
    from flwr_fsm.valuation.replay import BallotRecorder
    from flwr_fsm.valuation.vertical.fedbcd import FedBCD
    from flwr_fsm.valuation.vertical.owner import owner_app

_HOMES = {
    "BallotRecorder": "replay",
    "ComFedSV": "horizontal.comfedsv",
    "FedBCD": "vertical.fedbcd",
    "FedSV": "horizontal.estimators",
    "LegacyValued": "horizontal.legacy",
    "Predicted": "horizontal.absentees",
    "Valued": "horizontal.strategy",
    "owner_app": "vertical.owner",
    "value_history": "horizontal.value",
}

__all__ = [
    "BallotRecorder",
    "BatchLoss",
    "ComFedSV",
    "Evaluator",
    "FedBCD",
    "FedSV",
    "History",
    "LegacyValued",
    "Loss",
    "Predicted",
    "ShapleyValues",
    "SoftmaxLoss",
    "Valuation",
    "Valued",
    "owner_app",
    "relative_difference",
    "shapley_values",
    "value_history",
]


__getattr__ = on_first_use(__name__, _HOMES)
