"""A site answers what its node config allows, on every path by which it can be deployed."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from flwr.client import NumPyClient

from flwr_fsm import HonestClient, wire
from flwr_fsm.clients import SiteClient
from flwr_fsm.clients.rehearsal import RehearsingClient
from flwr_fsm.clients.site import SiteError
from flwr_fsm.constraints import FeasibleSets
from flwr_fsm.errors import RefusalError
from flwr_fsm.privacy.ledger import DisclosureLedger
from flwr_fsm.protocols.requests import GradientRequest, MarginsRequest, RankRequest, VoteRequest
from tests.privacy.asking import (
    APPS,
    COUNTS,
    EXACT,
    RECORDS,
    ask,
    census,
    own_client,
    send,
    site_config,
    with_mod,
)

NONE = np.zeros(0, np.int64)
REQUESTS = {
    "rank": RankRequest(0, NONE, np.ones(4, bool), 2, 2),
    "vote": VoteRequest(0, (np.array([0]), np.array([2]))),
    "gradient": GradientRequest(0, np.zeros((1, 4)), FeasibleSets(4, 2)),
    "counts": census(),
    "noised": census(0.5),
    "sums": MarginsRequest(0, 4, NONE, NONE),
}
RANKS = {"rank", "vote", "gradient"}


@pytest.mark.parametrize("app", APPS)
@pytest.mark.parametrize(
    ("policy", "answered", "setting"),
    [
        ({}, RANKS, "fsm-allow"),
        ({"allow": ""}, set(), "fsm-allow"),
        ({"allow": "counts"}, {"counts", "noised"}, "fsm-allow"),
        ({"allow": "sums"}, {"counts", "noised", "sums"}, "fsm-allow"),
        ({"allow": "ranks, counts"}, {*RANKS, "counts", "noised"}, "fsm-allow='ranks,counts,sums'"),
        ({"epsilon": 1}, {"noised"}, "fsm-epsilon"),
        ({"epsilon": 1, "allow": "ranks,sums"}, {"noised"}, "fsm-epsilon"),
        ({"epsilon": 0.4}, set(), "fsm-epsilon"),
        ({"secure_only": True, "allow": "ranks,sums"}, set(), "fsm-secure-only"),
    ],
)
def test_only_what_is_allowed_leaves_and_each_reply_is_logged_once(
    tmp_path, app, policy, answered, setting
):
    config = site_config(tmp_path, **policy)
    for name, request in REQUESTS.items():
        if name in answered:
            assert len(ask(config, request, APPS[app]))
        else:
            with pytest.raises(RefusalError, match=f"^{wire.REFUSED}.*{setting}"):
                ask(config, request, APPS[app])
    assert len(DisclosureLedger(config).disclosures()) == len(answered)


@pytest.mark.parametrize("app", APPS)
@pytest.mark.parametrize(
    "slip",
    [
        {"fsm-epsilom": 1},
        {"fsm_epsilon": 1},
        {"fsm-epsilon": "1"},
        {"fsm-epsilon": 0},
        {"fsm-epsilon": float("nan")},
        {"fsm-secure-only": "yes"},
        {"fsm-allow": "rank"},
        {"fsm-max-weight": -1},
        {"fsm-unit-column": ""},
    ],
)
def test_an_unclear_policy_answers_nothing(tmp_path, app, slip, caplog):
    with pytest.raises(SiteError):
        send(site_config(tmp_path) | slip, REQUESTS["rank"], APPS[app])
    assert next(iter(slip)) in caplog.text


class Blabbing(NumPyClient):
    def fit(self, parameters, config):
        return [np.array(COUNTS, float)], 1, {}


class BlabbingSite(Blabbing, SiteClient):
    pass


@pytest.mark.parametrize("load", [lambda context: Blabbing(), BlabbingSite])
def test_a_client_of_any_kind_is_under_the_policy(tmp_path, load):
    assert ask(site_config(tmp_path, allow="counts"), census(), with_mod(load)).tolist() == COUNTS
    with pytest.raises(RefusalError, match="fsm-allow"):
        ask(site_config(tmp_path), census(), with_mod(load))
    with pytest.raises(RefusalError, match="HonestClient"):
        ask(site_config(tmp_path, epsilon=1), census(1.0), with_mod(load))


def test_an_app_that_makes_its_own_config_cannot_drop_the_operators_policy(tmp_path):
    loose = site_config(tmp_path, allow="counts")
    app = with_mod(lambda context: SiteClient(replace(context, node_config=loose)))
    assert ask({}, census(), app).tolist() == COUNTS
    with pytest.raises(RefusalError, match="fsm-epsilon"):
        ask({"fsm-epsilon": 1}, census(), app)


def test_even_a_rehearsing_client_is_not_seeded_once_deployed(tmp_path):
    app = with_mod(lambda context: RehearsingClient(own_client(context).objective))
    configs = [site_config(tmp_path, epsilon=1, ledger=str(tmp_path / name)) for name in "ab"]
    first, second = (ask(config, census(1e-4), app).tolist() for config in configs)
    assert first != second


def test_a_unit_column_is_never_passed_over(tmp_path):
    config = site_config(tmp_path, epsilon=EXACT, unit_column="patient")
    with pytest.raises(RefusalError, match="fsm-unit-column"):
        ask(config, census(EXACT), APPS["own load"])
    app = with_mod(lambda c: HonestClient(own_client(c).objective, units=list("aaabb")))
    assert ask(config, census(EXACT), app) == pytest.approx([1, 0.5, 0, 0.5], abs=0.01)


@pytest.mark.parametrize(
    ("settings", "counts"),
    [
        ({"max_weight": 1}, [2.5, 1, 0, 0.25]),
        ({"max_weight": 4}, [1.125, 1, 0, 0.0625]),
        ({"unit_column": "patient", "max_weight": 1}, [1.25, 0.75, 0, 0.25]),
    ],
)
def test_weights_and_units_reach_the_census_also_from_the_cache(tmp_path, settings, counts):
    records = RECORDS.assign(weights=[0.5, 1.5, 2.5, 7.5, 0.25], patient=["a", "A ", "b", "b", "c"])
    config = site_config(tmp_path, records, epsilon=EXACT, **settings)
    assert ask(config, census(EXACT)) == pytest.approx(counts, abs=0.01)
    del config["fsm-max-weight"]
    with pytest.raises(RefusalError, match="set fsm-max-weight"):
        ask(config, census(EXACT))


def test_a_site_without_opendp_says_what_to_install_and_spends_nothing(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp", None)
    config = site_config(tmp_path, epsilon=1)
    with pytest.raises(RefusalError, match=r"flwr-fsm\[privacy\]"):
        ask(config, census(1.0))
    assert not DisclosureLedger(config).disclosures()


@pytest.mark.parametrize("epsilon", [0.0, -1.0, 1e-300, float("nan"), float("inf"), 1])
def test_a_malformed_epsilon_gets_no_data(tmp_path, epsilon):
    with pytest.raises(wire.WireError, match="epsilon"):
        ask(site_config(tmp_path, epsilon=5), census(epsilon))


def test_a_scale_that_is_not_the_servers_is_refused_by_name(tmp_path):
    with pytest.raises(RefusalError, match=r"scale is not set, not this site's 2.*fsm-scale"):
        ask(site_config(tmp_path, scale=2), REQUESTS["rank"])


@pytest.mark.parametrize("objective", ["facility-location", "saturated-coverage", "feature-based"])
def test_a_sites_size_is_its_records_weight_under_every_objective(tmp_path, objective):
    records = RECORDS.assign(weights=[0.5, 1.5, 2.5, 7.5, 0.25])
    config = site_config(tmp_path, records, allow="sums", objective=objective)
    assert ask(config, REQUESTS["sums"])[0] == 12.25
