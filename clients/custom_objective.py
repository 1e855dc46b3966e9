"""A site with an objective of its own, over the similarities that flwr-fsm reads and caches."""

import numpy as np
from flwr.app import Context, Message
from flwr.clientapp import ClientApp

from flwr_fsm import FacilityLocation, HonestClient, Objective
from flwr_fsm.arrays import Floats, ItemsLike
from flwr_fsm.clients import SiteClient, answer


class CloseMatches(Objective):
    """How many records have a selected item among their `count` most similar."""

    def __init__(self, similarity: Floats, count: int = 10) -> None:
        self.num_items = similarity.shape[1]
        self.close = similarity >= np.sort(similarity, axis=1)[:, -count:][:, :1]

    def value(self, selection: ItemsLike) -> float:
        return float(self.close[:, list(selection)].any(axis=1).sum())

    def gains(self, selection: ItemsLike) -> Floats:
        """Optional: without it, gains come from one call of `value` for each item."""
        unmatched = ~self.close[:, list(selection)].any(axis=1)
        return np.asarray(self.close[unmatched].sum(axis=0), float)


class CustomSite(SiteClient):
    def voter(self, objective: Objective) -> HonestClient:
        assert isinstance(objective, FacilityLocation)
        return HonestClient(CloseMatches(objective.similarity))


app = ClientApp()


@app.train()
def vote(message: Message, context: Context) -> Message:
    return answer(message, context, CustomSite)
