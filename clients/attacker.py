"""A site that lies, for trying a deployment. Its ballots are valid, and name its worst items."""

import numpy as np
from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from flwr_fsm import Objective
from flwr_fsm.arrays import Items
from flwr_fsm.clients import SelectionClient, SiteClient, answer
from flwr_fsm.protocols.requests import Request, VoteRequest


class Liar(SelectionClient):
    def __init__(self, objective: Objective) -> None:
        super().__init__(objective.num_items)
        self.worth = np.asarray(objective.gains([]))

    def ballot(self, request: Request, rng: np.random.Generator) -> Items:
        if isinstance(request, VoteRequest):
            return np.argsort([self.worth[option].sum() for option in request.options])[:1]
        return request.ballot(-self.worth, rng)


class LyingSite(SiteClient):
    def voter(self, objective: Objective) -> SelectionClient:
        return Liar(objective)


app = ClientApp()


@app.train()
def vote(message: Message, context: Context) -> Message:
    return answer(message, context, LyingSite)
