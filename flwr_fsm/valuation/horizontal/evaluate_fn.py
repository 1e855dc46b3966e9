"""Turns the evaluation function of a Flower server into an `Evaluator`."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
from flwr.app import ArrayRecord, MetricRecord

from flwr_fsm.errors import InputError
from flwr_fsm.flower_internals import UnserializedArray
from flwr_fsm.valuation.evaluators import Evaluator, Loss
from flwr_fsm.valuation.horizontal.history import Model

EvaluateFn: TypeAlias = Callable[[int, ArrayRecord], MetricRecord | None]


def as_evaluator(
    evaluate_fn: EvaluateFn | Evaluator, minimize: str | None, maximize: str | None
) -> Evaluator:
    """Return the loss that is the metric to `minimize`, or the negative of that to `maximize`."""
    if isinstance(evaluate_fn, Evaluator):
        if minimize or maximize:
            raise InputError("an Evaluator gives one loss, so it takes no minimize or maximize")
        return evaluate_fn
    if not callable(evaluate_fn):
        raise InputError(f"evaluate_fn must be a function or an Evaluator, not {evaluate_fn!r}")
    if minimize and maximize:
        raise InputError("give minimize or maximize, not both")
    key, sign = maximize or minimize or "loss", -1 if maximize else 1

    def loss(model: Model) -> float:
        arrays = ArrayRecord()  # Given the arrays at once, it would serialize them.
        for name, array in model.items():
            arrays[name] = UnserializedArray(array)
        metrics = evaluate_fn(0, arrays)
        score = metrics.get(key) if isinstance(metrics, Mapping) else None
        if not isinstance(score, int | float | np.number):
            raise InputError(
                f"evaluate_fn must return a MetricRecord with a number under {key!r}, but gave "
                f"{metrics!r}. Name another metric with minimize= or maximize="
            )
        return sign * float(score)

    return Loss(loss)
