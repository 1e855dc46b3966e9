"""Finds clients that show no sign of data, and keeps only what is new in their updates.

Much of an honest update is not new either, as it goes on where the last rounds went. Paying all
clients for their new parts alone would therefore reorder honest ones. So a client keeps its whole
update if its new parts show that data is behind it, both in the first round, when there is no
earlier step to imitate, and in the later ones. There are two signs, and either will do: its new
parts resemble another member's, or they lower the loss.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal, TypeAlias

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.valuation.horizontal.games import Game
from flwr_fsm.valuation.horizontal.history import History, TrainingRound
from flwr_fsm.valuation.horizontal.novelty import likeness, new_parts
from flwr_fsm.valuation.mixes import Mixes

Credit: TypeAlias = Literal["backed", "new", "all"]

MIN_LIKENESS = 1 / 8
MIN_GAIN = 1 / 2
"""What counts as a sign of data, as a part of what the median client shows in the same rounds."""

_Signs: TypeAlias = Iterable[tuple[int, TrainingRound, Floats]]


def find_unbacked(history: History, game: Game, members: Mapping[int, object]) -> set[int]:
    """Return the clients that show neither sign of data, in the first round or in the others."""

    def witnessed() -> Iterator[tuple[int, TrainingRound, Floats]]:
        for time, (round_, new) in enumerate(zip(history.rounds, new_parts(history), strict=True)):
            # A few witnesses of one round may all have other data than the client's.
            if len(round_.clients) > 1 and (time or not round_.absent):
                yield time, round_, new

    if history.layout.size <= MIN_LIKENESS**-2:  # Chance alone would decide.
        return set()
    unlike = _below(
        MIN_LIKENESS,
        ((t, r, _best_likeness(history, r, new, members)) for t, r, new in witnessed()),
    )
    if not unlike:
        return set()
    periods = {later for _, later in unlike}
    gains = ((t, r, _gains(game, r, new)) for t, r, new in witnessed() if (t > 0) in periods)
    return {client for client, _ in unlike & _below(MIN_GAIN, gains)}


def keep_only_new(history: History, clients: Collection[int]) -> History:
    """Return the run as if these `clients` had sent only the new parts of their updates."""

    def rounds() -> Iterator[tuple[TrainingRound, Floats | None]]:
        for round_, updates in zip(history.rounds, new_parts(history), strict=True):
            whole = [row for row, client in enumerate(round_.clients) if client not in clients]
            for row in whole:
                updates[row] = round_.updates[row]
            yield round_, updates if len(whole) < len(updates) else None

    return history.edited(rounds())


def _below(part: float, signs: _Signs) -> set[tuple[int, bool]]:
    """Return who shows no more than this `part` of the median, and if that is in later rounds."""
    margins: dict[tuple[int, bool], float] = {}
    for time, round_, found in signs:
        if bar := part * np.sort(np.abs(found))[len(found) // 2]:
            for client, sign in zip(round_.clients, found.tolist(), strict=True):
                margins[client, time > 0] = margins.get((client, time > 0), 0.0) + sign - bar
    return {key for key, margin in margins.items() if margin < 0}


def _best_likeness(
    history: History, round_: TrainingRound, new: Floats, members: Mapping[int, object]
) -> Floats:
    """Return how much each new part resembles the most similar one of another member."""
    owners = [members.get(client, client) for client in round_.clients]
    labels = np.array([owners.index(owner) for owner in owners])
    cosines = np.abs(likeness(history, new, new)) * (labels != labels[:, None])
    # Whatever is new gets what chance would give it, so that bad luck refuses nobody.
    chance = new.any(axis=1) / np.sqrt(history.layout.size)
    return np.asarray(np.maximum(cosines.max(axis=1), chance))


def _gains(game: Game, round_: TrainingRound, new: Floats) -> Floats:
    """Return the loss that each new part removes, halfway along the round's step."""
    count, middle = len(new), round_.model + round_.updates.mean(axis=0) / 2
    losses = game.evaluator.around(game.layout, middle, new)
    alone, halves = np.eye(count, dtype=bool), np.full(count, 0.5 / count)
    with np.errstate(invalid="ignore"):
        back, forth = (losses(Mixes(alone, halves, np.full(count, sign))) for sign in (-1.0, 1.0))
        return np.nan_to_num(back - forth, posinf=0, neginf=0)
