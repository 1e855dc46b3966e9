"""ProportionalGreedy's rounds: each contest is a call for nominations, then a review."""

from dataclasses import fields
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import FeasibleSets, top
from flwr_fsm.protocols.base import Ballots, Protocol, sample_size
from flwr_fsm.protocols.proportional import contest, seat_cap
from flwr_fsm.protocols.proportional.contest import Nominations
from flwr_fsm.protocols.proportional.evidence import evidence
from flwr_fsm.protocols.proportional.ledger import Ledger, Standing
from flwr_fsm.protocols.proportional.likeness import Histories
from flwr_fsm.protocols.proportional.schedule import Schedule
from flwr_fsm.protocols.requests import RankRequest

OLDEST = 2
"""This many seats are reopened for their age: they were filled knowing least."""

INCUMBENCY = 0.5
"""What a reopened seat's holder adds to its score."""


class Election(Protocol):
    """Fills the seats by contests, then reopens the oldest and the least liked."""

    def __init__(self, feasible: FeasibleSets, *, fraction: float = 1.0, seed: int = 0) -> None:
        super().__init__(feasible, fraction=fraction, seed=seed)
        self._schedule = Schedule(feasible, fraction)
        self.state |= vars(Ledger.empty()) | {
            "seats": np.zeros(0, np.int64),
            "weights": np.zeros(0),
            "contests": np.array(0),
            "turn": np.array(0),  # Rounds so far on the open question.
            "nominations": np.zeros((0, self._schedule.ballot_length), np.int64),
            "rankings": np.zeros((0, self._schedule.ballot_length), np.int64),
            "finalists": np.zeros(0, np.int64),  # Empty until nominations close.
            "reopened": np.zeros(0, np.int64),  # Seat numbers; the last one is being contested.
            "held": np.array(0),  # Reopened seats in a row that kept their holder.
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
        return evidence(self.state["seats"], Standing(self._ledger(), self.state["weights"]))

    @property
    def _settled(self) -> Items:
        """The selection without the seat that is reopened."""
        return np.delete(self.selection, len(self.feasible.include) + self.state["reopened"][-1:])

    @property
    def _incumbent(self) -> list[int]:
        return list(self.state["seats"][self.state["reopened"][-1:]].tolist())

    def _ledger(self) -> Ledger:
        return Ledger(*(self.state[field.name] for field in fields(Ledger)))

    def _count(self, ballots: Ballots, weights: Floats) -> None:
        state, ledger = self.state, self._ledger()
        if new := len(weights) - len(state["weights"]):
            ledger.admit(len(weights), self._rng("landmarks"))
            for name in ("nominations", "rankings"):
                state[name] = np.pad(state[name], ((0, new), (0, 0)), constant_values=-1)
        reviewing = bool(len(state["finalists"]))
        table = state["rankings" if reviewing else "nominations"]
        for voter, ballot in ballots.items():
            table[voter] = -1
            table[voter, : len(ballot)] = ballot
        state["weights"] = weights = weights / (weights.max(initial=0) or 1)
        turn = state["turn"] + 1
        state["turn"] = np.array(turn if turn < self._schedule.turns(len(weights)) else 0)
        if not state["turn"]:
            for name in ("nominations", "rankings"):
                state[name][weights == 0] = -1
            nominations = Nominations(state["nominations"], self._schedule.worth)
            if not weights.any():
                self._finish(nominations, ledger)
            elif reviewing:
                self._elect(nominations, ledger)
            else:
                self._draw_up_shortlist(nominations, ledger)
        state |= vars(ledger)

    def _draw_up_shortlist(self, nominations: Nominations, ledger: Ledger) -> None:
        if not len(nominations.items):  # No item adds anything for anyone.
            return self._finish(nominations, ledger)
        history = Histories(ledger.nominated, ledger.landmarks)
        ledger.nominated = history.extended(nominations.points).table
        stake = self._stake()
        self.state["finalists"] = contest.shortlist(
            nominations,
            Standing(self._without_incumbent(ledger), self.state["weights"]),
            self._incumbent,
            self._schedule.shortlist_size(stake),
            stake,
            self._rng("ties"),
        )

    def _elect(self, nominations: Nominations, ledger: Ledger) -> None:
        state, incumbent = self.state, self._incumbent
        finalists, weights = state["finalists"], state["weights"]
        points = nominations.of(finalists)
        reviews = contest.review_points(state["rankings"], finalists)
        history = Histories(ledger.reviewed, ledger.landmarks)
        ledger.reviewed = history.extended(reviews.T).table
        standing = Standing(self._without_incumbent(ledger), weights)
        offsets = INCUMBENCY * np.isin(finalists, incumbent)
        offsets -= contest.penalty(points, reviews, standing, self._schedule.seats)
        taken, paid, rng = np.zeros(len(weights)), standing.ledger.paid, self._rng("ties")
        popular = nominations.items[seat_cap.has_majority(nominations.nominators(weights), weights)]
        for _ in range(self._stake()):
            fit = np.flatnonzero(self.feasible.addable(self._settled)[finalists])
            # If a constraint has ruled out the majority's finalists, it nominates afresh.
            waiting = popular[~np.isin(popular, self.selection)]
            if not len(fit) or (len(waiting) and not np.isin(finalists[fit], popular).any()):
                break
            allowed, due = seat_cap.payments(points[fit] > 0, weights, paid, self._schedule.seats)
            scores = contest.merit(points[fit], reviews[fit], standing, taken) + offsets[fit]
            (best,) = top(np.where(allowed, scores.round(9), -np.inf), 1, rng)
            winner, seats = fit[best], state["seats"]
            seat = int(state["reopened"][-1]) if incumbent else len(seats)
            state["seats"] = np.concatenate([seats[:seat], finalists[[winner]], seats[seat + 1 :]])
            ledger.record(seat, points[winner] > 0, reviews[winner], due[best])
            taken, paid = taken + points[winner], ledger.paid
        kept = bool(incumbent) and self._incumbent == incumbent
        state["held"] = np.array(state["held"] + 1 if kept else 0)
        state["contests"] = np.array(state["contests"] + 1)
        if not self._open_next(ledger):
            self._finish(nominations, ledger)
        state["finalists"] = finalists[:0]
        state["nominations"][:] = state["rankings"][:] = -1

    def _stake(self) -> int:
        """Return how many seats the open contest fills."""
        return 1 if self._incumbent else self._schedule.stake(len(self.state["seats"]))

    def _without_incumbent(self, ledger: Ledger) -> Ledger:
        return ledger.without(self.state["reopened"][-1:])

    def _open_next(self, ledger: Ledger) -> bool:
        """Tell whether another contest follows. If it is for a seat already held, reopen that."""
        state, reopened = self.state, self.state["reopened"]
        if state["contests"] >= self._schedule.contests:
            return False
        if not len(reopened) and self.feasible.addable(self.selection).any():
            return True
        stable = len(reopened) > OLDEST and state["held"] >= 2
        if stable or len(reopened) >= min(self._schedule.reopenings, len(state["seats"])):
            return False
        verdicts = Standing(ledger, state["weights"]).seat_verdicts
        verdicts[reopened] = np.inf
        seat = len(reopened) if len(reopened) < OLDEST else verdicts.argmin()
        state["reopened"] = np.append(reopened, seat)
        return True

    def _finish(self, nominations: Nominations, ledger: Ledger) -> None:
        """Fill any seats still empty by the last nominations, and then at random."""
        state = self.state
        if self.feasible.addable(self.selection).any():
            scores = np.zeros(self.feasible.num_items)
            scores[nominations.items] = nominations.points.T @ state["weights"]
            scores[state["seats"]] = 1e30
            filled = self.feasible.best(scores, self._rng("ties"))
            state["seats"] = np.append(state["seats"], filled[~np.isin(filled, self.selection)])
        state["finished"] = np.array(True)
