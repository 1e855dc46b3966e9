import numpy as np
import pytest
from scipy.special import log_softmax

from flwr_fsm.errors import InputError
from flwr_fsm.valuation import (
    BatchLoss,
    ComFedSV,
    History,
    Loss,
    SoftmaxLoss,
    shapley_values,
    value_history,
)
from flwr_fsm.valuation.completion import complete
from flwr_fsm.valuation.evaluators import Mixes

RNG = np.random.default_rng(0)
LABELS = np.arange(400) % 4
FEATURES = RNG.normal(size=(4, 12))[LABELS] * 0.6 + RNG.normal(size=(400, 12))
LOSS = SoftmaxLoss(FEATURES[:100], LABELS[:100])


def cross_entropy(model):
    logs = log_softmax(FEATURES[:100] @ model["weight"].T + model["bias"], axis=1)
    return -logs[np.arange(100), LABELS[:100]].mean()


def step(model, client):
    """One gradient step on a client's records, which are of one class."""
    rows = np.arange(100 + client % 4, 400, 4)[client // 4 % 3 :: 3]
    errors = np.exp(log_softmax(FEATURES[rows] @ model["weight"].T + model["bias"], axis=1))
    errors = (errors - np.eye(4)[LABELS[rows]]) * 0.2 / len(rows)
    return {
        "weight": model["weight"] - errors.T @ FEATURES[rows],
        "bias": model["bias"] - errors.sum(0),
    }


def train(n=6, per_round=2, rounds=8, local=step, full_first=True, seed=0, **storage):
    """Return what the server saw, and every client's update in every round."""
    rng, model = np.random.default_rng(seed), {"weight": np.zeros((4, 12)), "bias": np.zeros(4)}
    seen, full = History(model, **storage), History(model)
    for time in range(rounds):
        trained = {client: local(model, client) for client in range(n)}
        asked = rng.permutation(n)[: n if full_first and not time else per_round].tolist()
        full.add(model, trained)
        seen.add(model, {c: trained[c] for c in asked}, absent=set(range(n)) - set(asked))
        model = {key: np.mean([trained[c][key] for c in asked], axis=0) for key in model}
    return seen, full


def error(found, truth):
    return np.linalg.norm(found.values - truth.values) / np.linalg.norm(truth.values)


@pytest.mark.parametrize("game", ["additive", "average"])
def test_fedsv_follows_the_definition(game):
    history, _ = train(rounds=3, per_round=3)
    weights, expected = {0: 3.0, 2: 0.5}, np.zeros(6)
    for round_ in history.rounds:
        own = np.array([weights.get(client, 1) for client in round_.clients])

        def utility(members, round_=round_, own=own):
            rows = sorted(members)
            divisor = own.sum() if game == "additive" else own[rows].sum() or 1
            moved = round_.model + own[rows] @ round_.updates[rows] / divisor
            return -cross_entropy(history.layout.unflatten(moved))

        expected[list(round_.clients)] += shapley_values(utility, len(own)).values
    found = value_history(history, LOSS, "fedsv", game=game, weights=weights)
    assert found.values == pytest.approx(expected, abs=1e-5)


def test_fedsv_shares_out_the_fall_in_loss():
    history, _ = train(rounds=6)
    first, last = (history.layout.unflatten(history.rounds[i].model) for i in (0, -1))
    del history.rounds[-1]
    total = value_history(history, LOSS, "fedsv").total
    assert total == pytest.approx(cross_entropy(first) - cross_entropy(last), abs=1e-5)


def test_the_three_kinds_of_loss_agree():
    history, _ = train(rounds=2)

    def many(models):
        return [
            cross_entropy({"weight": w, "bias": b}) for w, b in zip(*models.values(), strict=True)
        ]

    expected = value_history(history, LOSS, "fedsv").values
    for loss in (Loss(cross_entropy), BatchLoss(many, batch_size=7)):
        assert value_history(history, loss, "fedsv").values == pytest.approx(expected, abs=1e-5)


def test_softmax_loss_survives_steep_logits():
    model = {"weight": RNG.normal(size=(4, 12)) * 100, "bias": np.zeros(4)}
    layout = History(model).layout
    losses = LOSS.around(layout, layout.flatten(model), np.zeros((1, layout.size)))
    mixes = Mixes(np.ones((1, 1), bool), np.ones(1), np.ones(1))
    assert losses(mixes)[0] == pytest.approx(cross_entropy(model), rel=1e-4)


@pytest.mark.parametrize("game", ["additive", "average"])
def test_prediction_is_near_the_truth(game):
    seen, full = train(rounds=10)
    truth = value_history(full, LOSS, game=game)
    found = value_history(seen, LOSS, game=game)
    assert error(found, truth) < 0.1
    assert error(found, truth) < error(value_history(seen, LOSS, "comfedsv", game=game), truth) / 2
    assert not truth.stderr.any()


def test_the_standard_error_has_the_size_of_the_real_one():
    real, stated = [], []
    for seed in range(10):
        seen, full = train(seed=seed)
        found = value_history(seen, LOSS)
        real.append(found.values - value_history(full, LOSS).values)
        stated.append(found.stderr)
    assert 1 / 3 < np.linalg.norm(real) / np.linalg.norm(stated) < 3


@pytest.mark.parametrize("estimator", ["fedsv", "comfedsv"])
def test_an_error_that_is_unknown_is_not_reported_as_zero(estimator):
    seen, full = train(rounds=3)
    found = value_history(seen, LOSS, estimator)
    assert all(row["stderr"] is row["low"] is None for row in found.shares())
    assert not value_history(full, LOSS, "fedsv").stderr.any()


@pytest.mark.parametrize("game", ["additive", "average"])
def test_sampling_stops_once_it_is_small_beside_the_error_of_prediction(game):
    seen, _ = train(n=10, per_round=3)
    quick, exact = (value_history(seen, LOSS, game=game, budget=most) for most in (None, 1024))
    assert np.linalg.norm(quick.values - exact.values) < np.linalg.norm(exact.stderr) / 2
    assert game == "average" or 5 * quick.evaluations < exact.evaluations


def test_a_prediction_outside_the_models_range_costs_no_round():
    seen, _ = train(rounds=6)
    real = np.vstack([r.model + r.updates for r in seen.rounds] + [seen.rounds[0].model])
    low, high, refused = real.min(axis=0) - 1e-9, real.max(axis=0) + 1e-9, []

    def loss(model):
        flat = seen.layout.flatten(model)
        refused.append(not np.all((low <= flat) & (flat <= high)))
        return np.nan if refused[-1] else cross_entropy(model)

    found = value_history(seen, Loss(loss))
    assert any(refused) and not found.skipped_rounds
    assert error(found, value_history(seen, Loss(cross_entropy))) < 0.2


def test_a_users_gradients_improve_the_prediction():
    seen, full = train(n=4, rounds=8)
    truth = value_history(full, LOSS)

    def gradients(model):
        rows = LOSS.directions(seen.layout, seen.layout.flatten(model))
        return [seen.layout.unflatten(row) for row in rows]

    helped = value_history(seen, Loss(cross_entropy, gradients_fn=gradients))
    assert error(helped, truth) < error(value_history(seen, Loss(cross_entropy)), truth) < 0.2


def test_gradients_that_explain_little_are_ignored():
    seen, _ = train(n=4)
    junk = [seen.layout.unflatten(row) for row in np.eye(seen.layout.size)[:2]]
    misled = value_history(seen, Loss(cross_entropy, gradients_fn=lambda model: junk))
    assert error(misled, value_history(seen, Loss(cross_entropy))) == 0


def test_long_runs_are_predicted_in_windows(monkeypatch):
    seen, _ = train(rounds=20)
    whole = value_history(seen, LOSS)
    monkeypatch.setattr("flwr_fsm.valuation.horizontal.update_regression._UPDATES_PER_WINDOW", 12)
    monkeypatch.setattr("flwr_fsm.valuation.horizontal.update_regression._CELLS_PER_BLOCK", 200)
    assert 0 < error(value_history(seen, LOSS), whole) < 0.05


@pytest.mark.parametrize(("n", "full_first"), [(6, True), (6, False), (30, True)])
def test_a_free_rider_is_worth_exactly_zero_by_default(n, full_first):
    def local(model, client):
        return model if client == 1 else step(model, client)

    seen, _ = train(n, n // 2, local=local, full_first=full_first)
    assert value_history(seen, LOSS)[1] == 0
    assert abs(value_history(seen, LOSS, game="average")[1]) > 1e-3


def test_a_run_in_which_nobody_moves_is_worth_nothing():
    seen, _ = train(local=lambda model, client: model)
    assert not value_history(seen, LOSS).values.any()


def test_a_client_never_heard_from_is_unvalued():
    seen, _ = train(n=8, per_round=1, rounds=3, full_first=False)
    found = value_history(seen, LOSS)
    heard = {client for round_ in seen.rounds for client in round_.clients}
    assert set(found.unvalued) == set(range(8)) - heard
    assert found[found.unvalued[0]] is None
    assert "unvalued" in str(found).splitlines()[-1]
    with pytest.raises(InputError, match="full_first_round"):
        value_history(seen, LOSS, "comfedsv")


def test_a_client_that_stops_answering_stops_earning():
    model = {"weight": np.zeros((4, 12)), "bias": np.zeros(4)}
    history = History(model)
    history.add(model, {0: step(model, 0), 1: step(model, 1)})
    earned = value_history(history, LOSS)[1]
    history.add(model, {0: step(model, 0)}, failed=[1])
    history.add(model, {0: step(model, 0)}, absent=[1])
    found = value_history(history, LOSS)
    assert found[1] == pytest.approx(earned)
    assert found.failures.tolist() == [0, 1]


@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e6, 1e300])
def test_junk_updates_leave_the_others_values_alone(junk):
    _, clean = train(n=4, rounds=3)
    spoiled = History(clean.layout.unflatten(clean.rounds[0].model))
    for round_ in clean.rounds:
        rows = np.vstack([round_.model + round_.updates, np.full(clean.layout.size, junk)])
        trained = {client: clean.layout.unflatten(row) for client, row in enumerate(rows)}
        spoiled.add(clean.layout.unflatten(round_.model), trained)
    found = value_history(spoiled, LOSS)
    assert found.values[:4] == pytest.approx(value_history(clean, LOSS).values, abs=1e-6)
    assert found.unvalued == [4]


