"""Sites that crash, hang, join, leave or restart, and runs that cannot go on."""

import random
import threading
import time

import numpy as np
import pytest
from flwr.app import ArrayRecord, Error, Message, RecordDict
from flwr.server import ServerAppComponents, ServerConfig
from flwr.serverapp.strategy import Strategy

from flwr_fsm import HonestClient, simulate
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.experiment.engines import LocalGrid
from flwr_fsm.strategies import SelectionStrategy, links
from tests.federation import (
    FAMILIES,
    NUM_ITEMS,
    RANK,
    Federation,
    make_clients,
    make_objectives,
    make_strategy,
    run_legacy,
    server_round,
    trail,
)

every_family = pytest.mark.parametrize("name", FAMILIES)


def crashing(when):
    def tamper(position, request, reply):
        failed = Message(Error(2, "out of \x1b[31mdisk"), reply_to=request)
        return [failed if when(position, server_round(request)) else reply]

    return tamper


def at_round(number, action):
    return lambda current, arrays: action() and None if current == number else None


def weights_seen(strategy):
    seen = []
    strategy.listeners.append(lambda ballots, weights: seen.append((set(ballots), list(weights))))
    return seen


@every_family
def test_a_crash_is_counted_and_quoted_as_plain_text(name):
    grid = Federation(make_clients(), crashing(lambda site, now: site == 1 and now == 2))
    result = make_strategy(name).start(grid)
    assert [entry.missing for entry in result.history[:3]] == [0, 1, 0]
    assert result.sites[1].problem == "out of  [31mdisk"


@every_family
@pytest.mark.parametrize("api", ["message", "legacy"])
def test_a_round_without_quorum_is_asked_again_and_changes_nothing(name, api):
    unbroken = simulate(make_strategy(name), make_clients())
    calls = [0] * 5

    def fails_once(site, now):
        calls[site] += 1
        return site > 0 and calls[site] == 3

    strategy, grid = make_strategy(name), Federation(make_clients(), crashing(fails_once))
    if api == "legacy":
        run_legacy(strategy.to_legacy().components(), grid)
    else:
        strategy.start(grid)
    assert trail(strategy.result) == trail(unbroken)
    assert strategy.result.rounds == unbroken.rounds + 1
    assert [(e.valid, e.counted) for e in strategy.result.history[1:3]] == [(1, False), (4, True)]


@every_family
def test_a_minority_never_decides_alone(name, tmp_path):
    grid = Federation(make_clients(), crashing(lambda site, now: site > 1 and now > 1))
    strategy = make_strategy(name, max_retries=2, output=tmp_path / "result.json")
    with pytest.raises(QuorumError, match=r"3 attempts.*2 of 5 sites(?s:.*)site-2.*2 more.*disk"):
        strategy.start(grid)
    assert max(map(server_round, grid.requests)) == 4
    assert not (tmp_path / "result.json").exists()
    with pytest.raises(QuorumError, match="unfinished"):
        _ = strategy.selection


@every_family
def test_low_participation_with_half_the_sites_dead_or_dropping_out_still_finishes(name):
    chance, clients = random.Random(0), make_clients(40)
    for dead in (lambda site, now: now and site % 2, lambda site, now: chance.random() < 0.5):
        strategy = make_strategy(name, fraction_train=0.05)
        assert len(strategy.start(Federation(clients, crashing(dead))).selection) == RANK


@pytest.mark.parametrize("loop", [SelectionStrategy.start, Strategy.start])
def test_a_site_that_hangs_is_asked_ever_more_rarely_and_may_return(loop):
    def hang(position, request, reply):
        if position == 0 and 0 < server_round(request) < 10:
            time.sleep(0.02)
            return []
        return [reply]

    grid = Federation(make_clients(), hang)
    loop(strategy := make_strategy("fedcg", rounds=18), grid, ArrayRecord(), timeout=0.01)
    result = strategy.result
    asked = [server_round(r) for r in grid.requests if r.metadata.dst_node_id == grid.nodes[0]]
    assert asked == [0, 1, 2, 4, 8, 16, 17, 18]
    assert (result.sites[0].valid, result.sites[0].missing) == (3, 15)


