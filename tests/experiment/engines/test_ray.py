"""Real starts of Ray."""

import os
import sys
from pathlib import Path

import pytest
import ray
from ray.cluster_utils import Cluster

from flwr_fsm import HonestClient, simulate
from flwr_fsm.errors import MissingExtraError
from flwr_fsm.experiment.engines.on_ray import cores_per_actor
from tests.deployment import ROOT
from tests.federation import make_clients, make_objectives, make_strategy


def test_ray_gives_the_local_engines_run(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    loads = tmp_path / "loads"

    class Watched(HonestClient):
        def __setstate__(self, state):
            vars(self).update(state)
            with loads.open("a") as file:
                print(os.getpid(), Path.home(), file=file)

    class Crashing(HonestClient):
        def ballot(self, request, rng):
            if request.step == 2:
                raise ZeroDivisionError("my objective is broken")
            return super().ballot(request, rng)

    def checked_init(real_init=ray.init, **options):
        assert (Path.home() / "ray_bootstrap_config.yaml").exists(), "Ray would probe the cloud"
        return real_init(**options)

    monkeypatch.setattr(ray, "init", checked_init)
    first, second, *others = make_objectives(6)
    clients = [Watched(first), Crashing(second), *map(HonestClient, others)]
    strategy = make_strategy("robustfsm", fraction_train=0.8, weights=[1, 2, 3, 4, 5, 6], seed=2)
    on_ray = simulate(strategy, clients, "ray")
    local = simulate(strategy, clients)

    assert (on_ray.history, on_ray.sites) == (local.history, local.sites)
    assert on_ray.explanation == local.explanation
    actors = loads.read_text().splitlines()
    assert len(actors) == len(set(actors))
    assert {line.split(" ", 1)[1] for line in actors} == {str(tmp_path)}
    assert list(tmp_path.glob("ray_bootstrap*")) == []


def test_two_clients_fit_a_cluster_of_small_machines_which_stays_up():
    cluster = Cluster()
    try:
        for _ in range(3):
            cluster.add_node(num_cpus=2, object_store_memory=10**8, include_dashboard=False)
        ray.init(cluster.address, runtime_env={"env_vars": {"PYTHONPATH": str(ROOT)}})
        kept, strategy = ray.put("the user's"), make_strategy("census")
        on_ray = simulate(strategy, make_clients(2), "ray")
        assert ray.get(kept) == "the user's"
    finally:
        ray.shutdown()
        cluster.shutdown()
    assert on_ray.history == simulate(strategy, make_clients(2)).history


@pytest.mark.parametrize(
    ("machines", "nodes", "cores"),
    [([2, 2, 2], 2, 2), ([8], 2, 4), ([8], 60, 1), ([0, 16, 3], 1, 16), ([4, 3], 3, 2)],
)
def test_an_actor_fits_one_machine(machines, nodes, cores):
    assert cores_per_actor(machines, nodes) == cores


def test_without_ray_only_its_engine_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert simulate(make_strategy("census"), make_clients()).selection
    with pytest.raises(MissingExtraError, match=r"flwr\[simulation\]"):
        simulate(make_strategy("census"), make_clients(), "ray")