def test_a_round_with_no_finite_loss_is_left_out_and_named():
    seen, _ = train(n=3, per_round=3, rounds=3)
    broken = seen.layout.unflatten(seen.rounds[2].model + seen.rounds[2].updates[0] / 3)["bias"]

    def loss(model):
        return np.nan if np.allclose(model["bias"], broken) else cross_entropy(model)

    assert value_history(seen, Loss(loss)).skipped_rounds == (3,)
    with pytest.raises(InputError, match="every round"):
        value_history(seen, Loss(lambda model: np.nan))


def test_comfedsv_equals_completing_the_whole_matrix():
    seen, full = train(n=5, rounds=6)
    coalitions = [[i for i in range(5) if k >> i & 1] for k in range(32)]
    matrix = np.full((6, 32), np.nan)
    for time, (round_, whole) in enumerate(zip(seen.rounds, full.rounds, strict=True)):
        for k, members in enumerate(coalitions):
            if set(members) <= set(round_.clients):
                moved = whole.model + whole.updates[members].sum(axis=0) / max(len(members), 1)
                before, after = (
                    cross_entropy(seen.layout.unflatten(m)) for m in (whole.model, moved)
                )
                matrix[time, k] = before - after
    known = np.nonzero(~np.isnan(matrix))
    left, right = complete(*known, matrix[known], matrix.shape, rank=1, penalty=0.01)
    total = right @ left.sum(axis=0)
    expected = shapley_values(lambda members: total[sum(2**i for i in members)], 5).values
    assert value_history(seen, LOSS, "comfedsv", game="average").values == pytest.approx(
        expected, abs=1e-3
    )
    sampled = value_history(seen, LOSS, ComFedSV(permutations=3000), game="average")
    assert sampled.values == pytest.approx(expected, abs=0.01)


