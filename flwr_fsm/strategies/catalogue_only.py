"""The baseline that asks no site, as a Flower strategy."""

from flwr_fsm.protocols.catalogue_only import Unasked
from flwr_fsm.strategies.standard import StandardStrategy


class CatalogueOnly(StandardStrategy):
    """Greedy on the catalogue's own items, in no round: what a federation must beat.

    It takes the parameters of `StandardStrategy`, and needs `catalogue` or `similarity`.
    """

    algorithm = Unasked
