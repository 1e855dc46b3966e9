import numpy as np
import pytest

from flwr_fsm.experiment.valuation.learners import Network
from flwr_fsm.valuation import History
from flwr_fsm.valuation.mixes import Mixes


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_the_network_trains_and_scores_as_in_torch(optimizer):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    features, labels = rng.random((4, 16, 6), np.float32), rng.integers(3, size=(4, 16))
    start = Network().initial(6, 3, rng)
    trained = Network().train(start, zip(features, labels, strict=True), optimizer, 0.01)

    hidden, norm = torch.nn.Linear(6, 32, bias=False), torch.nn.BatchNorm1d(32)
    net = torch.nn.Sequential(hidden, norm, torch.nn.ReLU(), last := torch.nn.Linear(32, 3))
    hidden.weight.data, last.weight.data, last.bias.data = (
        torch.tensor(start[key]) for key in ("hidden", "weight", "bias")
    )
    steps = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[optimizer](net.parameters(), 0.01)

    def loss(batch):
        logits = net(torch.tensor(features[batch]))
        return torch.nn.functional.cross_entropy(logits, torch.tensor(labels[batch]))

    for batch in range(4):
        steps.zero_grad()
        loss(batch).backward()
        steps.step()
    net.eval()
    layout = History(start).layout
    before, after = layout.flatten(start), layout.flatten(trained)
    losses = Network.loss(features[0], labels[0]).around(layout, before, (after - before)[None])
    whole = Mixes(np.ones((1, 1), bool), np.ones(1), np.ones(1))
    assert losses(whole)[0] == pytest.approx(loss(0).item(), rel=1e-5)
    assert trained["hidden"] == pytest.approx(hidden.weight.detach().numpy(), abs=1e-5)
