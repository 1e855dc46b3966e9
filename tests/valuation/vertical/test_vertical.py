import numpy as np
import pytest
from flwr.app import Array
from scipy.special import expit

from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.experiment.engines import run_app
from flwr_fsm.valuation import FedBCD, owner_app, shapley_values

RNG = np.random.default_rng(0)
STRONG, WEAK, NOISE = RNG.normal(size=(3, 3000, 3))
LABELS = (RNG.random(3000) < expit(STRONG.sum(axis=1) + WEAK[:, 0] - 1)).astype(int)
OWNED = [STRONG, STRONG, WEAK, NOISE]


def train(rounds=30, labels=LABELS, owned=OWNED, mod=None, **options):
    """Return the strategy, its result, and each owner's weights in each round."""
    weights = [[] for _ in owned]
    app = owner_app(
        lambda context: owned[context.node_config["partition-id"]],
        lambda context, current: weights[context.node_config["partition-id"]].append(current),
    )
    strategy = FedBCD(labels, len(owned), **{"batch_size": 600, "learning_rate": 0.3} | options)
    served = (lambda message, context: mod(message, context, app)) if mod else app
    result = run_app(lambda grid, _: strategy.start(grid, num_rounds=rounds), served, len(owned))
    return strategy, result, weights


def by_definition(strategy, weights):
    embeddings = np.array(
        [[x @ w[:, 0] for w in own] for x, own in zip(OWNED, weights, strict=True)]
    )
    total = np.zeros(len(OWNED))
    for time in range(1, embeddings.shape[1]):

        def utility(members, time=time):
            moved = (embeddings[m, time - (m not in members)] for m in range(len(OWNED)))
            logits = strategy.history.intercept + sum(moved)
            return -np.mean(np.logaddexp(0, logits) - LABELS * logits)

        total += shapley_values(utility, len(OWNED)).values
    return total


def test_full_batches_are_gradient_descent_on_the_joined_table():
    strategy, _, weights = train(rounds=6, batch_size=3000)
    joined, expected = np.hstack(OWNED), np.zeros(12)
    for _ in range(5):
        errors = expit(joined @ expected + strategy.history.intercept) - LABELS
        expected -= 0.3 * joined.T @ errors / 3000
    assert np.concatenate([own[-1][:, 0] for own in weights]) == pytest.approx(expected, abs=1e-6)
    assert strategy.value("last").values == pytest.approx(
        by_definition(strategy, weights), abs=1e-6
    )
    assert strategy.value("last").stderr.tolist() == [0] * 4


@pytest.mark.parametrize(("completion", "tolerance"), [("low-rank", 0.02), ("last", 0.05)])
def test_completed_values_are_near_the_true_ones(completion, tolerance):
    strategy, _, weights = train()
    truth, found = by_definition(strategy, weights), strategy.value(completion)
    assert np.linalg.norm(found.values - truth) < tolerance * np.linalg.norm(truth)
    assert found.values[0] == pytest.approx(found.values[1], rel=1e-4)
    assert abs(found.values[3]) < 0.01 * found.total
    assert found.shares()[0]["stderr"] is found.shares()[0]["low"] is None


def test_many_classes():
    strategy, result, _ = train(labels=STRONG.argmax(axis=1), owned=[STRONG, NOISE])
    assert result.train_metrics_clientapp[30]["accuracy"] > 0.8
    assert strategy.value().values[0] > 0.98 * strategy.value().total


def test_only_embeddings_leave_an_owner():
    sent = set()

    def watch(message, context, app):
        reply = app(message, context)
        for name, record in reply.content.items():
            sent.update((name, key, array.shape) for key, array in record.items())
        return reply

    train(rounds=3, mod=watch)
    assert sent == {("arrays", "embeddings", (600, 1))}


@pytest.mark.parametrize("junk", [np.full((600, 1), np.nan), np.full((600, 1), 1e300), np.ones(5)])
def test_junk_embeddings_leave_the_others_alone(junk):
    def spoil(message, context, app):
        reply = app(message, context)
        if context.node_config["partition-id"] == 3:
            reply.content["arrays"]["embeddings"] = Array(junk)
        return reply

    found = train(rounds=10, mod=spoil)[0].value()
    assert found.unvalued == [1003]
    assert found.values[:3] == pytest.approx(train(rounds=10, owned=OWNED[:3])[0].value().values)


def test_an_owner_may_miss_rounds():
    def flaky(message, context, app):
        if context.node_id == 1002 and message.content["config"]["server-round"] % 7 == 0:
            raise ConnectionError
        return app(message, context)

    found = train(mod=flaky)[0].value()
    assert found.failures.tolist() == [0, 0, 4, 0]
    assert found.values == pytest.approx(train()[0].value().values, abs=0.01)


def test_refusals():
    with pytest.raises(QuorumError, match="server has 3000 labels"):
        train(owned=[STRONG[:10]])
    with pytest.raises(InputError, match="class numbers"):
        FedBCD(["yes", "no"], 2)
    with pytest.raises(InputError, match="nothing to value"):
        FedBCD(LABELS, 2).value()
    with pytest.raises(QuorumError, match="1 of 2 owners"):
        run_app(lambda grid, _: FedBCD(LABELS, 2, connect_timeout=0).start(grid), None, 1)
