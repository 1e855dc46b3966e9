"""Census: one round of counts, and the catalogue's own geometry against those who lie."""

from flwr_fsm.protocols.census.protocol import Enumeration

__all__ = ["Enumeration"]
