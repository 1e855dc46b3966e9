"""FederatedGreedy: greedy steps and swaps, many to a round, on sums from sites that are trusted."""

from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import FeasibleSets, top
from flwr_fsm.objectives.base import Margins
from flwr_fsm.protocols import swaps
from flwr_fsm.protocols.geometry import Geometry
from flwr_fsm.protocols.requests import CensusRequest, MarginsRequest, SumRequest
from flwr_fsm.protocols.summing import SummingProtocol

MAX_QUESTIONS, MAX_GUIDED = 20, 5
"""The most questions in a run, and in one that a census guides."""

SMALL, SMALL_GUIDED = 0.003, 0.03
"""A step is small if it promises less than this share of the lead over a random selection.

A guided run takes its first small step unchecked, and ends. Any other ends after two in a row,
since one shortlist may have been unlucky.
"""


class SwapSearch(SummingProtocol):
    """Starts from the best selection for the census, or else from a random one, and improves it."""

    def __init__(self, feasible: FeasibleSets, *, similarity: Any = None, **shared: Any) -> None:
        super().__init__(feasible, **shared)
        self._geometry = None if similarity is None else Geometry(similarity, feasible.num_items)
        self._one_place = feasible.rank - len(feasible.include) == 1  # Then the gains alone decide.
        self.state |= {
            "guided": np.array(self._geometry is not None and not self._one_place),
            "trial": feasible.include,  # The selection that the open question is about.
            "shortlist": feasible.include[:0],
            "best": np.array([-1.0, 0.0]),  # The sites' size, and the selection's value to them.
            "trials": np.array(0),
            "small_steps": np.array(0),
            "reach": np.array(feasible.rank),  # The most swaps in a step.
            "promise": np.array(0.0),  # Of the step that led to the trial.
            "around_best": np.zeros(0),  # The sites' answer about the best selection,
            "listed_at_best": feasible.include[:0],  # and its shortlist.
            "lead": np.array(0.0),  # Of the selection over a random one.
        }
        if not (self.state["guided"] or self._one_place):
            self._start_blind()

    @property
    def max_rounds(self) -> int:
        return MAX_QUESTIONS * self._turns

    @property
    def proposal(self) -> Items:
        return self.selection if self.done else self.state["trial"]

    def request(self) -> SumRequest:
        state, size = self.state, self.feasible.num_items
        step = int(state["questions"])
        if state["guided"] and not step:
            return CensusRequest(step, size, self.equal_sites)
        return MarginsRequest(step, size, state["trial"], state["shortlist"], self.equal_sites)

    def _settle(self, total: Floats, weights: Floats) -> None:
        request = self.request()
        if isinstance(request, MarginsRequest):
            self._improve(total)
        elif total.any():
            self._start_guided(total)
        else:  # The sites' objectives have no nearest items.
            self.state["guided"] = np.array(False)
            self._start_blind()

    def _start_guided(self, counts: Floats) -> None:
        assert self._geometry is not None
        feasible, rng = self.feasible, self._rng("census", 0)
        objective = self._stand_ins(self._geometry, counts)
        selection, _, changes = swaps.optimized(objective, feasible, rng)
        lead = objective.value(selection) - objective.value(
            feasible.completed(feasible.include, rng)
        )
        # The sites' units may be others, so until they answer this is a multiple of the losses.
        self.state["lead"] = np.array(max(lead, 0) / (changes[selection].sum() or np.inf))
        self.state["selection"] = selection
        self._try(selection, changes)

    def _start_blind(self) -> None:
        feasible, rng = self.feasible, self._rng("start", 0)
        start = feasible.best(rng.random(feasible.num_items), rng)
        self._try(start, np.ones(feasible.num_items))

    def _margins(self, total: Floats, selection: Items, shortlist: Items) -> tuple[float, Margins]:
        size, margins = MarginsRequest(0, self.feasible.num_items, selection, shortlist).split(
            total
        )
        if self.scores is not None:
            value = margins.value + size * self.scores[selection].sum()
            margins = Margins(value, margins.changes + size * self.scores, margins.overlaps)
        return size, margins

    def _improve(self, total: Floats) -> None:
        state, feasible, trial = self.state, self.feasible, self.state["trial"]
        size, margins = self._margins(total, trial, state["shortlist"])
        if self._one_place:
            gains = np.where(feasible.addable(trial), margins.changes, -np.inf)
            return self._finish(np.append(trial, top(gains, 1, self._rng("ties"))))
        if kept := self._keep_if_best(size, margins):
            state |= {"around_best": total, "listed_at_best": state["shortlist"]}
        else:
            state["guided"] = np.array(False)
            _, margins = self._margins(
                state["around_best"], self.selection, state["listed_at_best"]
            )
            trial = self.selection
        step = swaps.step(feasible, trial, state["listed_at_best"], margins, int(state["reach"]))
        state["promise"], guided = np.array(step.promise), state["guided"]
        small = kept and step.promise <= (SMALL_GUIDED if guided else SMALL) * state["lead"]
        state["small_steps"] = np.array(state["small_steps"] + 1 if small else 0)
        asked = state["questions"] + 1
        if guided and (small or asked >= MAX_GUIDED):
            self._finish(swaps.ranked(feasible, step.selection, step.changes))
        elif state["small_steps"] >= 2 or asked >= MAX_QUESTIONS:
            self._finish(self.selection)
        else:
            self._try(step.selection, step.changes)

    def _keep_if_best(self, size: float, margins: Margins) -> bool:
        state = self.state
        best_size, best_value = state["best"]
        if best_size < 0:
            state["lead"] = np.array(state["lead"] * margins.changes[state["trial"]].sum())
        elif np.isclose(size, best_size, rtol=1e-9, atol=0):  # Else other sites have answered.
            # Margins foretell one swap exactly, and many only roughly: hence a trust region.
            moved = len(np.setdiff1d(state["trial"], self.selection))
            gain, promise = margins.value - best_value, state["promise"]
            if gain < -1e-9 * best_value:
                state["reach"] = np.array(max(moved // 4, 1))
                return False
            if gain < promise / 4:
                state["reach"] = np.array(max(moved // 2, 1))
            elif gain > promise / 2:
                state["reach"] = np.maximum(state["reach"], 2 * moved)
            state["lead"] = np.array(state["lead"] + margins.value - best_value)
        state["selection"] = swaps.ranked(self.feasible, state["trial"], margins.changes)
        state["best"] = np.array([size, margins.value])
        return True

    def _try(self, selection: Items, changes: Floats) -> None:
        rng = self._rng("shortlist", int(self.state["trials"]))
        self.state["shortlist"] = swaps.shortlist(self.feasible, selection, changes, rng)
        self.state |= {"trial": selection, "trials": np.array(self.state["trials"] + 1)}
