import logging
import os

import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg

from flwr_fsm import FacilityLocation, HonestClient, Matroid, simulate
from flwr_fsm.clients import SelectionClient
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.experiment.engines import offline, run_app
from flwr_fsm.experiment.engines.outbound import OFFLINE
from flwr_fsm.flower_internals import telemetry
from tests.federation import NUM_ITEMS, Federation, make_clients, make_strategy, trail


class Crashing(SelectionClient):
    def ballot(self, request, rng):
        raise ZeroDivisionError("my objective is broken")


def test_takes_any_numpy_client():
    class Wrapper(NumPyClient):
        def __init__(self, inner):
            self.inner = inner

        def fit(self, parameters, config):
            reply = self.inner.fit(parameters, config)
            parameters[0][:] = 0
            config.clear()
            return reply

    strategy = make_strategy("robustfsm")
    assert trail(simulate(strategy, map(Wrapper, make_clients()))) == trail(
        simulate(strategy, make_clients())
    )


def test_is_quiet_unless_asked(caplog):
    with caplog.at_level(logging.INFO, "flwr"):
        simulate(make_strategy("fedcg"), make_clients())
        assert not caplog.records
        simulate(make_strategy("fedcg"), make_clients(), verbose=True)
    assert "Round 8: 5 valid, 0 invalid, 0 missing" in caplog.messages


def test_a_failed_run_shows_the_clients_error():
    with pytest.raises(QuorumError, match="ZeroDivisionError: my objective is broken") as failure:
        simulate(make_strategy("fedcg"), [Crashing(NUM_ITEMS)] * 3)
    assert isinstance(failure.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("client", [Crashing(NUM_ITEMS), NumPyClient()])
def test_warns_of_a_client_that_was_never_counted(client):
    with pytest.warns(RuntimeWarning, match=r"1 of 6 clients were never counted:\n  node 5"):
        simulate(make_strategy("fedcg"), [*make_clients(), client])


def test_unnamed_clients_get_their_own_randomness_in_each_step():
    draws = []

    class Drawing(SelectionClient):
        def ballot(self, request, rng):
            draws.append(rng.random())
            return []

    for seed in (0, 1):
        simulate(make_strategy("fedcg", seed=seed), [Drawing(NUM_ITEMS)] * 3)
    assert len(set(draws)) == len(draws) == 2 * 3 * 8


@pytest.mark.parametrize("heavy", [0, 1, 2])
def test_weights_go_by_position_not_by_name(heavy):
    clients = [
        HonestClient(FacilityLocation(np.eye(NUM_ITEMS)[[item]]), name=name)
        for item, name in enumerate("cab")
    ]
    weights = [10 if position == heavy else 1 for position in range(3)]
    assert simulate(make_strategy("fedcg", rank=1, weights=weights), clients).selection == [heavy]


def test_the_explanation_names_sites(monkeypatch):
    strategy = make_strategy("fedcg")
    evidence = {"seats": [{"item": 1, "voters": [0, 2]}]}
    monkeypatch.setattr(type(strategy.protocol), "explain", lambda self: evidence)
    (seat,) = simulate(strategy, make_clients(3)[::-1]).explanation["seats"]
    assert seat["item"] == 1
    assert seat["voters"] == [{"node": 2, "name": "site-0"}, {"node": 0, "name": "site-2"}]


def test_a_matroid_stays_on_the_server():
    even = Matroid(lambda items: all(item % 2 == 0 for item in items))
    result = simulate(make_strategy("proportional", constraint=even), make_clients())
    assert [item % 2 for item in result.selection] == [0] * 4


def test_train_config_reaches_the_clients_but_cannot_replace_ours():
    grid, strategy = Federation(make_clients()), make_strategy("fedcg")
    result = strategy.start(grid, train_config=ConfigRecord({"study": "a", "seed": "b"}))
    assert grid.requests[-1].content["fitins.config"]["study"] == "a"
    assert trail(result) == trail(simulate(strategy, make_clients()))


@pytest.mark.parametrize(
    ("message", "options", "clients", "engine"),
    [
        ("at least one client", {}, [], "local"),
        ("client 0 is a FacilityLocation", {}, [FacilityLocation([[1.0]])], "local"),
        ("client 1 has 9 items", {}, make_clients(1) + make_clients(1, 9), "local"),
        ("each of 5 clients", {"weights": [1, 2]}, make_clients(), "local"),
        ("unknown engine 'spark'.*local, ray", {}, make_clients(), "spark"),
    ],
)
def test_bad_input_gets_a_clear_error(message, options, clients, engine):
    with pytest.raises(InputError, match=message):
        simulate(make_strategy("fedcg", **options), clients, engine)


def test_runs_a_stock_strategy_and_keeps_each_nodes_state():
    app = ClientApp()

    @app.train()
    def train(message, context):
        visits = context.state.setdefault("visits", MetricRecord({"count": 0}))
        visits["count"] += 1
        (model,) = message.content.pop("arrays").to_numpy_ndarrays()
        model += visits["count"] * context.node_config["partition-id"]
        reply = {"arrays": ArrayRecord([model]), "metrics": MetricRecord({"num-examples": 1})}
        return Message(RecordDict(reply), reply_to=message)

    def main(grid, node_ids):
        return FedAvg(fraction_evaluate=0).start(grid, ArrayRecord([np.zeros(1)]), num_rounds=3)

    assert run_app(main, app, 3).arrays["0"].numpy() == pytest.approx(1 + 2 + 3)


def test_offline_turns_off_what_the_user_has_not_turned_on(monkeypatch):
    for switch in OFFLINE:
        monkeypatch.delenv(switch)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    monkeypatch.setattr(telemetry, "FLWR_TELEMETRY_ENABLED", "1")
    with offline():
        assert {s: os.environ[s] for s in OFFLINE} == OFFLINE | {"RAY_USAGE_STATS_ENABLED": "1"}
        assert telemetry.FLWR_TELEMETRY_ENABLED == "0"
    assert "FLWR_TELEMETRY_ENABLED" not in os.environ
