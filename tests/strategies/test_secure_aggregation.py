import numpy as np
import pytest
from flwr.app import ArrayRecord
from flwr.common import bytes_to_ndarray
from flwr.serverapp.strategy import Strategy

from flwr_fsm import HonestClient, simulate
from flwr_fsm.clients import answer
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.experiment.engines import LocalGrid
from flwr_fsm.strategies import STRATEGIES
from tests.federation import make_clients, make_objectives, make_strategy


def secure(**options):
    return make_strategy("fedcg", rounds=2, secure_aggregation=True, **options)


def tracks(strategy):
    return strategy.run.protocol.state["tracks"]


def grid_of(clients, fails=lambda site, stage: False, replies=None):
    def app(message, context):
        site = context.node_config["partition-id"]
        if fails(site, message.content.get("secaggplus_configs", {}).get("stage")):
            raise ConnectionError("gone")
        reply = answer(message, context, lambda _: clients[site])
        if replies is not None and message.metadata.group_id != "0":
            replies.append(reply.content)
        return reply

    return LocalGrid(app, len(clients))


@pytest.mark.parametrize("count", [3, 4, 12])
def test_gives_the_plain_mean(count):
    plain, masked = make_strategy("fedcg", rounds=2), secure()
    simulate(plain, make_clients(count))
    result = simulate(masked, make_clients(count))
    np.testing.assert_allclose(tracks(masked), tracks(plain), atol=1e-12)
    assert [entry.valid for entry in result.history] == [count, count]


def test_no_reply_shows_a_ballot():
    replies = []
    secure().start(grid_of(make_clients(3), replies=replies))
    assert not any(record for reply in replies for record in reply.array_records.values())
    vectors = [r["secaggplus_configs"].get("masked_params") for r in replies]
    masked = [bytes_to_ndarray(vector[1]) for vector in vectors if vector]
    assert len(masked) == 6
    assert all(len(np.unique(vector)) == len(vector) for vector in masked)


@pytest.mark.parametrize("stage", ["setup", "share_keys", "collect_masked_vectors", "unmask"])
def test_a_site_may_drop_out_at_any_stage(stage):
    clients, plain, masked = make_clients(), make_strategy("fedcg", rounds=2), secure()
    result = masked.start(grid_of(clients, lambda site, now: site == 4 and now == stage))
    counted = 5 if stage == "unmask" else 4
    simulate(plain, clients[:counted])
    np.testing.assert_allclose(tracks(masked), tracks(plain), atol=1e-12)
    assert [entry.valid for entry in result.history] == [counted, counted]


def test_a_third_of_thirty_sites_may_crash_at_the_ballot(monkeypatch):
    monkeypatch.setattr("random.shuffle", list.sort)  # The ten are neighbours in Flower's ring.
    monkeypatch.setattr("flwr_fsm.strategies.secure._SHARES", 5)  # Sharing keys is slow.
    clients = make_clients(30)
    plain, masked = (make_strategy("fedcg", rounds=1, secure_aggregation=s) for s in (False, True))
    grid = grid_of(clients, lambda site, now: site >= 20 and now == "collect_masked_vectors")
    result = masked.start(grid)
    simulate(plain, clients[:20])
    np.testing.assert_allclose(tracks(masked), tracks(plain), atol=1e-12)
    assert (result.rounds, len(result.missing)) == (1, 10)


def test_a_sum_that_would_not_count_is_never_unmasked():
    stages = set()

    def fails(site, stage):
        stages.add(stage)
        return site == 0 and stage == "collect_masked_vectors"

    with pytest.raises(QuorumError, match="gone"):
        secure(quorum=1, max_retries=0).start(grid_of(make_clients(), fails))
    assert "collect_masked_vectors" in stages and "unmask" not in stages


def test_too_few_sites_end_in_an_error():
    grid = grid_of(make_clients(), lambda site, stage: site > 1 and stage == "share_keys")
    with pytest.raises(QuorumError, match=r"no quorum after 2 attempts(?s:.*)gone"):
        secure(max_retries=1).start(grid)
    with pytest.raises(QuorumError, match="needs 3 sites"):
        simulate(secure(), make_clients(2))


def test_an_unnamed_site_gives_no_checksum_of_its_favourites():
    clients = [HonestClient(objective) for objective in make_objectives(3)]
    assert not any(site.name for site in simulate(make_strategy("fedcg"), clients).sites)
    assert not any(site.name for site in simulate(secure(), clients).sites)


def test_every_stage_has_a_timeout():
    grid, timeouts = grid_of(make_clients(3)), []
    send = grid.send_and_receive
    grid.send_and_receive = lambda messages, timeout: timeouts.append(timeout) or send(messages)
    secure().start(grid)
    assert timeouts == [600] * 9


@pytest.mark.parametrize("name", sorted(STRATEGIES.keys() - {"fedcg", "federated-greedy"}))
def test_a_strategy_that_needs_single_ballots_refuses(name):
    with pytest.raises(InputError, match="compares single ballots"):
        make_strategy(name, secure_aggregation=True)


def test_never_falls_back_to_plain_ballots():
    with pytest.raises(InputError, match="secure aggregation"):
        secure().to_legacy()
    replies = []
    Strategy.start(secure(), grid_of(make_clients(3), replies=replies), ArrayRecord())
    assert replies and all("secaggplus_configs" in reply for reply in replies)
    with pytest.raises(InputError, match="cannot weigh"):
        secure(weights=[1, 2, 3])
