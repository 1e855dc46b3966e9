"""One question: how many of your records are nearest to each item? The server does the rest."""

import logging
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.checks import as_epsilon, as_tolerance
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.protocols import swaps
from flwr_fsm.protocols.base import Ballots
from flwr_fsm.protocols.census.denoise import denoise, denoise_each, noise_variance
from flwr_fsm.protocols.census.discount import discount, suspects
from flwr_fsm.protocols.census.neighbourhoods import Neighbourhoods
from flwr_fsm.protocols.geometry import Geometry
from flwr_fsm.protocols.requests import CensusRequest
from flwr_fsm.protocols.summing import SummingProtocol

_LISTED = 20
"""The most discounted items that an explanation names."""


class Enumeration(SummingProtocol):
    """Selects for stand-ins on the items, weighted by the sites' counts less any discount."""

    NEIGHBOURS = 8
    """How many items, itself among them, make up an item's neighbourhood."""
    TRUST = 1 / 3
    """How far the compromise leans from the catalogue's own census to the sites'."""
    OWN = 0.7
    """How much of an item's lead in similarity to itself holds for the records nearest to it."""

    def __init__(
        self,
        feasible: FeasibleSets,
        *,
        tolerate: float,
        epsilon: float | None = None,
        similarity: Any = None,
        **shared: Any,
    ) -> None:
        super().__init__(feasible, **shared)
        self.tolerate, self.epsilon = as_tolerance(tolerate), as_epsilon(epsilon)
        matrix = Geometry(similarity, feasible.num_items).matrix
        self.around = Neighbourhoods(matrix, self.NEIGHBOURS, self.OWN)
        self.weighs_records = not self.tolerate
        # Only the server can make a distribution of counts that may be false, or are noised.
        self.needs_single_ballots = bool(self.tolerate or (self.equal_sites and self.epsilon))
        self.state |= {"claimed": np.zeros(0), "weights": np.zeros(0), "noise": np.array(0.0)}
        self.state |= {
            "noised": np.zeros((0, feasible.num_items)),
            "noised_by": np.zeros(0, np.int64),
        }

    @property
    def max_rounds(self) -> int:
        return self._turns

    def request(self) -> CensusRequest:
        per_record = self.equal_sites and not self.needs_single_ballots
        return CensusRequest(0, self.feasible.num_items, per_record, self.epsilon, required=True)

    def explain(self) -> dict[str, Any]:
        claimed, weights = self.state["claimed"], self.state["weights"]
        cuts = np.maximum(claimed - weights, 0).round(9)
        places = [
            item for item in np.argsort(-cuts, kind="stable")[:_LISTED].tolist() if cuts[item]
        ]
        explanation = {
            "discounted": round(float(cuts.sum()), 4),
            "items": [
                {
                    "item": e,
                    "claimed": round(float(claimed[e]), 5),
                    "kept": round(float(weights[e]), 5),
                }
                for e in places
            ],
        }
        if self.epsilon:
            explanation |= {"epsilon": self.epsilon, "noise": round(float(self.state["noise"]), 3)}
        return explanation | ({"warning": warning} if (warning := self._too_noisy()) else {})

    def _count(self, ballots: Ballots, weights: Floats) -> None:
        if not self.needs_single_ballots:
            return super()._count(ballots, weights)
        size, state = self.feasible.num_items, self.state
        censuses: Iterable[Floats] = (sums.add_to(np.zeros(size)) for sums in ballots.values())
        if self.epsilon:  # They are denoised together, once all are in.
            state["noised"] = np.vstack([state["noised"], *censuses])
            state["noised_by"] = np.append(state["noised_by"], np.fromiter(ballots, np.int64))
            censuses = iter(())
        self._close_turn(self._shares(censuses, ballots, weights), list(ballots), weights)

    def _shares(self, censuses: Iterable[Floats], voters: Iterable[int], weights: Floats) -> Floats:
        """Add up the sites' distributions: of those too heavy to be liars, and of the rest."""
        light, _ = suspects(weights, self.tolerate)
        shares = np.zeros((2, self.feasible.num_items))
        for counts, voter in zip(censuses, voters, strict=False):
            if (records := counts.sum()) > 0:
                shares[int(light[voter])] += counts / records * weights[voter]
        return shares

    def _settle(self, total: Floats, weights: Floats) -> None:
        around, state, heard = self.around, self.state, weights[self.state["heard"]]
        variance = noise_variance(self.epsilon) if self.epsilon else 0.0
        if self.needs_single_ballots:
            noised, voters = state["noised"], state["noised_by"]
            if len(noised):
                censuses = denoise_each(noised, weights[voters], variance, around)
                total, state["noised"] = self._shares(censuses, voters, weights), noised[:0]
            sure, doubtful = map(around.merged, total)
            # The median site's size, since a liar could claim any.
            records = float(np.median(noised.sum(axis=1))) * len(noised) if len(noised) else 0.0
            variance *= len(noised)
        else:
            records, variance = float(total.sum()), variance * float(heard @ heard)
            sure, doubtful = denoise(total, variance, around), np.zeros(len(total))
        state["noise"] = np.array(math.sqrt(variance) * len(sure) / max(records, 1))
        if warning := self._too_noisy():
            logging.getLogger("flwr.fsm").warning(warning)
        if not (mass := sure.sum() + doubtful.sum()):
            return self._finish(self.feasible.include)
        state["claimed"] = state["weights"] = (sure + doubtful) / mass
        if self.tolerate:  # Liars are a larger share of those who answered, if some did not.
            share = min(suspects(weights, self.tolerate)[1] / mass, 0.5)
            parts = sure / mass, doubtful / mass, around.expected
            state["weights"] = discount(*parts, share, self.TRUST)
        # The noise in the total could hide this share of the records, anywhere in the catalogue.
        hidden = state["noise"] / math.sqrt(len(sure))
        objective = self._stand_ins(around.geometry, state["weights"] + hidden * around.expected)
        self._finish(swaps.optimized(objective, self.feasible, self._rng("census", 0)).selection)

    def _too_noisy(self) -> str:
        noise = float(self.state["noise"])
        if noise <= 1:
            return ""
        return (
            f"the sites are too small for epsilon = {self.epsilon:g}: the noise is {noise:.1f} "
            "times an average item's count, which will make a large selection much worse. "
            "Raise epsilon, or use fewer items or more records"
        )
