import random

import numpy as np
import pytest
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import ServerAppComponents, ServerConfig
from flwr.server.strategy import DifferentialPrivacyServerSideFixedClipping, FedAvg

from flwr_fsm import FedCG
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.engines import LocalGrid
from flwr_fsm.valuation import LegacyValued, Valued
from tests.federation import run_legacy

TARGETS = np.array([[1.0, 0.0], [0.0, 2.0], [-1.0, -1.0], [0.5, 0.5], [np.nan, 0.0]])


class Puller(NumPyClient):
    def __init__(self, context):
        self.target = TARGETS[context.node_config["partition-id"]]

    def fit(self, parameters, config):
        return [w + 0.1 * (self.target - w) for w in parameters], 1, {}


def evaluate(server_round, arrays, config):
    loss = float(np.sum((arrays[0] - 1) ** 2))
    return loss, {"score": -loss}


def fedavg(nodes, fraction=1.0):
    def watch(*arguments):
        strategy.losses.append(evaluate(*arguments)[0])

    strategy = FedAvg(
        fraction_fit=fraction,
        fraction_evaluate=0,
        min_fit_clients=int(fraction * nodes),
        min_available_clients=nodes,
        initial_parameters=ndarrays_to_parameters([np.zeros(2)]),
        evaluate_fn=watch,
    )
    strategy.losses = []
    return strategy


def run(strategy, nodes, rounds):
    random.seed(0)
    grid = LocalGrid(ClientApp(client_fn=lambda context: Puller(context).to_client()), nodes)
    run_legacy(ServerAppComponents(strategy=strategy, config=ServerConfig(rounds)), grid)
    return strategy


def test_one_round_has_the_closed_form_and_a_nan_is_withheld():
    found = run(LegacyValued(inner := fedavg(5), evaluate, maximize="score"), 5, 1).value()
    moves = 0.1 * TARGETS[:4] / 4
    assert found.values[:4] == pytest.approx(moves @ (2 - moves.sum(axis=0)))
    assert found.total == pytest.approx(inner.losses[0] - inner.losses[1])
    assert found.unvalued == [1004]


def test_surveys_do_not_change_the_model():
    strategy = run(LegacyValued(inner := fedavg(4, 0.5), evaluate), 4, 3)
    assert inner.losses == pytest.approx(run(fedavg(4, 0.5), 4, 3).losses)
    assert [len(round_.clients) for round_ in strategy.history.rounds] == [4, 4, 2]
    assert strategy.value().shares()[-1]["member"] == "node 1002"


def test_a_privacy_wrapper_outside_is_refused_or_else_stops_the_surveys():
    def run_inside(strategy):
        run(DifferentialPrivacyServerSideFixedClipping(strategy, 0.1, 0.05, 2), 4, 2)

    with pytest.raises(InputError, match="waive_privacy"):
        run_inside(LegacyValued(fedavg(4, 0.5), evaluate))
    run_inside(strategy := LegacyValued(fedavg(4, 0.5), evaluate, waive_privacy=True))
    assert [len(round_.clients) for round_ in strategy.history.rounds] == [2, 2]


def test_refusals():
    with pytest.raises(InputError, match="LegacyValued"):
        Valued(fedavg(4), evaluate)
    with pytest.raises(InputError, match="waive_privacy"):
        LegacyValued(DifferentialPrivacyServerSideFixedClipping(fedavg(4), 1, 1, 4), evaluate)
    with pytest.raises(InputError, match="BallotRecorder"):
        LegacyValued(FedCG(10, 2).to_legacy(), evaluate)
