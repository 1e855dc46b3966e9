"""One real start of Ray."""

import os
from pathlib import Path

import ray

from flwr_fsm import HonestClient, simulate
from tests.federation import make_objectives, make_strategy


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
