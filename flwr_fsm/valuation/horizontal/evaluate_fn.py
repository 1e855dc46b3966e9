"""Turns the evaluation function of a Flower server into an `Evaluator`."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from flwr.app import ArrayRecord, MetricRecord

from flwr_fsm.arrays import Array
from flwr_fsm.errors import InputError
from flwr_fsm.flower_internals import UnserializedArray
from flwr_fsm.valuation.evaluators import Evaluator, Loss
from flwr_fsm.valuation.horizontal.layout import Model

EvaluateFn: TypeAlias = Callable[[int, ArrayRecord], MetricRecord | None]
LegacyEvaluateFn: TypeAlias = Callable[
    [int, list[Array], dict[str, Any]], tuple[float, dict[str, Any]] | None
]


def as_evaluator(
    evaluate_fn: Callable[..., Any] | Evaluator,
    minimize: str | None,
    maximize: str | None,
    legacy: bool = False,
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
        metrics = (_legacy_metrics if legacy else _metrics)(evaluate_fn, model)
        score = metrics.get(key) if isinstance(metrics, Mapping) else None
        if not isinstance(score, int | float | np.number):
            raise InputError(
                f"evaluate_fn must return metrics with a number under {key!r}, but gave "
                f"{metrics!r}. Name another metric with minimize= or maximize="
            )
        return sign * float(score)

    return Loss(loss)


def _metrics(evaluate_fn: EvaluateFn, model: Model) -> object:
    arrays = ArrayRecord()  # Given the arrays at once, it would serialize them.
    for name, array in model.items():
        arrays[name] = UnserializedArray(array)
    return evaluate_fn(0, arrays)


def _legacy_metrics(evaluate_fn: LegacyEvaluateFn, model: Model) -> object:
    match found := evaluate_fn(0, [np.array(array) for array in model.values()], {}):
        case (loss, Mapping() as metrics):
            return {**metrics, "loss": loss}
    return found