def test_flowers_grids_are_polled_until_all_have_replied_or_the_deadline(monkeypatch):
    class Slow(LocalGrid):
        """Site 1 replies at the second look, and site 2 never."""

        def pull_messages(self, message_ids):
            looks.append(set(message_ids))
            return super().pull_messages(looks[-1] & {"0", "1"} if looks[1:] else {"0"})

    monkeypatch.setitem(links.POLL_SECONDS, "Slow", 0.001)
    looks, grid = [], Slow(lambda message, context: Message(RecordDict(), reply_to=message), 3)
    nodes = grid.get_node_ids()
    answers = links.GridLink(grid, 0.5).exchange(links.Call(1, (), {node: {} for node in nodes}))
    assert [answers[node].kind for node in nodes] == ["invalid", "invalid", "timeout"]
    assert looks[:2] == [{"0", "1", "2"}, {"1", "2"}]


class HttpGrid(LocalGrid):
    """Fetches replies as a SuperLink's grid does, while the last site's upload never ends."""

    def __init__(self, clients):
        super().__init__(Federation(clients).client_app, len(clients))
        self.over, self.gave_up = threading.Event(), False

    def pull_messages(self, message_ids):
        replies = super().pull_messages(message_ids)
        if any(r.metadata.src_node_id == max(self.contexts) and server_round(r) for r in replies):
            self.gave_up = not self.over.wait(60)
            return []
        return replies


@pytest.mark.parametrize("api", ["message", "legacy"])
def test_a_broken_upload_costs_neither_the_deadline_nor_the_other_replies(api):
    strategy, grid = make_strategy("census", timeout=2), HttpGrid(make_clients())
    if api == "legacy":
        run_legacy(strategy.to_legacy().components(), grid)
    else:
        strategy.start(grid)
    grid.over.set()
    assert not grid.gave_up
    assert [(entry.valid, entry.missing) for entry in strategy.result.history] == [(4, 1)]
    assert [site.problem for site in strategy.result.missing] == [links.SILENCE.reason]


@every_family
def test_a_late_site_takes_the_next_voter_number_and_one_that_left_weighs_nothing(name):
    *early, late = make_clients(6)
    grid, strategy = Federation(early), make_strategy(name)
    late.name = "a name that sorts first"
    seen = weights_seen(strategy)
    swap = at_round(2, lambda: (grid.connect(late), grid.disconnect(0)))
    result = strategy.start(grid, evaluate_fn=swap)
    assert seen[1] == ({0, 1, 2, 3, 4}, [1, 1, 1, 1, 1])
    assert seen[2] == ({1, 2, 3, 4, 5}, [0, 1, 1, 1, 1, 1])
    assert [site.node for site in result.sites] == grid.nodes


@every_family
def test_a_restart_under_a_new_node_id_gains_no_second_ballot(name):
    clients, strategy = make_clients(), make_strategy(name)
    grid, seen = Federation(clients), weights_seen(strategy)
    restart = at_round(2, lambda: (grid.disconnect(3), grid.connect(clients[3])))
    strategy.start(grid, evaluate_fn=restart)
    assert {(len(voters), sum(weights)) for voters, weights in seen} == {(5, 5)}
    assert seen[-1][1][3] == 0


@every_family
def test_a_node_that_reconnects_is_the_same_voter(name):
    grid, strategy = Federation(make_clients()), make_strategy(name)
    contexts = dict(grid.contexts)

    def come_and_go(now, arrays):
        grid.contexts = dict(contexts)
        if now == 1:
            grid.disconnect(3)

    result = strategy.start(grid, evaluate_fn=come_and_go)
    assert [result.rounds - site.valid for site in result.sites] == [0, 0, 0, 1, 0]


def test_a_claimed_name_takes_neither_the_weight_nor_the_place_of_its_owner():
    clients, objective = make_clients(3), make_objectives(4)[3]
    grid = Federation([*clients, HonestClient(objective, name="site-0")])
    strategy = make_strategy("fedcg", weights=dict(zip(grid.nodes, [5, 1, 1, 0.5], strict=True)))
    seen = weights_seen(strategy)
    nodes = [site.node for site in strategy.start(grid).sites]
    assert dict(zip(nodes, seen[0][1], strict=True)) == strategy.options.weights


