import json

import numpy as np
import pytest

from flwr_fsm import Budget, Matroid, Quotas, simulate
from flwr_fsm.errors import InputError, QuorumError
from tests.federation import NUM_ITEMS, Federation, make_clients, make_strategy, trail

GROUPS = np.arange(NUM_ITEMS) % 3


@pytest.fixture
def path(tmp_path):
    """A checkpoint of three rounds out of eight."""
    path = tmp_path / "run.npz"
    strategy = make_strategy("fedcg", checkpoint=path, constraint=Quotas(GROUPS, 2))
    with pytest.raises(QuorumError, match="unfinished"):
        strategy.start(Federation(make_clients(fingerprint="v1")), num_rounds=3)
    return path


def resume(path, grid=None, name="fedcg", **options):
    strategy = make_strategy(
        name, **{"checkpoint": path, "constraint": Quotas(GROUPS, 2)} | options
    )
    return strategy.start(grid or Federation(make_clients(fingerprint="v1")))


@pytest.mark.parametrize(
    ("named", "options"),
    [
        ("strategy", {"name": "robustfsm"}),
        ("aggregator", {"name": "fedcg-median"}),
        ("seed", {"seed": 1}),
        ("rounds", {"rounds": 9}),
        ("fraction", {"fraction_train": 0.5}),
        ("rank", {"rank": 3}),
        ("exclude", {"exclude": [1]}),
        ("constraint", {"constraint": Quotas(GROUPS, 3)}),
        ("constraint", {"constraint": Quotas(np.sort(GROUPS), 2)}),
        ("constraint", {"constraint": Budget(GROUPS + 1, 9)}),
        ("weights", {"weights": {1: 2}}),
        ("fingerprint", {"fingerprint": "v2"}),
    ],
)
def test_other_settings_are_refused_and_the_file_is_kept(path, named, options):
    before = path.read_bytes()
    with pytest.raises(
        InputError, match=f"run.npz is a checkpoint from other settings: its {named}"
    ):
        resume(path, **options)
    assert path.read_bytes() == before


def test_sites_with_a_new_catalogue_cannot_continue_the_run(path):
    with pytest.raises(QuorumError, match="catalogue"):
        resume(path, Federation(make_clients(fingerprint="v2")))


def test_deadlines_may_change_and_a_finished_run_can_be_recalled(path):
    strategy = make_strategy("fedcg", checkpoint=path, constraint=Quotas(GROUPS, 2))
    with pytest.raises(QuorumError, match="unfinished"):
        strategy.recall()
    finished = resume(path, timeout=5, max_retries=0)
    assert finished.rounds == 8
    assert strategy.recall().history == finished.history
    with pytest.raises(InputError, match="no checkpoint"):
        make_strategy("fedcg", checkpoint=path.with_name("other")).recall()


@pytest.mark.parametrize("name", ["fedcg", "census"])
def test_a_finished_checkpoint_does_not_answer_for_new_data(name, tmp_path):
    strategy, clients = make_strategy(name, checkpoint=tmp_path / "run.npz"), make_clients(10)
    old, new = simulate(strategy, clients[:5]), simulate(strategy, clients[5:])
    assert old.selection != new.selection == simulate(make_strategy(name), clients[5:]).selection
    previous = make_strategy(name, checkpoint=tmp_path / "run.previous.npz")
    assert (previous.recall().selection, strategy.recall().selection) == (
        old.selection,
        new.selection,
    )


def test_a_run_killed_after_its_last_round_still_gives_its_result(path):
    def kill(now, arrays):
        if now == 8:
            raise KeyboardInterrupt

    strategy = make_strategy("fedcg", checkpoint=path, constraint=Quotas(GROUPS, 2))
    with pytest.raises(KeyboardInterrupt):
        strategy.start(Federation(make_clients(fingerprint="v1")), evaluate_fn=kill)
    assert resume(path, Federation([])).selection == strategy.selection


@pytest.mark.parametrize("probes", [True, False])
def test_another_matroid_is_refused(tmp_path, probes, monkeypatch):
    def run(*barred, **options):
        matroid = Matroid(lambda items: set(barred).isdisjoint(items))
        strategy = make_strategy("proportional", checkpoint=path, constraint=matroid)
        return strategy.start(Federation(make_clients()), **options)

    if not probes:  # As when they miss the difference.
        monkeypatch.setattr("flwr_fsm.strategies.checkpoints._conduct", lambda feasible: "")
    path = tmp_path / "run.npz"
    unbroken = simulate(make_strategy("proportional"), make_clients()).selection
    with pytest.raises(QuorumError, match="unfinished"):
        run(num_rounds=4)
    before = path.read_bytes()
    with pytest.raises(InputError, match="other settings: its constraint"):
        run(*unbroken)
    assert path.read_bytes() == before
    assert run().selection == unbroken


def test_a_site_cannot_claim_the_place_of_one_that_is_away(path):
    clients = make_clients(fingerprint="v1")
    grid = Federation(clients)
    grid.disconnect(0)
    grid.connect(clients[0])
    sites = resume(path, grid).sites
    assert [(site.name, site.valid) for site in (sites[0], sites[5])] == [
        ("site-0", 3),
        ("site-0", 5),
    ]


def test_simulate_resumes_too(tmp_path):
    def stop(now, arrays):
        if now == 2:
            raise KeyboardInterrupt

    strategy = make_strategy("proportional", checkpoint=tmp_path / "run", weights=[1, 2, 3, 4, 5])
    with pytest.raises(KeyboardInterrupt):
        simulate(strategy, make_clients(), evaluate_fn=stop)
    unbroken = simulate(make_strategy("proportional", weights=[1, 2, 3, 4, 5]), make_clients())
    assert trail(simulate(strategy, make_clients())) == trail(unbroken)


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "other archive", "pickle"])
def test_a_damaged_or_foreign_file_is_refused(path, damage):
    data, arrays = path.read_bytes(), dict(np.load(path, allow_pickle=False))
    if damage == "other archive":
        np.savez(path, features=np.ones(3))
    elif damage == "pickle":
        np.savez(path, **arrays | {"state/round": np.array([{}], object)})
    else:
        flipped = data[:-400] + bytes([data[-400] ^ 1]) + data[-399:]
        path.write_bytes({"empty": b"", "cut": data[:-30], "flipped": flipped}[damage])
    with pytest.raises(InputError, match=r"run\.npz is not a flwr-fsm checkpoint"):
        resume(path)


def test_a_later_version_is_refused(path):
    np.savez(path, run=np.frombuffer(json.dumps({"version": 2}).encode(), np.uint8))
    with pytest.raises(InputError, match="version 2"):
        resume(path)


def test_a_crash_while_saving_leaves_the_last_checkpoint(path, monkeypatch):
    def half_written(file, **arrays):
        file.write(b"PK")
        raise OSError("disk full")

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez_compressed", half_written)
        with pytest.raises(OSError, match="disk full"):
            resume(path)
    assert list(path.parent.iterdir()) == [path]
    assert resume(path).rounds == 8
