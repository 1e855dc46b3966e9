"""RobustFSM as a Flower strategy."""

from flwr_fsm.protocols.robustfsm import CoresetGreedy
from flwr_fsm.strategies.standard import StandardStrategy


class RobustFSM(StandardStrategy):
    """Continuous greedy on the most similar and the most diverse ballots; the sites pick one.

    From "RobustFSM: Submodular Maximization in Federated Setting with Malicious Clients". It takes
    the parameters of `StandardStrategy`, and the [options](strategies.md#robustfsm) `rounds`,
    `step_size`, `gradient`, `rounding`, `coreset` and `coreset_fraction`.
    """

    algorithm = CoresetGreedy
