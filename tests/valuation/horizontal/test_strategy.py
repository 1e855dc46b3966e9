import random

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.exception import InconsistentMessageReplies
from flwr.serverapp.strategy import (
    DifferentialPrivacyServerSideFixedClipping,
    FedAdam,
    FedAvg,
    FedMedian,
)

from flwr_fsm import ProportionalGreedy
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.engines import run_app
from flwr_fsm.valuation import Valued

TARGETS = np.array([[1.0, 0.0], [1.0, 0.0], [0.0, 2.0], [-1.0, -1.0], [0.5, 0.5]])
GOAL = np.array([1.0, 1.0])


def start_arrays():
    return ArrayRecord({"w": Array(np.zeros(2)), "steps": Array(np.array([0]))})


def evaluate(server_round, arrays):
    loss = float(np.sum((arrays["w"].numpy() - GOAL) ** 2))
    return MetricRecord({"loss": loss, "score": -loss})


def make_app(last_client=None):
    """Each client moves a tenth of the way to its target. `last_client` edits client 4's reply."""

    def app(message, context):
        client, w = context.node_config["partition-id"], message.content["arrays"]["w"].numpy()
        arrays = {"w": Array(w + 0.1 * (TARGETS[client] - w)), "steps": Array(np.array([1]))}
        content = RecordDict({"metrics": MetricRecord({"num-examples": 1})})
        if message.metadata.message_type == "train":
            content["arrays"] = ArrayRecord(arrays)
            if client == 4 and last_client:
                last_client(content, w)
        return Message(content, reply_to=message)

    return app


def run(strategy, app=None, nodes=5, rounds=4):
    random.seed(0)
    return run_app(
        lambda grid, _: strategy.start(grid, start_arrays(), rounds, evaluate_fn=evaluate),
        app or make_app(),
        nodes,
    )


@pytest.mark.parametrize("kind", [FedAvg, FedMedian, FedAdam])
def test_the_result_is_unchanged(kind):
    alone = run(kind(fraction_train=0.6))
    inner = kind(fraction_train=0.6)
    wrapped = run(strategy := Valued(inner, evaluate))
    assert wrapped.arrays["w"].data == alone.arrays["w"].data
    assert wrapped.evaluate_metrics_serverapp == alone.evaluate_metrics_serverapp
    assert [len(round_.clients) for round_ in strategy.history.rounds] == [5, 5, 3, 5]
    assert "configure_train" not in vars(inner)


def test_one_round_has_the_closed_form_of_a_quadratic():
    run(strategy := Valued(FedAvg(), evaluate), rounds=1)
    moves = 0.1 * TARGETS / 5
    assert strategy.value().values == pytest.approx(moves @ (2 * GOAL - moves.sum(axis=0)))


def test_values_share_out_the_gain_and_either_sign_of_metric_works():
    result = run(strategy := Valued(FedAvg(), evaluate, maximize="score"))
    losses = [metrics["loss"] for metrics in result.evaluate_metrics_serverapp.values()]
    found = strategy.value()
    assert found.total == pytest.approx(losses[0] - losses[-1])
    assert found[1000] == pytest.approx(found[1001])
    assert found.rows()[-1]["client"] == 1003


def test_evaluate_fn_gets_arrays_that_it_may_decode_or_change():
    def by_hand(server_round, arrays):
        arrays["w"].numpy()[:] = 9
        assert (arrays["w"].dtype, arrays["w"].shape) == ("float64", (2,))
        return evaluate(server_round, ArrayRecord(dict(arrays)))

    run(plain := Valued(FedAvg(), evaluate))
    run(strategy := Valued(FedAvg(), by_hand))
    assert strategy.value().values == pytest.approx(plain.value().values)


def sizes(strategy):
    return [len(round_.clients) for round_ in strategy.history.rounds]


def test_surveys_leave_nobody_unvalued_and_cost_less_than_training():
    run(strategy := Valued(FedAvg(fraction_train=0.4), evaluate), rounds=9)
    assert sizes(strategy) == [5, 5, 2, 5, 2, 2, 2, 5, 2]
    assert not strategy.value().unvalued and not strategy.value("comfedsv").unvalued
    run(strategy := Valued(FedAvg(0.1), evaluate), lambda m, c: make_app()(m, first(c)), 14, 8)
    assert sizes(strategy) == [14, 2, 2, 2, 2, 2, 2, 14]


