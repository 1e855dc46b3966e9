"""How the server scores the model that a coalition would have made.

All of them answer one question: given a model and the clients' updates, what is the loss of
``model + mix @ updates`` for each of many mixes?
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flwr_fsm.arrays import Floats
from flwr_fsm.errors import InputError
from flwr_fsm.valuation.horizontal.layout import Model, ModelLayout
from flwr_fsm.valuation.mixes import Losses, Mixes

Gradients: TypeAlias = Callable[[Model], Iterable[Model]]

_CELLS_IN_MEMORY = 2**24


class Evaluator(ABC):
    """A loss on the server's validation data. Lower is better."""

    @abstractmethod
    def around(self, layout: ModelLayout, model: Floats, updates: Floats) -> Losses:
        """Prepare one round. `model` and each row of `updates` are flattened by `layout`."""

    def directions(self, layout: ModelLayout, model: Floats) -> Floats | None:
        """Return a few flattened gradients that updates tend to be mixes of, if any are known."""
        return None


class BatchLoss(Evaluator):
    """A loss that scores many models in one call.

    Parameters
    ----------
    loss_fn
        Takes a dict of arrays, each with a new first axis that runs over the models, and returns
        one loss a model.
    batch_size
        The most models in one call.
    gradients_fn
        Optionally, takes one model and returns the loss's gradient on each of a fixed list of
        groups of validation records, such as the classes. Absent clients are then predicted
        better.
    """

    def __init__(
        self,
        loss_fn: Callable[[Model], ArrayLike],
        *,
        batch_size: int = 64,
        gradients_fn: Gradients | None = None,
    ) -> None:
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        self.loss_fn = loss_fn
        self.batch_size = batch_size
        self.gradients_fn = gradients_fn

    def directions(self, layout: ModelLayout, model: Floats) -> Floats | None:
        if self.gradients_fn is None:
            return None
        gradients = self.gradients_fn(layout.unflatten(model.copy()))
        zeros = layout.unflatten(np.zeros_like(model))
        return np.array([layout.flatten(zeros | gradient) for gradient in gradients])

    def around(self, layout: ModelLayout, model: Floats, updates: Floats) -> Losses:
        def score(mixes: Mixes) -> ArrayLike:
            moved = model + mixes.dense().astype(model.dtype) @ updates
            return self.loss_fn(layout.unflatten(moved))

        batch_size = max(1, min(self.batch_size, _CELLS_IN_MEMORY // model.size))
        return lambda mixes: mixes.map(score, batch_size)


class Loss(BatchLoss):
    """A loss that scores one model, a dict of arrays, at a time. See `BatchLoss`."""

    def __init__(
        self, loss_fn: Callable[[Model], float], *, gradients_fn: Gradients | None = None
    ) -> None:
        def one_by_one(models: Model) -> list[float]:
            rows = zip(*models.values(), strict=True)
            return [loss_fn(dict(zip(models, map(np.asarray, row), strict=True))) for row in rows]

        super().__init__(one_by_one, gradients_fn=gradients_fn)


class SoftmaxLoss(Evaluator):
    """The mean cross-entropy of logistic regression, far faster than any general loss.

    Logits are linear in the parameters, so each update meets the data once a round, and a
    coalition's logits are a mix of its members'. The model is a matrix, classes × features as in
    torch and scikit-learn, optionally followed by a bias.

    Parameters
    ----------
    features
        The server's validation records × features.
    labels
        Their classes, numbered from 0.
    """

    def __init__(self, features: ArrayLike, labels: ArrayLike) -> None:
        self.features = np.asarray(features, dtype=np.float32)
        self.labels = class_numbers(labels)
        if self.features.ndim != 2 or len(self.features) != len(self.labels):
            raise InputError(
                f"features must have one row for each of the {len(self.labels)} labels, "
                f"not shape {self.features.shape}"
            )
        if not np.isfinite(self.features).all():
            raise InputError("the validation features hold NaN or infinite values")

    def around(self, layout: ModelLayout, model: Floats, updates: Floats) -> Losses:
        from flwr_fsm.valuation.softmax import cross_entropies  # Numba is slow to import.

        logits = self._logits(layout.unflatten(np.vstack([model, updates])))
        return cross_entropies(logits, self.labels)

    def directions(self, layout: ModelLayout, model: Floats) -> Floats:
        """Return the gradient on each class of the validation records."""
        errors = softmax_errors(self._logits(layout.unflatten(model[None]))[0].T, self.labels)
        groups = self.labels == np.unique(self.labels)[:, None]
        weights = [(errors[own].T @ self.features[own]).ravel() for own in groups]
        return np.hstack([weights, groups @ errors][: len(layout.shapes)])

    def _logits(self, models: Model) -> Floats:
        """Return models × classes × records."""
        weight, *bias = models.values()
        shapes = [array.shape[1:] for array in models.values()]
        classes = shapes[0][0] if shapes[0] else 0
        fitting = [(classes, self.features.shape[1]), (classes,)][: len(shapes)]
        if shapes != fitting or classes <= max(self.labels.max(), 1):
            raise InputError(
                f"SoftmaxLoss needs a matrix of {max(self.labels.max() + 1, 2)} classes × "
                f"{self.features.shape[1]} features and at most a bias, not shapes {shapes}"
            )
        rows = weight.reshape(-1, weight.shape[-1]).astype(np.float32)
        logits = (rows @ self.features.T).reshape(len(weight), classes, -1)
        if bias:
            logits += bias[0][..., None]
        return np.asarray(logits)


def softmax_errors(logits: Floats, labels: NDArray[np.int64]) -> Floats:
    """Return the gradient of each record's cross-entropy by its logits, records × classes."""
    errors = np.exp(logits - logits.max(axis=1, keepdims=True))
    errors /= errors.sum(axis=1, keepdims=True)
    errors[np.arange(len(labels)), labels] -= 1
    return np.asarray(errors)


def class_numbers(labels: ArrayLike) -> NDArray[np.int64]:
    """Return `labels` as integers from 0, or raise `InputError`."""
    found: NDArray[Any] = np.asarray(labels)
    if found.ndim != 1 or not found.size or found.dtype.kind not in "biu" or found.min() < 0:
        raise InputError("labels must be a flat, non-empty array of class numbers from 0")
    return found.astype(np.int64)
