"""What we turn off when we start Flower or Ray ourselves: calls to the outside, and chatter."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, it keeps Ray on Linux from finding its own address through a public one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextmanager
def offline() -> Iterator[None]:
    """Turn off Flower's and Ray's outbound calls, here and in child processes.

    A switch that the user has set keeps its value.
    """
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, OFFLINE | os.environ))
        # These two modules read their switch on import, which may have happened already.
        if module := sys.modules.get("flwr.supercore.telemetry"):
            enabled = os.environ["FLWR_TELEMETRY_ENABLED"]
            stack.enter_context(patch.object(module, "FLWR_TELEMETRY_ENABLED", enabled))
        if module := sys.modules.get("ray._private.ray_constants"):
            cluster = os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"].lower() in ("1", "true")
            stack.enter_context(patch.object(module, "ENABLE_RAY_CLUSTER", cluster))
        yield


def ray_home(folder: Path) -> dict[str, str]:
    """Return the environment that keeps a Ray from asking cloud metadata services where it runs.

    Ray has no switch for that, but skips it when the home folder holds a bootstrap file. So its
    processes get `folder` as their home, and the user's is left alone.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": str(folder), "USERPROFILE": str(folder)}


@contextmanager
def quiet(level: int = logging.CRITICAL) -> Iterator[None]:
    """Hold back what Flower and the strategies log below `level`."""
    logger = logging.getLogger("flwr")
    before = logger.level
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.setLevel(before)