def first(context):
    context.node_config["partition-id"] = 0
    return context


def test_fedsv_counts_only_those_whom_the_strategy_asked():
    run(surveyed := Valued(FedAvg(fraction_train=0.4), evaluate), rounds=1)
    run(plain := Valued(FedAvg(fraction_train=0.4), evaluate, survey=False), rounds=1)
    assert len(plain.value().unvalued) == 3
    np.testing.assert_array_equal(surveyed.value("fedsv").values, plain.value().values)


def test_a_full_first_round():
    run(strategy := Valued(FedAvg(0.4), evaluate, survey=False, full_first_round=True), rounds=3)
    assert sizes(strategy) == [5, 2, 2]


def test_a_task_made_for_one_node_goes_to_no_other():
    class Personal(FedAvg):
        def configure_train(self, *args):
            messages = super().configure_train(*args)
            for message in messages:
                own = MetricRecord({"node": message.metadata.dst_node_id})
                message.content = RecordDict({**message.content, "own": own})
            return messages

    run(strategy := Valued(Personal(fraction_train=0.4), evaluate), rounds=2)
    assert sizes(strategy) == [2, 2]


MASK = np.array([0, -np.inf])
UNUSUAL = {
    "frozen": lambda w, client: {"w": w},
    "mask": lambda w, client: {"w": w, "other": MASK},
    "one more": lambda w, client: {"w": w, "other": MASK, "state": np.full(3, client)},
}


@pytest.mark.parametrize("kind", UNUSUAL)
def test_what_the_strategy_accepts_trains_as_before(kind):
    def app(message, context):
        client, w = context.node_config["partition-id"], message.content["arrays"]["w"].numpy()
        arrays = UNUSUAL[kind](w + 0.1 * (TARGETS[client] - w), client)
        record = ArrayRecord({key: Array(array) for key, array in arrays.items()})
        content = RecordDict({"arrays": record, "metrics": MetricRecord({"num-examples": 1})})
        return Message(content, reply_to=message)

    def loss(server_round, arrays):
        assert np.array_equal(arrays["other"].numpy(), MASK)
        return evaluate(server_round, arrays)

    def train(strategy):
        random.seed(0)
        arrays = ArrayRecord({"w": Array(np.zeros(2)), "other": Array(MASK)})
        return run_app(lambda grid, _: strategy.start(grid, arrays, 4), app, 5).arrays

    alone, wrapped = train(FedAvg()), train(strategy := Valued(FedAvg(), loss))
    assert {key: a.data for key, a in wrapped.items()} == {key: a.data for key, a in alone.items()}
    assert strategy.value().total == pytest.approx(2 - evaluate(0, alone)["loss"])


def private(fraction=1.0):
    return DifferentialPrivacyServerSideFixedClipping(FedAvg(fraction), 0.1, 0.05, 5)


def run_private(strategy, app):
    """Flower's wrapper cannot clip an array of integers, so the model has none."""

    def without_steps(message, context):
        reply = app(message, context)
        reply.content.get("arrays", {}).pop("steps", None)
        return reply

    arrays = ArrayRecord({"w": Array(np.zeros(2))})
    return run_app(lambda grid, _: strategy.start(grid, arrays, 4), without_steps, 5)


def test_differential_privacy_is_not_undone_unasked():
    with pytest.raises(InputError, match="waive_privacy"):
        Valued(private(), evaluate)
    run_private(strategy := Valued(private(0.4), evaluate, waive_privacy=True), make_app())
    assert sizes(strategy) == [2, 2, 2, 2]
    lengths = np.linalg.norm(np.vstack([r.updates for r in strategy.history.rounds]), axis=1)
    assert lengths.max() == pytest.approx(0.05)


def test_differential_privacy_is_noticed_from_inside_its_wrapper():
    def run_inside(strategy):
        run_private(DifferentialPrivacyServerSideFixedClipping(strategy, 0.1, 0.05, 5), make_app())

    with pytest.raises(InputError, match="waive_privacy"):
        run_inside(strategy := Valued(FedAvg(), evaluate))
    assert strategy.history is None
    run_inside(strategy := Valued(FedAvg(), evaluate, waive_privacy=True))
    lengths = np.linalg.norm(np.vstack([r.updates for r in strategy.history.rounds]), axis=1)
    assert lengths.max() == pytest.approx(0.05)