def test_a_node_that_weights_leaves_out_is_never_sent_anything():
    grid = Federation(make_clients())
    result = make_strategy("fedcg", weights=dict.fromkeys(grid.nodes[1:], 1)).start(grid)
    assert [site.node for site in result.refused] == grid.nodes[:1]
    assert grid.nodes[0] not in {request.metadata.dst_node_id for request in grid.requests}
    with pytest.raises(InputError, match="mapping from node id"):
        make_strategy("fedcg", weights=[1] * 5).start(grid)


def test_waits_for_nodes_but_only_until_the_deadline():
    first, second = make_clients(2)
    grid = Federation([first])
    with pytest.raises(QuorumError, match=r"only 1 nodes were connected after 0\.05 s"):
        make_strategy("fedcg").start(grid, timeout=0.05)
    with pytest.raises(QuorumError, match="only 1 nodes"):
        run_legacy(make_strategy("fedcg", connect_timeout=0.05).to_legacy().components(), grid)
    threading.Timer(0.05, grid.connect, [second]).start()
    assert len(make_strategy("fedcg").start(grid).sites) == 2


def test_nodes_that_connect_during_the_roll_call_are_not_late():
    *early, late = make_clients()

    def connect(position, request, reply):
        if late not in grid.clients:
            grid.connect(late)
        return [reply]

    grid, strategy = Federation(early, connect), make_strategy("proportional")
    assert trail(strategy.start(grid)) == trail(simulate(strategy, make_clients()))


def test_fails_when_most_sites_leave():
    grid = Federation(make_clients())
    exodus = at_round(2, lambda: [grid.disconnect(site) for site in range(3)])
    with pytest.raises(QuorumError, match=r"only 2 nodes were connected.*needs 3"):
        make_strategy("fedcg", connect_timeout=0.01).start(grid, evaluate_fn=exodus)


@pytest.mark.parametrize("known", [None, "right"])
def test_a_site_with_another_catalogue_is_named_and_never_votes(known, caplog):
    clients = make_clients(fingerprint="right")
    clients[1].fingerprint = "reordered"
    clients[3] = HonestClient(make_objectives(1, NUM_ITEMS + 1)[0], name="big", fingerprint="right")
    result = make_strategy("fedcg", fingerprint=known).start(Federation(clients))
    problems = {site.name: site.problem for site in result.refused}
    assert problems.keys() == {"site-1", "big"}
    assert "'reordered'" in problems["site-1"] and "25 items" in problems["big"]
    assert "'site-1') did not pass the roll call" in caplog.text
    assert trail(result) == trail(simulate(make_strategy("fedcg"), clients[::2]))


def test_a_site_whose_catalogue_changes_stops_voting():
    clients = make_clients(fingerprint="right")
    edit = at_round(2, lambda: setattr(clients[0], "fingerprint", "edited"))
    site = make_strategy("fedcg").start(Federation(clients), evaluate_fn=edit).sites[0]
    assert site.valid == 2 and "catalogue" in site.problem


def test_no_catalogue_is_assumed_without_a_majority():
    clients = make_clients(2, fingerprint="one")
    clients[0].fingerprint = "other"
    with pytest.raises(QuorumError, match=r"none has a majority(?s:.*)site-0.*'other'"):
        simulate(make_strategy("fedcg"), clients)


def test_the_legacy_loop_with_too_few_rounds_gives_no_selection():
    legacy = make_strategy("fedcg").to_legacy(lambda now, arrays: {"loss": 1.0 / (now + 1)})
    components = ServerAppComponents(strategy=legacy, config=ServerConfig(num_rounds=3))
    grid = Federation(make_clients())
    run_legacy(components, grid)
    with pytest.raises(QuorumError, match=r"unfinished after 3 rounds.*8"):
        _ = legacy.selection
    assert {request.metadata.ttl for request in grid.requests} == {600}
    run_legacy(legacy.components(), grid)
    assert legacy.result.evaluate_metrics_serverapp[8] == {"loss": 1 / 9}


@pytest.mark.parametrize(
    "options",
    [
        {"quorum": 0},
        {"timeout": np.inf},
        {"max_retries": -1},
        {"min_available_nodes": 0},
        {"weights": {"site-0": 1}},
        {"weights": [1, np.nan]},
        {"weights": [0, 0]},
        {"rank": NUM_ITEMS + 1},
    ],
    ids=str,
)
def test_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        make_strategy("proportional", **options)
