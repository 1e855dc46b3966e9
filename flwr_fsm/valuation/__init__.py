"""What each client was worth: Shapley values for training runs and selection runs.

`shapley_values` needs only NumPy. The names that need Flower or SciPy load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from flwr_fsm.valuation.evaluators import BatchLoss, Evaluator, Loss, SoftmaxLoss
from flwr_fsm.valuation.history import History
from flwr_fsm.valuation.result import Valuation, relative_difference
from flwr_fsm.valuation.shapley import ShapleyValues, shapley_values

if TYPE_CHECKING:
    from flwr_fsm.valuation.comfedsv import ComFedSV
    from flwr_fsm.valuation.estimators import FedSV
    from flwr_fsm.valuation.fedbcd import FedBCD
    from flwr_fsm.valuation.horizontal import value_history
    from flwr_fsm.valuation.owner import owner_app
    from flwr_fsm.valuation.predicted import Predicted
    from flwr_fsm.valuation.replay import BallotRecorder
    from flwr_fsm.valuation.strategy import Valued

_MODULES = {
    "BallotRecorder": "replay",
    "ComFedSV": "comfedsv",
    "FedBCD": "fedbcd",
    "FedSV": "estimators",
    "Predicted": "predicted",
    "Valued": "strategy",
    "owner_app": "owner",
    "value_history": "horizontal",
}

__all__ = [
    "BallotRecorder",
    "BatchLoss",
    "ComFedSV",
    "Evaluator",
    "FedBCD",
    "FedSV",
    "History",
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


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
