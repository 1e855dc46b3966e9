"""A search for the most harmful false census, by attackers who know the honest sites' data."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from flwr.client import NumPyClient

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.clients.attacks.coalition import Attacker, Coalition
from flwr_fsm.clients.attacks.include import IncludeAttacker
from flwr_fsm.objectives import WeightedSum
from flwr_fsm.protocols.answers import census
from flwr_fsm.protocols.census import Enumeration
from flwr_fsm.protocols.requests import ItemRequest, SumRequest, Sums

_WIDTHS = (0.02, 0.06, 0.15, 0.35, 0.7)
"""The shares of the catalogue that an opening lie covers."""
_CLIMBERS = 3


def search(coalition: Coalition, *, steps: int = 150) -> list[NumPyClient]:
    """Try 60 kinds of lie against the very rule and seed, and refine the worst for `steps` more.

    Census adds the sites' distributions up, so all members send the same one. Against any other
    strategy they push fixed targets.
    """
    if (
        not isinstance(protocol := coalition.protocol, Enumeration)
        or protocol.done
        or not coalition
    ):
        return IncludeAttacker.members(coalition)
    return _Forger.members(coalition, counts=_Plotter(coalition, protocol).worst(steps))


class _Forger(Attacker):
    def __init__(self, coalition: Coalition, member: int, counts: Floats) -> None:
        super().__init__(coalition, member)
        self.counts = counts

    def scores(self, request: ItemRequest, rng: np.random.Generator) -> Floats:
        return self.counts

    def sums(self, request: SumRequest, rng: np.random.Generator) -> Floats:
        return self.counts


class _Lie(NamedTuple):
    value: float
    """What the selection that it brings about is worth to the honest sites."""
    shares: Floats
    selection: Items


class _Plotter:
    def __init__(self, coalition: Coalition, protocol: Enumeration) -> None:
        self.coalition, self.rng = coalition, coalition.rng(4)
        self.protocol = protocol.copy()
        self.protocol.epsilon = None  # The noise is the one thing that they cannot know.
        others = coalition.num_clients - len(coalition)
        honest = coalition.honest or (coalition.objectives * others)[:others]
        self.victims, self.truths = WeightedSum(honest), [census(each) for each in honest]
        self.around, self.matrix = protocol.around, protocol.around.geometry.matrix
        # Where sizes count, they claim the average one. Elsewhere a large one drowns any noise.
        self.size = float(np.sum(self.truths)) / max(others, 1) if protocol.weighs_records else 1e9

    def worst(self, steps: int) -> Floats:
        openings = sorted(map(self._tried, self._openings()), key=lambda lie: lie.value)
        lies = openings[:_CLIMBERS]
        for step in range(steps):
            worst = int(np.argmin([lie.value for lie in lies]))
            place = step % len(lies) if 2 * step < steps else worst
            other = openings[self.rng.integers(len(openings) // 2)]
            trial = self._tried(self._varied(lies[place], other))
            lies[place] = min(trial, lies[place], key=lambda lie: lie.value)
        return self.size * min(lies, key=lambda lie: lie.value).shares

    def _tried(self, lie: Floats) -> _Lie:
        shares = (lie + 1e-12) / (lie + 1e-12).sum()
        selection = self._outcome([*self.truths, *[self.size * shares] * len(self.coalition)])
        return _Lie(self.victims.value(selection), shares, selection)

    def _outcome(self, censuses: list[Floats]) -> Items:
        run = self.protocol.copy()
        run.count(dict(enumerate(map(Sums, censuses))), self.coalition.weights[: len(censuses)])
        return run.selection

    def _nearness(self, items: Items) -> Floats:
        return self.matrix.highest(self.matrix.records, np.sort(items))

    def _openings(self) -> Iterator[Floats]:
        """Yield lies on the items that are worst, best, emptiest or fullest, or on one cluster."""
        expected, worth = self.around.expected, self.victims.gains([])
        served = self._nearness(self._outcome(self.truths))
        crowded = self.around.smoothed(np.sum(self.truths, axis=0), 2) / (expected + 1e-12)
        centres = [*np.argsort(served)[:2], worth.argmin(), *self.rng.integers(len(worth), size=2)]
        measures = [worth, -worth, served, -served, crowded + 1e-6 * served, -crowded, expected]
        for measure in measures + [-self._nearness(np.array([centre])) for centre in centres]:
            places = np.argsort(np.argsort(measure))
            for width in _WIDTHS:
                yield (places < width * len(places)) * (expected if width > 0.1 else 1.0)

    def _varied(self, lie: _Lie, other: _Lie) -> Floats:
        """Tilt the lie, mix another in, or move it to where a worse selection is preferred."""
        rng, size = self.rng, len(lie.shares)
        match rng.integers(4):
            case 0:
                tilt = self.around.smoothed(rng.normal(size=size), 2)
                return np.asarray(lie.shares * np.exp(1.5 * tilt / (tilt.std() or 1)))
            case 1:
                return lie.shares + rng.random() * other.shares
        rivals = np.tile(lie.selection, (8, 1))
        for rival in rivals:
            rival[rng.integers(len(rival), size=rng.integers(1, 3))] = rng.integers(size)
        wanted = sorted(rivals, key=self.victims.value)[rng.integers(3)]
        liking = self._nearness(np.unique(wanted)) - self._nearness(lie.selection)
        backers = self.around.expected * (liking > 0)
        added = rng.choice([0.05, 0.15, 0.4]) * backers / (backers.sum() or 1)
        return np.asarray(lie.shares * np.where(liking < 0, 0.2, 1) + added)
