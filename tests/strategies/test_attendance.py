"""Whom a run waits for, and what its result says of each site."""

import json
import logging

import pytest

from flwr_fsm import Roster, simulate
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.strategies import arrivals, links
from tests.federation import (
    Federation,
    make_clients,
    make_strategy,
    run_legacy,
    server_round,
    trail,
)


class Trickle(Federation):
    """Its nodes come online at the given seconds, on a clock that only sleeping moves."""

    all_connected = False

    def __init__(self, seconds, monkeypatch):
        super().__init__(make_clients(len(seconds)))
        self.now, self.seconds = 0.0, seconds
        for module in (arrivals, links):
            monkeypatch.setattr(module, "time", self)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def get_node_ids(self):
        return [node for node, at in zip(self.nodes, self.seconds, strict=True) if at <= self.now]


def roster_of(nodes, **options):
    return Roster({node: f"clinic-{n}" for n, node in enumerate(nodes)}, **options)


def problems(result):
    return {site.name: site.problem for site in result.missing}


@pytest.mark.parametrize("name", ["proportional", "census"])
def test_stragglers_have_their_full_say_by_default(name, monkeypatch):
    grid = Trickle([0, 0, 8, 8, 16, 24, 24, 30, 30, 39], monkeypatch)
    result = make_strategy(name).start(grid)
    assert grid.now == pytest.approx(49, abs=0.5)
    assert trail(result) == trail(simulate(make_strategy(name), make_clients(10)))
    assert not result.missing


def test_nodes_that_keep_coming_do_not_put_the_run_off_for_ever(monkeypatch):
    grid = Trickle([0, *range(0, 200, 9)], monkeypatch)
    assert len(make_strategy("census").start(grid).sites) == 8
    assert grid.now == pytest.approx(60, abs=0.5)


def test_a_roster_is_waited_for_and_no_longer(monkeypatch):
    grid = Trickle([0, 0, 0, 45, 0], monkeypatch)
    roster = roster_of(grid.nodes[:4], weights={grid.nodes[1]: 7}, members={grid.nodes[0]: "acme"})
    result = make_strategy("fedcg", roster=roster).start(grid)
    assert grid.now == pytest.approx(45, abs=0.5)
    assert [(s.name, s.member) for s in result.sites[:2]] == [
        ("clinic-0", "acme"),
        ("clinic-1", "clinic-1"),
    ]
    assert [site.problem for site in result.refused] == ["the roster gives it no vote"]
    assert not result.missing
    by_position = make_strategy("fedcg", roster=roster_of(range(4), weights={1: 7}))
    unweighted = make_strategy("fedcg", roster=roster_of(range(4)))
    assert trail(result) == trail(simulate(by_position, make_clients(4)))
    assert trail(result) != trail(simulate(unweighted, make_clients(4)))


@pytest.mark.parametrize("name", ["census", "federated-greedy"])
def test_one_site_of_three_does_not_decide(name):
    def tamper(position, request, reply):  # One misses the roll call, and one the question.
        return [] if position == 0 or (position == 1 and server_round(request)) else [reply]

    with pytest.raises(QuorumError, match="valid ballots from only 1 of 2 sites"):
        make_strategy(name).start(Federation(make_clients(3), tamper))


def test_a_site_on_the_roster_that_never_comes_is_named(monkeypatch, tmp_path, caplog):
    grid = Trickle([0, 0, 0, 999, 999], monkeypatch)
    roster, output = roster_of(grid.nodes), tmp_path / "result.json"
    result = make_strategy("census", roster=roster, output=output).start(grid)
    assert problems(result) == dict.fromkeys(["clinic-3", "clinic-4"], "it never connected")
    saved = json.loads(output.read_text())["missing"]
    assert {site["member"] for site in saved} == {"clinic-3", "clinic-4"}
    assert "and 1 more: it never connected" in caplog.text
    with pytest.raises(QuorumError, match=r"3 of 5 sites(?s:.*)never connected"):
        make_strategy("census", roster=roster, quorum=1).start(grid)
    with pytest.raises(QuorumError, match=r"Not connected: .*clinic-[34]"):
        make_strategy("census", roster=roster, min_available_nodes=4).start(grid)


def test_the_result_names_those_who_left_or_came_late():
    *early, late, last = make_clients(7)
    grid = Federation(early)

    def come_and_go(now, arrays):
        if now == 2:
            grid.disconnect(0)
            grid.connect(late)
        if now == 8:
            grid.connect(last)

    result = make_strategy("fedcg").start(grid, evaluate_fn=come_and_go)
    assert problems(result) == {
        "site-0": "it left the federation during the run",
        "site-5": "it joined after round 2",
        "": "it connected too late to take part",
    }
    assert [entry.missing for entry in result.history] == [0, 0, 1, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("must be a Roster", {"roster": "roster.toml"}),
        ("not both", {"roster": Roster({0: "a"}), "weights": {0: 1}}),
        ("positions, 0 to 4", {"roster": Roster({77: "a"})}),
        ("settle_time", {"settle_time": -1}),
    ],
)
def test_bad_settings_are_named(message, options):
    with pytest.raises(InputError, match=message):
        simulate(make_strategy("fedcg", **options), make_clients())


@pytest.mark.parametrize("api", ["message", "legacy"])
def test_a_deployment_names_backers_only_on_request(api, tmp_path, caplog):
    def explanation(**options):
        strategy = make_strategy("proportional", output=tmp_path / "result.json", **options)
        if api == "legacy":
            run_legacy(strategy.to_legacy().components(), Federation(make_clients()))
        else:
            strategy.start(Federation(make_clients()))
        return json.loads((tmp_path / "result.json").read_text())["explanation"]

    with caplog.at_level(logging.DEBUG, "flwr"):
        discreet = explanation()
    assert "site-" not in caplog.text + json.dumps(discreet)
    assert {key for seat in discreet["seats"] for key in seat} == {"item", "verdict"}
    assert explanation(name_backers=True)["seats"][0]["voters"][0]["name"].startswith("site-")
