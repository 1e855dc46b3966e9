"""A site that lies, for trying a deployment. Its replies are valid, and back its worst items."""

import numpy as np
from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from flwr_fsm import FacilityLocation, Objective
from flwr_fsm.arrays import Floats, Items
from flwr_fsm.clients import SelectionClient, SiteClient, answer
from flwr_fsm.protocols.answers import honest_sums
from flwr_fsm.protocols.requests import Request, SumRequest, VoteRequest


class Liar(SelectionClient):
    def __init__(self, objective: Objective) -> None:
        super().__init__(objective.num_items)
        self.worth = np.asarray(objective.gains([]))
        self.size = objective.size

    def ballot(self, request: Request, rng: np.random.Generator) -> Items:
        if isinstance(request, VoteRequest):
            return np.argsort([self.worth[option].sum() for option in request.options])[:1]
        return request.ballot(-self.worth, rng)

    def sums(self, request: SumRequest, rng: np.random.Generator) -> Floats:
        """Claim that the records are copies of the ten worst items."""
        worst = np.argsort(self.worth)[:10]
        copies = np.equal.outer(worst, np.arange(self.num_items))
        invented = FacilityLocation(copies, np.full(len(worst), self.size / len(worst)))
        return honest_sums(invented, request, self.size)


class LyingSite(SiteClient):
    def voter(self, objective: Objective) -> SelectionClient:
        return Liar(objective)


app = ClientApp()


@app.train()
def vote(message: Message, context: Context) -> Message:
    return answer(message, context, LyingSite)