def test_the_weight_is_checked_inside_a_wrapper():
    strategy = Valued(private(), evaluate, waive_privacy=True)
    result = run_private(strategy, make_app(MALFORMED["nan count"]))
    assert np.isfinite(result.arrays["w"].numpy()).all()
    assert strategy.value().unvalued == [1004]


def test_a_free_rider_is_worth_zero():
    def echo(content, w):
        content["arrays"]["w"] = Array(w)

    strategy = Valued(FedAvg(fraction_train=0.6), evaluate, full_first_round=True)
    run(strategy, make_app(echo))
    assert strategy.value()[1004] == 0


def crash(content, w):
    raise RuntimeError("out of memory")


def put(array):
    return lambda content, w: content["arrays"].update({"w": array})


MALFORMED = {
    "nan": put(Array(np.full(2, np.nan))),
    "shape": put(Array(np.zeros(3))),
    "text": put(Array(np.array(["a", "b"]))),
    "bytes": put(Array("float64", (2,), "numpy.ndarray", b"")),
    "missing key": lambda content, w: content["arrays"].pop("w"),
    "no arrays": lambda content, w: content.pop("arrays"),
    "nan count": lambda content, w: content["metrics"].update({"num-examples": np.nan}),
    "no count": lambda content, w: content["metrics"].pop("num-examples"),
    "one more metric": lambda content, w: content["metrics"].update({"mine": 1}),
    "crash": crash,
}


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_update_cannot_spoil_the_others(fault):
    run(clean := Valued(FedAvg(), evaluate), nodes=4)
    run(strategy := Valued(FedAvg(fraction_evaluate=0), evaluate), make_app(MALFORMED[fault]))
    found = strategy.value()
    assert found.values[:4] == pytest.approx(clean.value().values)
    assert found.unvalued == [1004]
    assert found.failures.tolist() == [0, 0, 0, 0, 4]


def without_counts(message, context):
    reply = make_app()(message, context)
    del reply.content["metrics"]["num-examples"]
    return reply


def test_a_strategy_that_needs_no_counts_trains_without_them():
    class Unweighted(FedAvg):
        def aggregate_train(self, server_round, replies):
            models = [reply.content["arrays"]["w"].numpy() for reply in replies]
            return ArrayRecord({"w": Array(np.mean(models, axis=0))}), None

    alone = run(Unweighted(fraction_evaluate=0), without_counts)
    wrapped = run(strategy := Valued(Unweighted(fraction_evaluate=0), evaluate), without_counts)
    assert wrapped.arrays["w"].data == alone.arrays["w"].data
    assert strategy.value().total == pytest.approx(2 - evaluate(0, alone.arrays)["loss"])


def test_a_fault_of_every_client_stops_the_run_as_it_would_unwrapped():
    with pytest.raises(InconsistentMessageReplies, match="num-examples"):
        run(Valued(FedAvg(fraction_evaluate=0), evaluate), without_counts)


def test_malformed_replies_can_be_left_to_the_strategy():
    strategy = Valued(FedAvg(), evaluate, drop_malformed=False)
    result = run(strategy, make_app(MALFORMED["nan"]), rounds=1)
    assert np.isnan(result.arrays["w"].numpy()).all()
    assert np.isfinite(strategy.value().values[:4]).all()


def test_a_strategy_keeps_its_own_loop():
    class Twice(FedAvg):
        def start(self, grid, arrays, num_rounds, **options):
            return super().start(grid, arrays, 2 * num_rounds, **options)

    run(strategy := Valued(Twice(), evaluate), rounds=2)
    run(strategy, rounds=3)
    assert len(strategy.history.rounds) == 6


def test_refusals():
    with pytest.raises(InputError, match="call start"):
        Valued(FedAvg(), evaluate).value()
    with pytest.raises(InputError, match="BallotRecorder"):
        Valued(ProportionalGreedy(10, 2), evaluate)
    with pytest.raises(InputError, match=r"flwr\.serverapp\.strategy"):
        Valued(object(), evaluate)
    run(strategy := Valued(FedAvg(), evaluate, maximize="accuracy"))
    with pytest.raises(InputError, match=r"under 'accuracy'.*score"):
        strategy.value()
    for name, wrong in {"roster": "roster.toml", "estimator": FedAvg, "seed": -1}.items():
        with pytest.raises(InputError, match=name):
            strategy.value(**{name: wrong})
