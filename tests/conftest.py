"""Keeps every test offline, seeded and out of the user's home folder."""

import gc
import os

import pytest
from hypothesis import settings

os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    HF_HUB_OFFLINE="1",
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Ray probes cloud metadata unless the home folder holds a bootstrap file."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("FLWR_HOME", str(home / ".flwr"))
        patch.setenv("XDG_DATA_HOME", str(home / "data"))
        patch.setenv("FLWR_FSM_CACHE", str(home / "cache"))
        yield home


@pytest.fixture(scope="module", autouse=True)
def finalizers_run_between_modules():
    """On Python 3.11, a finalizer that runs while NumPy parses a header can raise SystemError."""
    yield
    gc.collect()
