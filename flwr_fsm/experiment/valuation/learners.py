"""The models that valuation studies train, and the optimizers that train them, in NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.valuation import Evaluator, SoftmaxLoss
from flwr_fsm.valuation.evaluators import softmax_errors
from flwr_fsm.valuation.horizontal.layout import Model, ModelLayout
from flwr_fsm.valuation.mixes import Losses, Mixes

OPTIMIZERS = ("sgd", "adam")
HIDDEN_UNITS = 32

# The defaults of torch.
_EPSILON, _NORM_MOMENTUM = 1e-5, 0.1
_BETAS = 0.9, 0.999


class Learner(ABC):
    """A kind of classifier."""

    loss: Callable[[Floats, Items], Evaluator]
    """Makes the server's evaluator from its validation records."""

    @abstractmethod
    def initial(self, num_features: int, num_classes: int, rng: np.random.Generator) -> Model:
        """Return the untrained model."""

    @abstractmethod
    def gradients(self, model: Model, features: Floats, labels: Items) -> Model:
        """Return the gradients of a batch's mean cross-entropy, and update running statistics."""

    def train(
        self, start: Model, batches: Iterable[tuple[Floats, Items]], optimizer: str, rate: float
    ) -> Model:
        """Return the model after one step a batch, with a fresh optimizer."""
        model = {key: array.copy() for key, array in start.items()}
        means, squares = ({key: np.zeros_like(model[key]) for key in model} for _ in _BETAS)
        for step, batch in enumerate(batches, start=1):
            for key, gradient in self.gradients(model, *batch).items():
                if optimizer == "adam":
                    means[key] += (1 - _BETAS[0]) * (gradient - means[key])
                    squares[key] += (1 - _BETAS[1]) * (gradient**2 - squares[key])
                    spread = np.sqrt(squares[key] / (1 - _BETAS[1] ** step)) + 1e-8
                    gradient = means[key] / (1 - _BETAS[0] ** step) / spread
                model[key] -= rate * gradient
        return model


class Logistic(Learner):
    """Logistic regression."""

    loss = SoftmaxLoss

    def initial(self, num_features: int, num_classes: int, rng: np.random.Generator) -> Model:
        weight = np.zeros((num_classes, num_features), np.float32)
        return {"weight": weight, "bias": np.zeros(num_classes, np.float32)}

    def gradients(self, model: Model, features: Floats, labels: Items) -> Model:
        errors = softmax_errors(features @ model["weight"].T + model["bias"], labels) / len(labels)
        return {"weight": errors.T @ features, "bias": errors.sum(axis=0)}


class NetworkLoss(Evaluator):
    """The cross-entropy of `Network`. Like an `evaluate_fn`, it tells valuation no gradients."""

    def __init__(self, features: Floats, labels: Items) -> None:
        self.features, self.labels = features, labels

    def around(self, layout: ModelLayout, model: Floats, updates: Floats) -> Losses:
        # The first layer is linear, so each update meets the records only once.
        parts = layout.unflatten(np.vstack([model, updates]))
        parts["hidden"] = parts["hidden"] @ self.features.T

        def score(mixes: Mixes) -> Floats:
            factors = np.insert(mixes.dense(), 0, 1, axis=1).astype(np.float32)
            net = {key: np.tensordot(factors, part, 1) for key, part in parts.items()}
            gain = net["scale"] / np.sqrt(net["variance"] + _EPSILON)
            units = net["hidden"]
            units *= gain[..., None]
            units += (net["shift"] - gain * net["mean"])[..., None]
            logits = net["weight"] @ np.maximum(units, 0, out=units) + net["bias"][..., None]
            logits -= logits.max(axis=1, keepdims=True)
            own = logits[:, self.labels, np.arange(len(self.labels))]
            return np.asarray((np.log(np.exp(logits).sum(axis=1)) - own).mean(axis=1, dtype=float))

        return lambda mixes: mixes.map(score, 16)


class Network(Learner):
    """One hidden layer, with batch normalisation and ReLU."""

    loss = NetworkLoss

    def initial(self, num_features: int, num_classes: int, rng: np.random.Generator) -> Model:
        def layer(outputs: int, inputs: int) -> Floats:
            return np.asarray(rng.uniform(-1, 1, (outputs, inputs)) / inputs**0.5, np.float32)

        return {
            "hidden": layer(HIDDEN_UNITS, num_features),
            **{key: np.zeros(HIDDEN_UNITS, np.float32) for key in ("mean", "shift")},
            **{key: np.ones(HIDDEN_UNITS, np.float32) for key in ("variance", "scale")},
            "weight": layer(num_classes, HIDDEN_UNITS),
            "bias": np.zeros(num_classes, np.float32),
        }

    def gradients(self, model: Model, features: Floats, labels: Items) -> Model:
        sums, size = features @ model["hidden"].T, len(labels)
        mean, variance = sums.mean(axis=0), sums.var(axis=0)
        model["mean"] += _NORM_MOMENTUM * (mean - model["mean"])
        unbiased = variance * (size / max(size - 1, 1))
        model["variance"] += _NORM_MOMENTUM * (unbiased - model["variance"])
        spread = np.sqrt(variance + _EPSILON)
        normal = (sums - mean) / spread
        units = np.maximum(normal * model["scale"] + model["shift"], 0)
        errors = softmax_errors(units @ model["weight"].T + model["bias"], labels) / size
        back = errors @ model["weight"] * (units > 0)
        shift, scale = back.sum(axis=0), (back * normal).sum(axis=0)
        back = (back - (shift + normal * scale) / size) * (model["scale"] / spread)
        return {
            "hidden": back.T @ features,
            "shift": shift,
            "scale": scale,
            "weight": errors.T @ units,
            "bias": errors.sum(axis=0),
        }


LEARNERS: dict[str, Learner] = {"logistic": Logistic(), "network": Network()}
