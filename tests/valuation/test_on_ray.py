"""Stock FedAvg on Flower's simulation engine, against the same run in this process."""

import numpy as np
import pytest
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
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
        return np.mean((x @ arrays.to_numpy_ndarrays()[0] - y) ** 2)

    return ArrayRecord([np.zeros(4)]), train, loss


def torch_model():
    torch = pytest.importorskip("torch")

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


@pytest.mark.parametrize("make_model", [numpy_model, torch_model])
def test_fedavg_on_ray(make_model):
    initial, train, loss = make_model()
    app = ClientApp()

    @app.train()
    def _(message, context):
        arrays = train(message.content["arrays"], context.node_config["partition-id"] + 1)
        content = RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 60})})
        return Message(content, reply_to=message)

    def evaluate(server_round, arrays):
        return MetricRecord({"loss": float(loss(arrays))})

    def valued(grid, nodes):
        strategy = Valued(FedAvg(fraction_evaluate=0), evaluate)
        result = strategy.start(grid, initial, num_rounds=3)
        valuation = strategy.value()
        return loss(result.arrays), [valuation[node] for node in nodes]

    def plain(grid, nodes):
        return loss(FedAvg(fraction_evaluate=0).start(grid, initial, num_rounds=3).arrays)

    final, values = run_app(valued, app, 3, "ray")
    assert final == pytest.approx(run_app(plain, app, 3), rel=1e-4)
    assert values == pytest.approx(run_app(valued, app, 3)[1], abs=1e-4)
    assert sum(values) == pytest.approx(loss(initial) - final, abs=1e-4)
    assert values[2] < 0 < min(values[:2])
