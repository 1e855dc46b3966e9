"""Set-ups that cannot work end at once, and say what to change."""

import numpy as np
import pytest
from flwr.app import ArrayRecord, Error, Message
from flwr.clientapp import ClientApp
from flwr.server import ServerAppComponents
from flwr.server import strategy as legacy_strategies
from flwr.serverapp import strategy as strategies

from flwr_fsm import Census, FacilityLocation, HonestClient, SelectionMod, simulate, wire
from flwr_fsm.clients import answer
from flwr_fsm.errors import InputError, QuorumError
from flwr_fsm.experiment.engines import LocalGrid
from tests.federation import Federation, make_clients, make_strategy, run_legacy, server_round

TEXT = f"{wire.REFUSED}add counts to fsm-allow"
REFUSAL = f"<class 'RefusalError'>:<'{TEXT}'>"


def refusing(sites, since=1):
    def tamper(position, request, reply):
        refuses = position in sites and server_round(request) >= since
        return [Message(Error(2, REFUSAL), reply_to=request) if refuses else reply]

    return tamper


@pytest.mark.parametrize("api", ["message", "legacy"])
@pytest.mark.parametrize("since", [0, 1])
def test_a_refusal_by_most_sites_ends_the_run_at_once(since, api):
    grid, strategy = Federation(make_clients(), refusing({0, 1, 2}, since)), make_strategy("census")
    with pytest.raises(QuorumError, match=r"2 more: .*add counts to fsm-allow"):
        if api == "legacy":
            run_legacy(strategy.to_legacy().components(), grid)
        else:
            strategy.start(grid)
    assert len(grid.requests) == 5 * (since + 1)


@pytest.mark.parametrize("fraction", [1.0, 0.2])
@pytest.mark.parametrize("since", [0, 1])
@pytest.mark.parametrize("name", ["census", "federated-greedy", "proportional"])
def test_a_minority_that_refuses_ends_nothing(name, since, fraction):
    grid = Federation(make_clients(), refusing({3, 4}, since))
    result = make_strategy(name, fraction_train=fraction).start(grid)
    assert {site.name or site.problem for site in result.missing} <= {"site-3", "site-4", TEXT}
    assert len(result.missing) == 2 and len(result.selection) == 4
    if fraction == 1:
        assert all(entry.counted for entry in result.history)
    if name != "proportional" and not since:
        assert result.selection == simulate(make_strategy(name), make_clients(3)).selection


def test_a_sites_error_is_quoted_without_flowers_wrapping():
    def tamper(position, request, reply):
        error = Error(2, "<class 'flwr_fsm.clients.site.SiteError'>:<'the site failed'>")
        return [reply if position else Message(error, reply_to=request)]

    result = make_strategy("census").start(Federation(make_clients(), tamper))
    assert [site.problem for site in result.missing] == ["the site failed"]


def test_a_refusal_under_secure_aggregation_is_asked_once():
    stages = []

    def app(message, context):
        stages.append(stage := message.content.get("secaggplus_configs", {}).get("stage"))
        if stage == "collect_masked_vectors":
            raise ValueError(REFUSAL)
        return answer(message, context, lambda _: make_clients(1)[0])

    with pytest.raises(QuorumError, match=r"cannot mend(?s:.*)fsm-allow"):
        make_strategy("federated-greedy", secure_aggregation=True).start(LocalGrid(app, 3))
    assert stages.count("collect_masked_vectors") == 3


@pytest.mark.parametrize("fix", [r"app\.train\(\)\(flwr_fsm\.clients\.answer\)", "SelectionMod"])
def test_an_app_that_cannot_answer_is_called_once_and_told_what_it_lacks(fix):
    grid = Federation(make_clients())
    grid.client_app = ClientApp(mods=[SelectionMod()])
    if fix == "SelectionMod":
        grid.client_app = ClientApp()
        grid.client_app.train()(lambda message, context: message.content["arrays"])
    with pytest.raises(QuorumError, match=f"To fix it, .*{fix}"):
        make_strategy("census").start(grid)
    assert len(grid.requests) == 5


@pytest.mark.parametrize("side", ["Client", "Server"])
@pytest.mark.parametrize("clipping", ["Fixed", "Adaptive"])
def test_flowers_dp_wrappers_are_refused_on_both_apis(side, clipping):
    name, grid = f"DifferentialPrivacy{side}Side{clipping}Clipping", Federation(make_clients())
    options = {"noise_multiplier": 0.1, "num_sampled_clients": 5}
    options |= {"clipping_norm": 1.0} if clipping == "Fixed" else {}
    wrapped = getattr(strategies, name)(make_strategy("census"), **options)
    with pytest.raises(InputError, match="pass `epsilon`"):
        wrapped.start(grid, ArrayRecord())
    wrapped = getattr(legacy_strategies, name)(make_strategy("census").to_legacy(), **options)
    with pytest.raises(InputError, match="pass `epsilon`"):
        run_legacy(ServerAppComponents(strategy=wrapped), grid)
    assert not grid.requests


def test_a_similarity_of_none_leaves_the_catalogues_features_in_use():
    points = np.random.default_rng(0).normal(size=(12, 2))
    clients = [HonestClient(FacilityLocation(np.eye(12)[[7]]))]
    strategy = Census(12, 1, catalogue=points, similarity=None, tolerate=0)
    assert simulate(strategy, clients).rounds == 1
