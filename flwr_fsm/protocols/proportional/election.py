"""ProportionalGreedy's rounds: each contest is a call for nominations, then a review.

docs/proportional-greedy.md gives the score as a formula, and proves the guarantee.
"""

import json
import math
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items, Mask
from flwr_fsm.constraints import FeasibleSets, top
from flwr_fsm.protocols.base import Ballots, Protocol, sample_size
from flwr_fsm.protocols.proportional import constants
from flwr_fsm.protocols.proportional.contest import (
    NEGLIGIBLE,
    Nominations,
    mean_review,
    review_points,
)
from flwr_fsm.protocols.proportional.schedule import Schedule
from flwr_fsm.protocols.proportional.standing import Standing, hear
from flwr_fsm.protocols.requests import RankRequest


class Election(Protocol):
    """Fills the seats by contests, then reopens the oldest."""

    def __init__(self, feasible: FeasibleSets, *, fraction: float = 1.0, seed: int = 0) -> None:
        super().__init__(feasible, fraction=fraction, seed=seed)
        self._schedule = Schedule(feasible, fraction)
        self.state |= {
            "seats": np.zeros(0, np.int64),
            "points": np.zeros((0, 0)),  # Seats × voters: the nominations with which each won.
            "verdicts": np.zeros(0),  # Each seat's mean review.
            "weights": np.zeros(0),  # They sum to 1.
            "debts": np.zeros(0),  # The seats that a late voter counts as having had.
            "leaning": np.zeros(0),
            "variance": np.array(0.0),  # Of the reviews so far, summed over the finalists.
            "contests": np.array(0),
            "turn": np.array(0),  # Rounds so far on the open question.
            "nominations": np.zeros((0, self._schedule.ballot_length), np.int64),
            "rankings": np.zeros((0, self._schedule.ballot_length), np.int64),
            "finalists": np.zeros(0, np.int64),  # Empty until nominations close.
            "reopened": np.zeros(0, np.int64),  # Seat numbers; the last one is being contested.
            "held": np.array(0),  # Reopened seats that kept their holder.
            "finished": np.array(not feasible.addable([]).any()),
        }

    @property
    def max_rounds(self) -> int:
        return self._schedule.max_rounds

    @property
    def done(self) -> bool:
        return bool(self.state["finished"])

    @property
    def selection(self) -> Items:
        return np.concatenate([self.feasible.include, self.state["seats"]])

    def request(self) -> RankRequest:
        feasible, settled, finalists = self.feasible, self._settled, self.state["finalists"]
        if len(finalists):
            candidates, length = np.zeros(feasible.num_items, bool), len(finalists)
            candidates[finalists] = True
        else:
            candidates, length = feasible.addable(settled), self._schedule.ballot_length
        prices = feasible.prices(settled)
        return RankRequest(self.round, settled, candidates, length, feasible.rank, prices)

    def invite(self, weights: Floats) -> Items:
        """Take the voters in turn, so that over a few rounds each answers the open question."""
        queue = np.argsort(self._rng("queue", 0).random(len(weights)))
        queue = queue[weights[queue] > 0]
        size = sample_size(self.fraction, len(weights))
        return np.sort(np.roll(queue, -size * int(self.state["turn"]))[:size])

    def explain(self) -> dict[str, Any]:
        """Return who backed each seat, and the smaller camp if it dissents by a seat or more."""
        state, standing = self.state, Standing(self.state, self._schedule.seats)
        if "explanation" in state:  # An earlier release finished the run.
            return dict(json.loads(state["explanation"].tobytes()))
        points, camp, blocs = state["points"], standing.camp, []
        seats = [
            {
                "item": int(item),
                "voters": np.flatnonzero(given).tolist(),
                "support": round(float((given > 0) @ state["weights"]), 3),
                "verdict": round(float(verdict), 3),
            }
            # Seats that nobody wanted, filled last, have no points.
            for item, given, verdict in zip(state["seats"], points, state["verdicts"], strict=False)
        ]
        if camp.any() and constants.CAMP_DEBT * standing.dissent[camp].mean() >= 1:
            price = (standing.say(points, by_camp=False) @ camp) / (standing.say(points) @ camp)
            voters = np.flatnonzero(camp).tolist()
            blocs = [{"reason": "smaller camp", "voters": voters, "price": round(float(price), 2)}]
        return {"seats": seats, "blocs": blocs}

    @property
    def _settled(self) -> Items:
        """The selection without the seat that is reopened."""
        return np.delete(self.selection, len(self.feasible.include) + self.state["reopened"][-1:])

    def _count(self, ballots: Ballots, weights: Floats) -> None:
        state = self.state
        if new := len(weights) - len(state["weights"]):
            # A newcomer starts as well served as the best served, so a restart never pays.
            most = Standing(state, self._schedule.seats).served(state["points"]).max(initial=0)
            state["debts"] = np.append(state["debts"], np.full(new, most))
            state["leaning"] = np.pad(state["leaning"], (0, new))
            state["points"] = np.pad(state["points"], ((0, 0), (0, new)))
            for name in ("nominations", "rankings"):
                state[name] = np.pad(state[name], ((0, new), (0, 0)), constant_values=-1)
        table = state["rankings" if len(state["finalists"]) else "nominations"]
        for voter, ballot in ballots.items():
            table[voter] = -1
            table[voter, : len(ballot)] = ballot
        weights = weights / (weights.max(initial=0) or 1)  # So that the sum cannot overflow.
        state["weights"] = weights / (weights.sum() or 1)
        turns = min(len(weights), constants.JURY) / sample_size(self.fraction, len(weights))
        state["turn"] = np.array(state["turn"] + 1 if state["turn"] + 1 < math.ceil(turns) else 0)
        if not state["turn"]:
            state["nominations"][weights == 0] = state["rankings"][weights == 0] = -1
            self._close_question()

    def _close_question(self) -> None:
        state, reopened = self.state, self.state["reopened"][-1:]
        stake = len(reopened) or self._schedule.stake(len(state["seats"]))
        nominations, holder = Nominations(state["nominations"], stake), state["seats"][reopened]
        if not len(nominations.items):  # No item adds anything for anyone.
            return self._finish(nominations)
        if not len(state["finalists"]):
            say = Standing(state, self._schedule.seats).say(np.delete(state["points"], reopened, 0))
            size = self._schedule.shortlist_size(stake)
            state["finalists"] = nominations.shortlist(say, holder, size, self._rng("ties"))
            return None
        self._elect(nominations, stake)
        state["held"] = np.array(state["held"] + (state["seats"][reopened] == holder).sum())
        state["contests"] = np.array(state["contests"] + 1)
        if not self._open_next():
            self._finish(nominations)
        state["finalists"] = state["finalists"][:0]
        # An unserved voter's nominations stand until it sends new ones, in case it drops out.
        unserved = Standing(state, self._schedule.seats).served(state["points"]) == 0
        stand = unserved[:, None] & self.feasible.addable(self._settled)[state["nominations"]]
        state["nominations"][~stand] = state["rankings"][:] = -1

    def _elect(self, nominations: Nominations, stake: int) -> None:
        state, reopened, items = self.state, self.state["reopened"][-1:], nominations.items
        finalists, rng = np.sort(state["finalists"]), self._rng("ties")
        reviews = review_points(state["rankings"], finalists)
        hear(state, reviews)
        standing, listed = Standing(state, self._schedule.seats), np.isin(items, finalists)
        reviews = reviews[np.isin(finalists, items)]
        verdicts, approval = np.zeros(len(items)), np.full(len(items), NEGLIGIBLE)
        verdicts[listed] = mean_review(reviews, state["weights"])
        bonus = np.where(np.isin(items, state["seats"][reopened]), constants.INCUMBENCY, 1)
        for _ in range(stake):
            others = np.delete(state["points"], reopened, 0) if len(reopened) else state["points"]
            say, unserved = standing.say(others), standing.served(others) == 0
            fit = self.feasible.addable(self._settled)[items]
            owed = fit & self._owed(nominations, unserved, self._schedule.seats - len(others))
            allowed = owed if owed.any() and not len(reopened) else fit & listed
            if not allowed.any():  # A constraint has ruled out the other finalists.
                break
            approval[listed] = 1 + mean_review(reviews, say)
            scores = nominations.support(say) * approval * bonus
            (best,) = top(np.where(allowed, scores, -np.inf), 1, rng)
            points = nominations.points(items[best])
            if len(reopened) and self._owed(nominations, unserved & (points == 0), 0).any():
                break
            seat = reopened[0] if len(reopened) else len(others)
            won = {"seats": items[best], "points": points, "verdicts": verdicts[best]}
            for name, row in won.items():
                state[name] = np.concatenate([state[name][:seat], [row], state[name][seat + 1 :]])
            nominations.spend(items[best])

    def _owed(self, nominations: Nominations, unserved: Mask, empty: int) -> Mask:
        """Tell which nominees have a claim that cannot wait, while `empty` seats are left.

        An item has a claim if its unserved nominators weigh a seat. It can wait as long as all
        the unserved voters together weigh less than the empty seats.
        """
        due = unserved * self.state["weights"] * self._schedule.seats * (1 + NEGLIGIBLE)
        owed: Mask = (nominations.nominators(due) >= 1) & (due.sum() >= empty)
        return owed

    def _open_next(self) -> bool:
        """Tell whether another contest follows. If it is for a seat already held, reopen that."""
        state, reopened = self.state, self.state["reopened"]
        if state["contests"] >= self._schedule.contests:
            return False
        if not len(reopened) and self.feasible.addable(self.selection).any():
            return True
        stable = state["held"] >= constants.REOPENINGS // 2
        if stable or len(reopened) >= min(self._schedule.reopenings, len(state["seats"])):
            return False
        state["reopened"] = np.append(reopened, len(reopened))
        return True

    def _finish(self, nominations: Nominations) -> None:
        """Fill any seats still empty by the last nominations, and then at random."""
        state = self.state
        if self.feasible.addable(self.selection).any():
            scores = np.zeros(self.feasible.num_items)
            scores[nominations.items] = nominations.support(state["weights"])
            scores[state["seats"]] = 1e30
            filled = self.feasible.best(scores, self._rng("ties"))
            state["seats"] = np.append(state["seats"], filled[~np.isin(filled, self.selection)])
        state["finished"] = np.array(True)
