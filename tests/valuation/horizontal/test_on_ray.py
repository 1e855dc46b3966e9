"""Stock FedAvg on Flower's simulation engine, against the same run in this process."""

from importlib.util import find_spec

import numpy as np
import pytest
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg

from flwr_fsm.experiment.engines import run_app
from flwr_fsm.valuation import Valued


def records(client):
    """Client 0 is the server. Client 3's labels are inverted."""
    features = np.random.default_rng(client).normal(size=(60, 4)).astype(np.float32)
    return features, features @ np.float32([1, -2, 0, 1]) * (-1 if client == 3 else 1)


def numpy_model():
    def train(arrays, client):
        (w,), (x, y) = arrays.to_numpy_ndarrays(), records(client)
        return ArrayRecord([w - 0.1 * x.T @ (x @ w - y) / len(y)])

    def loss(arrays):
        x, y = records(0)
        return float(np.mean((x @ arrays.to_numpy_ndarrays()[0] - y) ** 2))

    return ArrayRecord([np.zeros(4)]), train, loss


def torch_model():
    import torch

    def network():
        layers = torch.nn.Linear(4, 6), torch.nn.BatchNorm1d(6), torch.nn.Linear(6, 1)
        return torch.nn.Sequential(*layers)

    def forward(arrays, client):
        model = network().train(client > 0)
        model.load_state_dict(arrays.to_torch_state_dict())
        x, y = map(torch.from_numpy, records(client))
        return model, torch.mean((model(x)[:, 0] - y) ** 2)

    def train(arrays, client):
        model, error = forward(arrays, client)
        error.backward()
        for parameter in model.parameters():
            parameter.data -= 0.05 * parameter.grad
        return ArrayRecord(model.state_dict())

    torch.manual_seed(0)
    return ArrayRecord(network().state_dict()), train, lambda arrays: forward(arrays, 0)[1].item()


@pytest.fixture(scope="module")
def runs():
    """Train every model in one start of each engine."""
    models = {"numpy": numpy_model()} | ({"torch": torch_model()} if find_spec("torch") else {})
    trainers = {name: train for name, (_, train, _) in models.items()}
    app = ClientApp()

    @app.train()
    def _(message, context):
        train = trainers[message.content["config"]["model"]]
        arrays = train(message.content["arrays"], context.node_config["partition-id"] + 1)
        content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 60})})
        return Message(content, reply_to=message)

    def train_one(grid, nodes, name):
        initial, _, loss = models[name]
        options = {"num_rounds": 3, "train_config": ConfigRecord({"model": name})}
        plain = FedAvg(fraction_evaluate=0).start(grid, initial, **options)
        strategy = Valued(
            FedAvg(fraction_evaluate=0), lambda _, arrays: MetricRecord({"loss": loss(arrays)})
        )
        result = strategy.start(grid, initial, **options)
        valuation = strategy.value()
        gains = [loss(initial) - loss(each.arrays) for each in (plain, result)]
        return *gains, [valuation[node] for node in nodes]

    def main(grid, nodes):
        return {name: train_one(grid, nodes, name) for name in models}

    return {engine: run_app(main, app, 3, engine) for engine in ("local", "ray")}


@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_fedavg_on_ray(runs, name):
    pytest.importorskip(name)
    plain_gain, gain, values = runs["ray"][name]
    assert gain == pytest.approx(plain_gain, rel=1e-4)
    assert sum(values) == pytest.approx(gain, abs=1e-4)
    assert values == pytest.approx(runs["local"][name][-1], abs=1e-4)
    assert values[2] < 0 < min(values[:2])
