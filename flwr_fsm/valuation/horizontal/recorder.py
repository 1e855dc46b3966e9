"""What valuing a live run takes, whichever of Flower's APIs it uses."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from logging import WARNING
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from flwr.common import log

from flwr_fsm.errors import InputError
from flwr_fsm.flower_internals import under_dp_wrapper
from flwr_fsm.valuation.horizontal.history import History
from flwr_fsm.valuation.horizontal.layout import Model
from flwr_fsm.wire import WireError, printable, unpack

TIMEOUT = 3600.0
"""The seconds that Flower waits for replies, unless it is told otherwise."""

_POISON = "poison"
"""The form of a reply that would not stop a strategy, but spoil every later round."""

_Reply = TypeVar("_Reply")
_Result = TypeVar("_Result", bound=tuple[Any, Any])


@dataclass(frozen=True)
class Upload:
    """What one reply holds, still packed. It is untrusted."""

    node: int
    tensors: Mapping[str, bytes] | None
    """None unless the reply has exactly one set of arrays."""
    count: object
    """The weight by which the strategy will average it, or None if that is missing."""
    form: Hashable = None
    """Whatever else the strategy needs to be the same in all replies."""


@dataclass(eq=False)
class Recorder(Generic[_Reply]):
    """Keeps one run's updates, decides whom to survey, and shields the strategy from bad replies.

    `open_reply` returns None for a reply that reports an error.
    """

    open_reply: Callable[[_Reply], Upload | None]
    survey: bool
    drop_malformed: bool
    private: bool
    max_memory: int
    directory: str | Path | None
    history: History | None = None
    _sent: Model = field(default_factory=dict)
    _asked: set[int] = field(default_factory=set)
    _connected: set[int] = field(default_factory=set)

    def forget(self) -> None:
        """Start a new run."""
        self.history, self._sent = None, {}

    def begin_round(self, model: Model, asked: Collection[int], connected: Collection[int]) -> None:
        """Note the model that goes out. An array that it no longer has keeps its last value."""
        if self.history is None:
            self.history = History(model, max_memory=self.max_memory, directory=self.directory)
        shapes = self.history.layout.shapes
        self._sent |= {key: each for key, each in model.items() if each.shape == shapes.get(key)}
        self._asked, self._connected = set(asked), set(connected)

    def end_round(
        self,
        replies: list[_Reply],
        aggregate: Callable[[list[_Reply]], _Result],
        ask: Callable[[list[int]], list[_Reply]] | None,
    ) -> _Result:
        """Return what the strategy makes of the `replies`, and record the round.

        `ask` sends the round's task to more nodes. Their replies go to the record alone.
        """
        if (history := self.history) is None:
            raise InputError("a round was aggregated before it was configured")
        trained, forms, passed = {}, {}, []
        for reply in replies:
            upload = self.open_reply(reply)
            if upload and upload.node in self._asked:
                model, forms[id(reply)] = self._read(upload)
                if model is not None:
                    trained[upload.node] = model
                if self.drop_malformed and forms[id(reply)] is _POISON:
                    continue
            passed.append(reply)
        try:
            result = aggregate(list(passed))
        except Exception as error:
            usual = self._usual(forms.values())
            fewer = [reply for reply in passed if forms.get(id(reply), usual) == usual]
            # If no reply has ever been sound, the fault is in the set-up, and would never pass.
            hopeless = usual not in forms.values() and not any(r.clients for r in history.rounds)
            if not self.drop_malformed or len(fewer) == len(passed) or hopeless:
                raise
            log(WARNING, "Aggregating without the odd replies, after: %s", printable(repr(error)))
            result = aggregate(list(fewer))
            trained = self._models(fewer, self._asked)
        if self.private:  # The wrapper has now clipped the replies, unless it skipped the round.
            trained = self._models(passed, trained) if result[0] is not None else {}
        surveyed = self._to_survey(history) if ask and trained else []
        if ask and surveyed:
            try:
                trained |= self._models(ask(surveyed), surveyed)
            except Exception as error:  # Training does not depend on it.
                log(WARNING, "The survey for valuation failed: %s", printable(repr(error)))
                surveyed = []
        asked = self._asked.union(surveyed)
        absent, failed = self._connected - asked, asked - trained.keys()
        history.add(self._sent, trained, absent, failed, set(surveyed))
        return result

    def _to_survey(self, history: History) -> list[int]:
        """Ask newcomers, and everyone in rounds 2, 4, 8… unless surveys cost more than training."""
        if not self.survey or self.private:
            return []
        rounds, others = history.rounds, self._connected - self._asked
        extra = sum(len(round_.surveyed) for round_ in rounds)
        own = len(self._asked) + sum(len(round_.clients) for round_ in rounds) - extra
        if (len(rounds) + 1).bit_count() == 1 and extra <= own:
            return sorted(others)
        return sorted(others.difference(*((*each.clients, *each.failed) for each in rounds)))

    def _models(self, replies: list[_Reply], nodes: Collection[int]) -> dict[int, Model]:
        uploads = (each for each in map(self.open_reply, replies) if each and each.node in nodes)
        models = ((upload.node, self._read(upload)[0]) for upload in uploads)
        return {node: model for node, model in models if model is not None}

    def _read(self, upload: Upload) -> tuple[Model | None, Hashable]:
        """Return the model in a reply, if it can be valued, and the reply's form."""
        form: Hashable = None
        try:
            if upload.tensors is None:
                raise WireError("the reply does not hold one set of arrays")
            arrays = {key: unpack(data) for key, data in upload.tensors.items()}
            count = upload.count
            usable = isinstance(count, int | float | np.number) and 0 <= count < np.inf
            if count is not None and not usable:
                form = _POISON
                raise WireError("the reply has no usable count of examples")
            if any(_spoils(array, self._sent.get(key)) for key, array in arrays.items()):
                form = _POISON
                raise WireError("an array holds NaN or infinity")
            known = {key: array for key, array in arrays.items() if key in self._sent}
            if not known or any(known[key].shape != self._sent[key].shape for key in known):
                raise WireError("its arrays do not have the model's names and shapes")
        except WireError as error:
            log(WARNING, "The update of node %d cannot be valued: %s", upload.node, error)
            return None, form
        # Only the strategy knows whether it needs a count. If it stops, such a reply is odd.
        return self._sent | known, None if count is None else (frozenset(arrays), upload.form)

    def _usual(self, forms: Collection[Any]) -> Hashable:
        """Return the commonest sound form; in a tie, that with the model's own arrays."""
        counts = Counter(form for form in forms if form not in (None, _POISON))
        whole = self._sent.keys()
        return max(counts, key=lambda form: (counts[form], form[0] == whole), default=object())


def layers(strategy: object) -> Iterator[object]:
    """Yield a strategy, and each that it wraps."""
    seen = set()
    while strategy is not None and id(strategy) not in seen:
        seen.add(id(strategy))
        yield strategy
        strategy = getattr(strategy, "strategy", None)


def is_private(strategy: object, waived: bool) -> bool:
    """Tell whether `strategy` or our caller gives differential privacy. Refuse, unless `waived`."""
    private = under_dp_wrapper() or any(hasattr(s, "noise_multiplier") for s in layers(strategy))
    if private and not waived:
        raise InputError(
            "this strategy hides each client's part in the model with differential privacy, and "
            "values would reveal it: they come from single updates, without the noise. If the "
            "clients agree that their values lie outside the guarantee, pass waive_privacy=True"
        )
    return private


def _spoils(array: Any, sent: Any) -> bool:
    """Tell whether `array` has a NaN or an infinity that the model did not have."""
    odd = ~np.isfinite(array)
    if not odd.any():
        return False
    fits = sent is not None and sent.shape == array.shape
    return not fits or not np.array_equal(array[odd], sent[odd], equal_nan=True)
