"""A site that answers only under SecAgg+ checks that the masks are there, and hide its reply."""

import pytest

from flwr_fsm import Census, FederatedGreedy, wire
from flwr_fsm.clients import answer
from flwr_fsm.errors import QuorumError, RefusalError
from flwr_fsm.experiment.engines import LocalGrid
from flwr_fsm.privacy.ledger import DisclosureLedger
from tests.privacy.asking import APPS, CATALOGUE, EXACT, ask, census, site_config

STAGE = "secaggplus_configs"


def federation(tmp_path, tamper=lambda stage, message: None, count=3, **policy):
    def app(message, context):
        if STAGE in message.content:
            tamper(message.content[STAGE], message)
        try:
            return answer(message, context)
        except wire.WireError as error:
            grid.complaints.append(str(error))
            raise

    grid = LocalGrid(app, count)
    grid.complaints = []
    for n, context in enumerate(grid.contexts.values()):
        (folder := tmp_path / str(n)).mkdir()
        context.node_config = site_config(folder, allow="sums", secure_only=True, **policy)
    return grid


def logged(grid):
    return [
        e for c in grid.contexts.values() for e in DisclosureLedger(c.node_config).disclosures()
    ]


def run(grid):
    options = {"catalogue": CATALOGUE, "secure_aggregation": True, "max_retries": 0}
    return FederatedGreedy(4, 2, **options).start(grid)


@pytest.mark.parametrize("count", [3, 4, 12])
def test_our_own_secure_runs_are_answered(tmp_path, count):
    grid = federation(tmp_path, count=count)
    assert run(grid).selection[0] == 0
    assert {(e.kind, e.masked) for e in logged(grid)} - {("counts", True)} == {("sums", True)}


def test_noise_and_masks_go_together(tmp_path):
    grid = federation(tmp_path, epsilon=EXACT)
    options = {"tolerate": 0, "epsilon": EXACT, "secure_aggregation": True}
    assert Census(4, 1, catalogue=CATALOGUE, **options).start(grid).selection == [0]
    assert [(e.epsilon, e.masked) for e in logged(grid)] == [(EXACT, True)] * 3


@pytest.mark.parametrize("app", APPS)
def test_the_requests_own_word_is_not_taken(tmp_path, app):
    with pytest.raises(RefusalError, match="fsm-secure-only"):
        ask(
            site_config(tmp_path, allow="counts", secure_only=True), census(), APPS[app], dense=True
        )


def setting(**values):
    return lambda stage, message: stage.update(values) if stage["stage"] == "setup" else None


def one_peer_twice(stage, message):
    if "srcs" in stage:
        stage.update({key: stage[key][:1] * 2 for key in ("srcs", "ctxts")})


def sparse_reply(stage, message):
    if "srcs" in stage:
        array = next(iter(message.content["fitins.parameters"].values()))
        array.data = array.data.replace(b'"dense": true', b'"dense":false')


@pytest.mark.parametrize(
    "tamper",
    [
        setting(threshold=2),
        setting(share_num=6),
        setting(mod_range=2),
        setting(clipping_range=1e-9),
        one_peer_twice,
        sparse_reply,
    ],
)
def test_masks_that_hide_nothing_are_refused(tmp_path, tamper):
    grid = federation(tmp_path, tamper)
    with pytest.raises(QuorumError):
        run(grid)
    assert grid.complaints and all("fsm-secure-only" in each for each in grid.complaints)
    assert not logged(grid)


def test_a_stage_that_flowers_mod_would_pass_on_unmasked_is_refused(tmp_path):
    def as_action(stage, message):
        if "srcs" in stage:
            message.metadata.message_type = "train.other"

    grid = federation(tmp_path, as_action)
    with pytest.raises(QuorumError):
        run(grid)
    assert "fsm-secure-only" in grid.complaints[0] and not logged(grid)


def test_no_site_hands_over_both_of_anothers_secrets(tmp_path):
    def both(stage, message):
        if "dead_nids" in stage:
            others = set(stage["active_nids"]) - {message.metadata.dst_node_id}
            stage["dead_nids"] = [min(others)]

    grid = federation(tmp_path, both)
    with pytest.raises(QuorumError):
        run(grid)
    assert len(grid.complaints) >= 3 and all("twice" in each for each in grid.complaints)
