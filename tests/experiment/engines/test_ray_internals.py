"""Each thing that we take from inside Ray still is what we take it for."""

import inspect
from pathlib import Path

from flwr_fsm.experiment.engines.ray_internals import CLUSTER_SWITCH, cluster_switch, ray_home


def test_the_cluster_switch_keeps_ray_on_loopback():
    from ray._private import ray_constants, services

    assert CLUSTER_SWITCH in inspect.getsource(ray_constants)
    with cluster_switch("1"):
        assert ray_constants.ENABLE_RAY_CLUSTER
        with cluster_switch("0"):
            assert not ray_constants.ENABLE_RAY_CLUSTER
    assert "ENABLE_RAY_CLUSTER" in inspect.getsource(services.get_node_ip_address)


def test_ray_looks_for_the_bootstrap_file_that_we_write(tmp_path):
    import ray

    (written,) = Path(ray_home(tmp_path)["HOME"]).iterdir()
    reporter = Path(ray.__file__).parent / "dashboard/modules/usage_stats/usage_stats_head.py"
    assert f"~/{written.name}" in reporter.read_text(encoding="utf-8")
