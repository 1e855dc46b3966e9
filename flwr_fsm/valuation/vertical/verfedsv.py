"""VerFedSV: the value of owners who hold different features of the same records (Fan et al.).

The model's logits are the sum of the owners' embeddings. A coalition's utility in a round is the
loss removed, over all records, if only its members move from their last embeddings to their new
ones. The server sees one batch of embeddings a round, so it must fill in the rest.
"""

from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.valuation.completion import check_settings, complete
from flwr_fsm.valuation.evaluators import class_numbers
from flwr_fsm.valuation.mixes import Mixes
from flwr_fsm.valuation.result import Valuation
from flwr_fsm.valuation.shapley.values import ShapleyValues, shapley_values
from flwr_fsm.valuation.softmax import cross_entropies

Completion: TypeAlias = Literal["low-rank", "last"]
_Sightings: TypeAlias = Mapping[int, tuple[Items, Floats]]

MAX_CLASSES = 1000


class EmbeddingHistory:
    """The labels, and the embeddings that each owner sent in each round.

    An embedding has one number for each class but the first, whose logit is 0. The server adds
    the classes' base rates itself, so that no owner is paid for learning them.
    """

    def __init__(self, labels: ArrayLike) -> None:
        self.labels = class_numbers(labels)
        self.width = int(self.labels.max())
        if not 1 <= self.width < MAX_CLASSES:
            raise InputError(f"labels must have 2 to {MAX_CLASSES} classes, not {self.width + 1}")
        counts = np.bincount(self.labels) + 0.5
        self.intercept = np.log(counts[1:] / counts[0])
        self.num_rounds = 0
        self.sightings: dict[int, dict[int, tuple[Items, Floats]]] = {}
        """By owner and round, counted from 0: the batch, and its embeddings."""

    def add(self, batch: Items, embeddings: Mapping[int, Floats | None]) -> None:
        """Record a round. An owner that sent nothing usable has None."""
        for owner, embedding in embeddings.items():
            sightings = self.sightings.setdefault(owner, {})
            if embedding is not None:
                sightings[self.num_rounds] = batch, embedding
        self.num_rounds += 1


def value_embeddings(
    history: EmbeddingHistory,
    completion: Completion = "low-rank",
    *,
    rank: int = 3,
    penalty: float = 0.1,
    budget: int | None = None,
    seed: int = 0,
) -> Valuation:
    """Return each owner's VerFedSV.

    If embeddings had to be filled in, the values have no standard error: that of sampling
    coalitions would leave out the larger part.

    Parameters
    ----------
    completion
        ``"low-rank"`` completes each owner's matrix of embeddings, rounds × records, at `rank`
        and `penalty`. ``"last"`` reuses each record's latest embedding.
    budget
        The most coalitions to score in a round. The default is exact up to 8 owners.
    """
    check_word("completion", completion, get_args(Completion))
    check_settings(rank, penalty)
    owners = sorted(history.sightings)
    replies = np.array([len(history.sightings[owner]) for owner in owners], dtype=np.int64)
    if not replies.any():
        raise InputError("there is nothing to value: no embeddings were recorded")
    heard = [history.sightings[owner] for owner in owners if history.sightings[owner]]
    matrices = [
        _latest(history, seen) if completion == "last" else _low_rank(history, seen, rank, penalty)
        for seen in heard
    ]
    budget = max(256, 12 * len(heard)) if budget is None else budget
    rng = np.random.default_rng(seed)
    previous = np.zeros((len(heard), history.width, len(history.labels)), np.float32)
    logits = np.zeros((len(heard) + 1, history.width + 1, len(history.labels)), np.float32)
    values, variances = np.where([replies, replies], 0.0, np.nan)
    evaluations = 0
    for rows in zip(*matrices, strict=True):
        current = np.array([row.T for row in rows], dtype=np.float32)
        logits[0, 1:] = previous.sum(axis=0) + history.intercept[:, None]
        logits[1:, 1:] = current - previous
        found = _value_round(logits, history.labels, budget, rng)
        values[replies > 0] += found.values
        variances[replies > 0] += found.stderr**2
        evaluations += found.evaluations
        previous = current
    if any(len(batch) < len(history.labels) for seen in heard for batch, _ in seen.values()):
        variances[:] = np.nan
    failures = history.num_rounds - replies
    return Valuation(owners, values, np.sqrt(variances), replies, failures, evaluations)


def _value_round(
    logits: Floats, labels: Items, budget: int, rng: np.random.Generator
) -> ShapleyValues:
    losses, shares = cross_entropies(logits, labels), np.ones(len(logits) - 1)

    def utility(coalitions: Mask) -> Floats:
        return -losses(Mixes(coalitions, shares, np.ones(len(coalitions))))

    return shapley_values(utility, len(shares), budget=budget, batched=True, seed=rng)


def _latest(history: EmbeddingHistory, seen: _Sightings) -> Iterator[Floats]:
    latest = np.zeros((len(history.labels), history.width), np.float32)
    for time in range(history.num_rounds):
        if time in seen:
            batch, embeddings = seen[time]
            latest[batch] = embeddings
        yield latest


def _low_rank(
    history: EmbeddingHistory, seen: _Sightings, rank: int, penalty: float
) -> Iterator[Floats]:
    """Yield the completed rows. In a round that the owner missed, its embeddings stay put."""
    width = history.width
    columns = [(batch[:, None] * width + np.arange(width)).ravel() for batch, _ in seen.values()]
    # Embeddings move fast at first and then settle. Zeros in the gaps would be a poor start.
    rates = np.geomspace(1 / len(seen), 1, min(rank, len(seen)))
    start = np.linalg.qr(1 - np.exp(-np.outer(np.arange(len(seen)), rates)))[0]
    left, right = complete(
        np.repeat(np.arange(len(seen)), [len(part) for part in columns]),
        np.concatenate(columns),
        np.concatenate([embeddings.ravel() for _, embeddings in seen.values()]),
        (len(seen), len(history.labels) * width),
        rank=rank,
        penalty=penalty,
        start=start * len(seen),
        max_sweeps=10,
    )
    factors, current = iter(left), np.zeros(left.shape[1])
    for time in range(history.num_rounds):
        if time in seen:
            current = next(factors)
        yield (right @ current).reshape(-1, width)
