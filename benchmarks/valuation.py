"""Valuing 100 clients × 50 rounds of logistic regression, 10 clients a round, on one thread.

The defaults, with 360 validation records. The baseline predicts the same updates and scores the
same coalitions, but builds and scores each coalition's model on its own, in NumPy.
"""

from functools import partial

import numpy as np
from flwr.app import MetricRecord
from flwr.serverapp.strategy import FedAvg

from benchmarks.harness import Row, best_times, data_path, duration, faster, threads
from flwr_fsm.experiment.valuation.data import digits, mnist
from flwr_fsm.experiment.valuation.federation import Federation, Population
from flwr_fsm.valuation import SoftmaxLoss, Valued, value_history

LIMIT = 30


class OneAtATime(SoftmaxLoss):
    def score(self, weight, bias):
        logits = self.features @ weight.T + bias
        logits -= logits.max(axis=1, keepdims=True)
        own = logits[np.arange(len(logits)), self.labels]
        return float(np.mean(np.log(np.exp(logits).sum(axis=1)) - own))

    def around(self, layout, model, updates):
        (classes,) = layout.shapes["bias"]

        def loss(mix):
            flat = model + mix @ updates
            return self.score(flat[:-classes].reshape(classes, -1), flat[-classes:])

        return lambda mixes: np.array([loss(mix) for mix in mixes.dense().astype(np.float32)])

    def evaluate_fn(self, server_round, arrays):
        return MetricRecord({"loss": self.score(*arrays.to_numpy_ndarrays())})


def within_limit(what, seconds):
    return Row(what, duration(seconds), target=f"< {LIMIT} s", met=seconds < LIMIT)


def compare(name, table, with_function=False):
    federation = Federation(Population(clients=100, per_round=10, rounds=50), table, seed=0)
    plain = OneAtATime(federation.loss.features, federation.loss.labels)
    value, found = partial(value_history, federation.train()), []
    (ours,) = best_times(lambda: found.append(value(federation.loss)))
    (theirs,) = best_times(lambda: found.append(value(plain)), repeats=1)
    np.testing.assert_allclose(found[0].values, found[-1].values, atol=1e-4)
    yield within_limit(f"{name}, `SoftmaxLoss`, {found[0].evaluations:,} coalitions", ours)
    yield faster("The same", ours, "one at a time", theirs, target=10)
    if with_function:
        evaluator = Valued(FedAvg(), plain.evaluate_fn).evaluator
        (seconds,) = best_times(lambda: value(evaluator), repeats=1)
        yield within_limit(f"{name}, a Flower `evaluate_fn`", seconds)


def run():
    with threads(1):
        yield from compare("Digits", digits(), with_function=True)
        yield from compare("MNIST", mnist(data_path("mnist").parent))
