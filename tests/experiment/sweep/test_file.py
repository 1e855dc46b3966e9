from dataclasses import replace
from pathlib import Path

import pytest

from flwr_fsm.clients.attacks import ATTACKS
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.runs.cell import AXES, Cell, pick
from flwr_fsm.experiment.sweep import sweep
from flwr_fsm.experiment.sweep.file import read_sweep
from flwr_fsm.strategies import STRATEGIES

SIMULATIONS = Path(__file__).parents[3] / "simulations"
BASE = Cell(pick("dataset", "digits"), pick("strategy", "fedcg"), pick("attack", "random"))


@pytest.mark.parametrize(
    ("share", "clients", "expected"), [(0.25, 60, 15), (0.33, 60, 20), (0.49, 60, 29), (0.49, 8, 3)]
)
def test_attackers_are_the_nearest_number_below_half(share, clients, expected):
    assert replace(BASE, malicious=share, clients=clients).attackers == expected


def test_the_key_covers_every_setting_and_option():
    base = replace(BASE, dropout=0.1)
    changes = {
        "dataset": pick("dataset", "cifar10"),
        "strategy": pick("strategy", "fedcg", {"rounds": 7}),
        "attack": pick("attack", "reverse"),
        **dict.fromkeys(["malicious", "fraction", "dropout", "alpha"], 0.2),
        **dict.fromkeys(["clients", "rank", "num_items", "seed"], 12),
        "attackers_drop": False,
        "setup": "shifted",
        "records": 12,
        "weights": "sizes",
    }
    assert changes.keys() == set(AXES) - {"tolerate", "epsilon"}
    keys = {replace(base, **{name: value}).key for name, value in changes.items()}
    assert len(keys | {base.key}) == len(changes) + 1


def test_settings_with_no_effect_share_a_key():
    unattacked = replace(BASE, attack=pick("attack", "none"), alpha=1)
    assert unattacked.key == replace(BASE, malicious=0, attackers_drop=False, alpha=1.0).key


def test_grids_inherit_expand_options_and_share_cells(tmp_path):
    (file := tmp_path / "s.toml").write_text(
        """
        seeds = [7, 8]
        strategy = "fedcg"
        [grid.a]
        attack = ["none", "random"]
        malicious = [0.1, 0.2]
        [grid.b]
        strategy = ["fedcg", {name = "robustfsm", rounds = [5, 6], gradient = "exact"}]
        """
    )
    cells = read_sweep(file).cells()
    assert [cell.seed for cell in cells] == [7] * 5 + [8] * 5
    assert [(c.strategy.label, c.attack.label, c.malicious) for c in cells[:5]] == [
        ("fedcg", "none", 0),
        ("fedcg", "random", 0.1),
        ("fedcg", "random", 0.2),
        ("robustfsm(gradient=exact, rounds=5)", "none", 0),
        ("robustfsm(gradient=exact, rounds=6)", "none", 0),
    ]
    assert len(read_sweep(file).only(["b"]).cells()) == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("malicous = 0.1", "unknown key 'malicous'. Did you mean 'malicious'"),
        ("[grid.a]\nseed = 3", "grid 'a': unknown key 'seed'. Did you mean 'seeds'"),
        ("strategy = 'robust-fsm'", "Did you mean 'robustfsm'"),
        ("strategy = {name = 'fedcg', round = 5}", "Did you mean 'rounds'"),
        ("strategy = {name = 'fedcg', qorum = 1}", "Did you mean 'quorum'"),
        ("strategy = {name = 'fedcg', rounds = 0}", "rounds must be"),
        ("strategy = {name = 'fedcg', seed = 1}", "seed"),
        ("strategy = {rounds = 5}", "strategy takes names"),
        ("attack = {name = 'blocs', blocks = 2}", "Did you mean 'blocs'"),
        ("attack = {name = 'blocs', blocs = 0}", "blocs must be"),
        ("attack = 'no_such_module:thing'", "cannot load the attack"),
        ("dataset = 'builtins:str'", "must return a Dataset"),
        ("malicious = 33", "malicious must be a share"),
        ("fraction = '20%'", "fraction must be a share"),
        ("alpha = nan", "alpha must be"),
        ("clients = 2.5", "clients must be a whole number"),
        ("clients = 5000", "more than the 1797 records"),
        ("rank = 600", "more than the 500 items"),
        ("seeds = [-1]", "seed must be"),
        ("seeds = 10_000_000_000", "over the limit"),
        ("seeds = 100000000000000000000", "over the limit"),
        ("clients = 100_000_000", "from 1 to 100,000"),
        ("seeds = 200_000" + "".join(f"\n[grid.g{n}]" for n in range(100)), "over the limit"),
        ("setup = 'shift'", "Did you mean 'shifted'"),
        ("partitioner = 'iid'", "unknown partitioner"),
        ("attack = []", "empty list"),
        ("figures = [{kind = 'curve'}]", "Did you mean 'curves'"),
        ("figures = [{line = 'attack'}]", "Did you mean 'lines'"),
        ("paper_quality = false\nfigures = [{y = 'paper_quality'}]", "need paper_quality"),
        ("[grid.'../up']", "file name"),
        ("[[grid]]", "give each grid a name"),
        ("# nothing", "no settings"),
        ("version = 2", "reads version 1"),
        ("dataset = digits", "line 1"),
    ],
)
def test_a_mistake_is_refused_before_any_work(text, message, tmp_path):
    (file := tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=rf"study\.toml: .*{message}"):
        sweep(file, tmp_path / "out", workers=1)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["quick", "paper", "readings", "participation", "all-attacks"])
def test_the_shipped_files_are_valid(name):
    assert all(grid.plots() for grid in read_sweep(SIMULATIONS / f"{name}.toml").grids)


def test_all_attacks_leaves_nothing_out():
    cells = read_sweep(SIMULATIONS / "all-attacks.toml").cells()
    assert {cell.attack.name for cell in cells} == {"none", *ATTACKS}
    assert {cell.strategy.name for cell in cells} == {*STRATEGIES, "catalogue-only"}
