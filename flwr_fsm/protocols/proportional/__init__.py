"""ProportionalGreedy: greedy selection as a committee election."""

from flwr_fsm.protocols.proportional.election import Election

__all__ = ["Election"]
