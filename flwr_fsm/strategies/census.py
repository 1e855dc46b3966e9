"""Census as a Flower strategy."""

from flwr_fsm.protocols.census import Enumeration
from flwr_fsm.strategies.standard import StandardStrategy


class Census(StandardStrategy):
    """One round: each site counts its records by their nearest item. Some sites may lie.

    It needs facility location, and a `catalogue` with features. `tolerate`, which has no default,
    is the share of the sites' weight that may lie. `epsilon` is each record's privacy budget.
    It also takes the parameters of `StandardStrategy`, and the
    [options](strategies.md#options-of-federatedgreedy-and-census) `similarity`, `equal_sites` and
    `scores`.
    """

    algorithm = Enumeration
