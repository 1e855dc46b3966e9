"""Many greedy steps and swaps at once, from one set of `Margins`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import FeasibleSets, top
from flwr_fsm.objectives import Objective
from flwr_fsm.objectives.base import Margins
from flwr_fsm.objectives.optimizers import greedy_selection

FEWEST, MOST = 128, 1000
"""A shortlist has twice the rank in outsiders, within these limits. `MOST` limits its members."""


PASSES = 3
"""Of swaps, on an objective that is at hand. Later ones find next to nothing."""


class Step(NamedTuple):
    """A new selection, what the margins promise for it, and the gains and losses left there."""

    selection: Items
    promise: float
    changes: Floats


def shortlist(
    feasible: FeasibleSets, selection: Items, changes: Floats, rng: np.random.Generator
) -> Items:
    """Return the members that may leave, and then the outsiders that may join.

    Half of those have the highest expected `changes`. They tend to crowd one place, so the other
    half are drawn at random, with odds by the same measure.
    """
    members = np.setdiff1d(selection, feasible.include)
    size, worth = max(2 * feasible.rank, FEWEST), changes
    if feasible.costs is not None:  # Both the cheap and the dear need room on the list.
        size, worth = 4 * max(feasible.rank, FEWEST), changes / feasible.costs
    worth = worth + 1e-9 * (worth.max() or 1)
    odds = worth / rng.exponential(size=len(worth))
    for scores in (worth, odds):
        scores[selection] = scores[feasible.exclude] = -np.inf
    odds[top(worth, min(size, MOST) // 2, rng)] = np.finfo(float).max
    return np.append(members[top(-changes[members], MOST, rng)], top(odds, min(size, MOST), rng))


def ranked(feasible: FeasibleSets, selection: Items, changes: Floats) -> Items:
    """Return the items that had to be in, and then the others by how much they would be missed."""
    free = np.setdiff1d(selection, feasible.include)
    return np.concatenate([feasible.include, free[np.argsort(-changes[free], kind="stable")]])


def optimized(objective: Objective, feasible: FeasibleSets, rng: np.random.Generator) -> Step:
    """Select for an objective that is at hand, by greedy and then by swaps."""
    selection = greedy_selection(objective, feasible, int(rng.integers(2**62)))
    last = Step(selection, 0.0, objective.gains(selection))
    for _ in range(PASSES):
        listed = shortlist(feasible, last.selection, last.changes, rng)
        last = step(feasible, last.selection, listed, objective.margins(last.selection, listed))
    return last._replace(selection=ranked(feasible, last.selection, last.changes))


def step(
    feasible: FeasibleSets, selection: Items, listed: Items, margins: Margins, most: int = MOST
) -> Step:
    """Add items while any fits. Then replace up to `most` members, where that promises a profit."""
    model = _Model(feasible, selection, listed, margins)
    plan = model.filled(model.start)
    profits = (model.start.gains + model.relief).max(axis=1, initial=0) - model.start.losses
    for member in np.argsort(-profits, kind="stable").tolist():
        if len(plan.left) < most and (profits[member] > 0 or feasible.costs is not None):
            plan = model.replaced(plan, member)
    if feasible.costs is not None:
        for outsider in top(plan.gains, FEWEST).tolist():
            plan = model.admitted(plan, outsider) if len(plan.left) < most else plan
    changes = margins.changes.copy()
    changes[model.members] = plan.losses
    changes[model.outsiders] = np.where(
        np.isfinite(plan.gains), plan.gains, changes[model.outsiders]
    )
    return Step(plan.selection, plan.promise, changes)


@dataclass(frozen=True)
class _Plan:
    """Some moves, and what the margins say is left after them."""

    selection: Items
    gains: Floats
    """Of each outsider, and −inf once it has joined."""
    losses: Floats
    """Of each member, before any `covered` part."""
    covered: Floats
    """How much of each member's loss an item that joined makes up for."""
    left: tuple[int, ...] = ()
    promise: float = 0.0


