"""Turns off the calls to the outside that Flower and Ray make when we start them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from flwr_fsm.experiment.engines.ray_internals import CLUSTER_SWITCH, cluster_switch
from flwr_fsm.flower_internals import telemetry_switch
from flwr_fsm.temporary import environment

OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    CLUSTER_SWITCH: "0",
}


@contextmanager
def offline() -> Iterator[None]:
    """Turn off Flower's and Ray's outbound calls, here and in child processes.

    A switch that the user has set keeps its value.
    """
    switches = OFFLINE | os.environ
    with (
        environment(switches),
        telemetry_switch(switches["FLWR_TELEMETRY_ENABLED"]),
        cluster_switch(switches[CLUSTER_SWITCH]),
    ):
        yield
