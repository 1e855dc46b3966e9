"""What `flwr-fsm new` writes: a Flower App, and the commands that deploy it."""

from flwr_fsm.scaffold.packing import read_catalogue

__all__ = ["read_catalogue"]
