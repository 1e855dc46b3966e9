"""The honest client of a rehearsal, whose privacy noise repeats with the seed."""

import numpy as np

from flwr_fsm.arrays import Floats
from flwr_fsm.clients.honest import HonestClient
from flwr_fsm.protocols.answers import rehearsed_sums
from flwr_fsm.protocols.requests import SumRequest


class RehearsingClient(HonestClient):
    """Shows what `epsilon` costs. It protects nothing, since the server knows the seed."""

    def sums(self, request: SumRequest, rng: np.random.Generator) -> Floats:
        return rehearsed_sums(self.objective, request, self.size, rng)
