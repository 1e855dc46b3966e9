"""FedCG as a Flower strategy."""

from flwr_fsm.protocols.fedcg import ContinuousGreedy
from flwr_fsm.strategies.standard import StandardStrategy


class FedCG(StandardStrategy):
    """Federated continuous greedy (Rafiey, 2024): step towards the sites' best feasible sets.

    With the mean as its aggregator it trusts every site. It takes the parameters of
    `StandardStrategy`, and the [options](strategies.md#fedcg) `rounds`, `step_size`, `gradient`,
    `rounding`, `aggregator` and `assumed_malicious`.
    """

    algorithm = ContinuousGreedy