def test_a_large_model_goes_to_disk_and_leaves_no_file(tmp_path):
    in_memory, _ = train()
    on_disk, _ = train(max_memory=4000, directory=tmp_path)
    assert not isinstance(on_disk.rounds[0].updates, np.memmap)
    assert isinstance(on_disk.rounds[-1].updates, np.memmap)
    assert error(value_history(on_disk, LOSS), value_history(in_memory, LOSS)) < 1e-6
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "best"}, "unknown estimator"),
        ({"game": "fair"}, "unknown game"),
        ({"weights": {0: -1}}, "positive"),
        ({"weights": {99: 1}}, r"\[99\]"),
        ({"budget": 3}, "budget must be"),
        ({"evaluator": SoftmaxLoss(FEATURES[:, :5], LABELS)}, "4 classes × 5 features"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        value_history(train(rounds=2)[0], **{"evaluator": LOSS} | options)


def test_a_run_that_diverges_keeps_its_earlier_rounds():
    seen, _ = train(rounds=4)
    before = value_history(seen, LOSS)
    broken = {"weight": np.full((4, 12), np.nan), "bias": np.zeros(4)}
    seen.add(broken, {0: broken}, absent=range(1, 6))
    found = value_history(seen, LOSS)
    assert found.skipped_rounds == (5,)
    assert error(found, before) < 1e-3
