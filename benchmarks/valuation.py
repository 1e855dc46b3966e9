"""Time the valuation of 100 clients × 50 rounds of logistic regression, 10 clients a round.

Usage: python benchmarks/valuation.py [DATA_DIR]   (with a folder that holds mnist/, on MNIST)

The first three rows do the same prediction and score the same coalitions. One thread, best of 3.
"""

import sys
import time
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, MetricRecord
from flwr.serverapp.strategy import FedAvg
from threadpoolctl import threadpool_limits

from flwr_fsm.arrays import Floats
from flwr_fsm.experiment.valuation.data import digits, mnist
from flwr_fsm.experiment.valuation.training import Federation, Training
from flwr_fsm.valuation import Evaluator, Predicted, Valued, value_history
from flwr_fsm.valuation.evaluators import Losses
from flwr_fsm.valuation.history import Layout, Model

table = mnist(Path(sys.argv[1])) if sys.argv[1:] else digits()
federation = Federation(Training(clients=100, per_round=10, rounds=50), table, seed=0)
features, labels = federation.loss.features, federation.loss.labels
rows = np.arange(len(labels))


def cross_entropy(model: Model) -> float:
    logits = features @ model["weight"].T + model["bias"]
    logits -= logits.max(axis=1, keepdims=True)
    return float(np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[rows, labels]))


def evaluate_fn(server_round: int, arrays: ArrayRecord) -> MetricRecord:
    return MetricRecord({"loss": cross_entropy({key: a.numpy() for key, a in arrays.items()})})


class OneAtATime(Evaluator):
    """Builds and scores each coalition's model in plain NumPy."""

    def around(self, layout: Layout, model: Floats, updates: Floats) -> Losses:
        classes = layout.shapes["bias"][0]

        def loss(mix: Floats) -> float:
            flat = model + mix @ updates
            weight = flat[:-classes].reshape(classes, -1)
            return cross_entropy({"weight": weight, "bias": flat[-classes:]})

        return lambda mixes: np.array([loss(mix) for mix in mixes.dense().astype(np.float32)])


with threadpool_limits(1):
    history, plain = federation.train(), Predicted(gradients=False)
    runs = {
        "SoftmaxLoss": (federation.loss, plain, "additive"),
        "one at a time, NumPy": (OneAtATime(), plain, "additive"),
        "one at a time, evaluate_fn": (Valued(FedAvg(), evaluate_fn).evaluator, plain, "additive"),
        "SoftmaxLoss, with gradients": (federation.loss, Predicted(), "additive"),
        "the same, average game": (federation.loss, Predicted(), "average"),
    }
    print(f"{'':30} {'coalitions':>10} {'seconds':>8} {'× first':>8} {'total value':>12}")
    first = None
    for name, (evaluator, estimator, game) in runs.items():
        times: list[float] = []
        while len(times) < 3 and sum(times) < 8:
            start = time.process_time()
            found = value_history(history, evaluator, estimator, game=game)
            times.append(time.process_time() - start)
        seconds = min(times)
        first = first or seconds
        print(
            f"{name:30} {found.evaluations:>10,} {seconds:>8.2f} {seconds / first:>8.1f} "
            f"{found.total:>12.5f}"
        )
