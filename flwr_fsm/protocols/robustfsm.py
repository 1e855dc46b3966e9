"""RobustFSM (§IV-B): continuous greedy on the most similar and the most diverse ballots."""

import math
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.constraints import FeasibleSets, top
from flwr_fsm.errors import InputError, check_word
from flwr_fsm.protocols.ballots import ballot_matrix
from flwr_fsm.protocols.base import Ballots
from flwr_fsm.protocols.continuous import ContinuousProtocol
from flwr_fsm.protocols.coresets import coreset as find_coreset
from flwr_fsm.protocols.requests import Request, VoteRequest

TRACKS = {"both": ("similar", "diverse"), "similar": ("similar",), "diverse": ("diverse",)}


class CoresetGreedy(ContinuousProtocol):
    """One track follows each coreset's mean ballot, and a last vote chooses between them."""

    def __init__(
        self,
        feasible: FeasibleSets,
        *,
        coreset: str = "both",
        coreset_fraction: float = 2 / 3,
        **shared: Any,
    ) -> None:
        self.tracks = TRACKS[check_word("coreset", coreset, TRACKS)]
        super().__init__(feasible, len(self.tracks), **shared)
        if not 0 < coreset_fraction <= 1:
            raise InputError(f"coreset_fraction must be in (0, 1], not {coreset_fraction}")
        self.coreset_fraction = coreset_fraction
        self.state |= {
            "heard": np.zeros(0, bool),
            "last_ballots": np.zeros((0, feasible.rank), np.int64),  # padded with −1
            "votes": np.zeros(len(self.tracks)),
        }

    @property
    def max_rounds(self) -> int:
        return self.rounds + (len(self.tracks) > 1)

    @property
    def selection(self) -> Items:
        return self._rounded(self._winner())

    def request(self) -> Request:
        if self.round < self.rounds:
            return super().request()
        return VoteRequest(self.round, tuple(map(self._rounded, range(len(self.tracks)))))

    def explain(self) -> dict[str, Any]:
        votes = dict(zip(self.tracks, self.state["votes"].tolist(), strict=True))
        return {"track": self.tracks[self._winner()], "votes": votes}

    def _winner(self) -> int:
        return int(top(self.state["votes"], 1, self._rng("winner", 0))[0])

    def _count(self, ballots: Ballots, weights: Floats) -> None:
        if self.round == self.rounds:
            votes = ballot_matrix(ballots.values(), len(self.tracks))
            self.state["votes"] = votes.T @ weights[list(ballots)]
            return
        self._remember(ballots, len(weights))
        voters = self._rng("ties").permutation(np.flatnonzero(self.state["heard"] & (weights > 0)))
        if not len(voters):
            return
        last = self.state["last_ballots"][voters]
        matrix = ballot_matrix([row[row >= 0] for row in last], self.feasible.num_items)
        size = math.ceil(self.coreset_fraction * len(voters) - 1e-9)
        shares = np.zeros((len(voters), len(self.tracks)))
        for track, kind in enumerate(self.tracks):
            members = find_coreset(matrix, size, similar=kind == "similar")
            shares[members, track] = weights[voters[members]]
        self._advance((matrix.T @ (shares / shares.sum(axis=0))).T)

    def _remember(self, ballots: Ballots, num_voters: int) -> None:
        joined = num_voters - len(self.state["heard"])
        heard = np.pad(self.state["heard"], (0, joined))
        last = np.pad(self.state["last_ballots"], ((0, joined), (0, 0)))
        heard[list(ballots)] = True
        last[list(ballots)] = -1
        for voter, ballot in ballots.items():
            last[voter, : len(ballot)] = ballot
        self.state |= {"heard": heard, "last_ballots": last}