class _Model:
    """The objective near one selection. For facility location it errs on the low side."""

    def __init__(
        self, feasible: FeasibleSets, selection: Items, listed: Items, margins: Margins
    ) -> None:
        self.feasible, inside = feasible, int(np.isin(listed, selection).sum())
        self.members, self.outsiders = listed[:inside], listed[inside:]
        pairs = np.zeros((len(listed), len(listed)))
        pairs[~np.tri(len(listed), dtype=bool)] = margins.overlaps
        pairs += pairs.T
        self.shared_loss, self.relief = pairs[:inside, :inside], pairs[:inside, inside:]
        self.shared_gain = pairs[inside:, inside:]
        changes, self.rounding = margins.changes, 1e-9 * margins.value
        self.start = _Plan(
            selection, changes[self.outsiders], changes[self.members], np.zeros(inside)
        )

    def replaced(self, plan: _Plan, member: int) -> _Plan:
        """Return `plan`, or a better one in which `member` has made room for others."""
        without = self._without(plan, member)
        trials = [self.filled(without)]
        if self.feasible.costs is not None:
            trials.append(self.filled(without, priced=False))
        return self._better(plan, max(trials, key=lambda trial: trial.promise))

    def admitted(self, plan: _Plan, outsider: int) -> _Plan:
        """Return `plan`, or a better one in which several members have paid for `outsider`."""
        costs, constraint = self.feasible.costs, self.feasible.constraint
        assert costs is not None and constraint is not None
        trial, item = plan, self.outsiders[[outsider]]
        while trial.promise + trial.gains[outsider] > plan.promise:
            if trial is not plan and constraint.addable(trial.selection, item)[0]:
                return self._better(plan, self.filled(self._joined(trial, outsider)))
            losses = trial.losses - np.maximum(trial.covered, self.relief[:, outsider])
            losses[list(trial.left)] = np.inf
            if len(trial.left) == len(losses):
                break
            trial = self._without(trial, int((losses / costs[self.members]).argmin()))
        return plan

    def filled(self, plan: _Plan, priced: bool = True) -> _Plan:
        """Add the outsiders of most gain, for their price, until none gains or fits."""
        feasible, constraint = self.feasible, self.feasible.constraint
        useful = np.flatnonzero(plan.gains > 0)
        while len(plan.selection) < feasible.rank and len(useful):
            if constraint is not None:
                useful = useful[constraint.addable(plan.selection, self.outsiders[useful])]
                if not len(useful):
                    break
            worth = plan.gains[useful]
            if priced and (prices := feasible.prices(plan.selection)) is not None:
                worth = worth / prices[self.outsiders[useful]]
            plan = self._joined(plan, int(useful[worth.argmax()]))
            useful = useful[plan.gains[useful] > 0]
        return plan

    def _better(self, plan: _Plan, trial: _Plan) -> _Plan:
        return trial if trial.promise > plan.promise + self.rounding else plan

    def _without(self, plan: _Plan, member: int) -> _Plan:
        return _Plan(
            plan.selection[plan.selection != self.members[member]],
            plan.gains + np.maximum(self.relief[member] - plan.covered[member], 0),
            plan.losses + self.shared_loss[member],
            plan.covered,
            (*plan.left, member),
            plan.promise - plan.losses[member] + plan.covered[member],
        )

    def _joined(self, plan: _Plan, outsider: int) -> _Plan:
        covered = np.maximum(plan.covered, self.relief[:, outsider])
        gains = plan.gains - self.shared_gain[outsider]
        gone = np.array(plan.left, int)
        gone = gone[covered[gone] > plan.covered[gone]]
        relief = self.relief[gone].clip(plan.covered[gone, None], covered[gone, None])
        gains -= (relief - plan.covered[gone, None]).sum(axis=0)
        gains[outsider] = -np.inf
        selection = np.append(plan.selection, self.outsiders[outsider])
        promise = plan.promise + plan.gains[outsider]
        return _Plan(selection, gains, plan.losses, covered, plan.left, promise)
