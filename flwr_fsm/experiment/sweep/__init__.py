"""Grids of simulated runs, from a TOML file."""

from flwr_fsm.experiment.sweep.runner import sweep

__all__ = ["sweep"]
