"""FederatedGreedy as a Flower strategy."""

from flwr_fsm.protocols.federated_greedy import SwapSearch
from flwr_fsm.strategies.standard import StandardStrategy


class FederatedGreedy(StandardStrategy):
    """The pooled result in a few rounds, for any objective. It trusts every site.

    Sites send sums over their records, so one that lies can decide the selection. Give it the
    `catalogue`, if that has features: it then needs two or three rounds in place of about eight.
    It takes the parameters of `StandardStrategy`, and the
    [options](strategies.md#options-of-federatedgreedy-and-census) `similarity`, `equal_sites` and
    `scores`.
    """

    algorithm = SwapSearch
