"""All that we use of Ray beyond its public API. test_ray_internals.py pins each."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from flwr_fsm.temporary import attribute

CLUSTER_SWITCH = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
"""Despite its name, at 0 it keeps Ray on Linux from finding its address through a public one."""


def cluster_switch(value: str) -> AbstractContextManager[None]:
    """Act as if `CLUSTER_SWITCH` had held `value` when Ray was imported, if it has been."""
    constants = sys.modules.get("ray._private.ray_constants")
    enabled = value.lower() in ("1", "true")
    return attribute(constants, "ENABLE_RAY_CLUSTER", enabled) if constants else nullcontext()


def ray_home(folder: Path) -> dict[str, str]:
    """Return the environment that keeps a Ray from asking cloud metadata services where it runs.

    Ray has no switch for that, but skips it when the home folder holds a bootstrap file. So its
    processes get `folder` as their home, and the user's is left alone.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    return {"HOME": str(folder), "USERPROFILE": str(folder)}
