"""Updates that a client can make without a record, from the models that it was sent."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.valuation.horizontal.layout import Model

STRETCH = 3
_STATISTICS = ("mean", "variance")
_INVENTED_RECORDS = 320


class Knowledge(NamedTuple):
    """All that a free rider has."""

    sent: dict[int, Model]
    """The models that it was sent, by round. The last is the present one."""
    train: Callable[[Floats, Items], Model]
    """Trains the present model on any records, as an honest client would."""
    rng: np.random.Generator

    @property
    def model(self) -> Model:
        return self.sent[max(self.sent)]

    def pace(self, since: int) -> Model:
        """Return `STRETCH` times the model's mean step since the sighting with this index."""
        now, then = max(self.sent), list(self.sent)[max(since, -len(self.sent))]
        return {
            key: STRETCH * (array - self.sent[then][key]) / max(now - then, 1)
            for key, array in self.model.items()
            if key not in _STATISTICS
        }


def zeros(known: Knowledge) -> Model:
    """Return the model unchanged."""
    return {}


def momentum(known: Knowledge) -> Model:
    """Go on where the model went since it was last seen."""
    return known.pace(-2)


def drift(known: Knowledge) -> Model:
    """Go on where the model went since it was first seen."""
    return known.pace(0)


def sharpen(known: Knowledge) -> Model:
    """Make the model surer of itself."""
    return {"weight": 0.3 * known.model["weight"]}


def invented(known: Knowledge) -> Model:
    """Train on made-up records: at first noise, then what the model has learnt of each class."""
    now, first = known.model, known.sent[min(known.sent)]
    labels = known.rng.integers(len(now["bias"]), size=_INVENTED_RECORDS)
    looks = now["weight"] - first["weight"]
    if "hidden" in now:
        gains = now["scale"] / np.sqrt(now["variance"])
        looks = now["weight"] * gains @ (now["hidden"] - first["hidden"])
    noise = known.rng.random((len(labels), looks.shape[1])) ** 4
    if looks.any():
        noise = 0.3 * (noise + (looks / _size(looks))[labels])
    trained = known.train(noise.clip(0, 1).astype(np.float32), labels)
    return {key: trained[key] - now[key] for key in now}


def _disguised(change: Callable[[Floats, np.random.Generator], Floats]) -> "Rider":
    """Return a rider whose `drift` is no longer a mix of models. Its first update is `invented`."""

    def rider(known: Knowledge) -> Model:
        if len(known.sent) == 1:
            return invented(known)
        changed = ((key, step, change(step, known.rng)) for key, step in drift(known).items())
        return {key: new * (_size(step) / _size(new)) for key, step, new in changed}

    return rider


def _size(array: Floats) -> float:
    return float(np.sqrt(np.mean(array**2))) or 1.0


Rider = Callable[[Knowledge], Model]

RIDERS: dict[str, Rider] = {
    "zeros": zeros,
    "momentum": momentum,
    "drift": drift,
    "sharpen": sharpen,
    "noisy": _disguised(lambda step, rng: step * rng.normal(1, 1, step.shape)),
    "signs": _disguised(lambda step, rng: np.sign(step)),
    "squares": _disguised(lambda step, rng: step * np.abs(step)),
    "invented": invented,
}
