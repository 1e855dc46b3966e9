import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from flwr_fsm.cli.main import app
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.valuation.data import adult, digits, mnist
from flwr_fsm.experiment.valuation.federation import Federation, Population
from flwr_fsm.experiment.valuation.study import read_study
from flwr_fsm.experiment.valuation.trial import TRUTH, Trial
from flwr_fsm.valuation import Valuation

STUDIES = sorted((Path(__file__).parents[3] / "simulations").glob("valuation-*.toml"))


def value(*arguments):
    return CliRunner().invoke(app, ["value", *map(str, arguments)], catch_exceptions=False).stdout


def test_the_default_prints_a_table_and_draws(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "free rider" in value().splitlines()[-3]
    table = pd.read_csv("flwr-fsm-out/value-training.csv")
    values = table.pivot(index="client", columns="estimator", values="value")
    assert values.corr("spearman").loc["predicted", TRUTH] > 0.9
    assert values.loc[9].tolist() == [0, 0]
    with Image.open("flwr-fsm-out/value-training.png") as picture:
        assert picture.width > 500


def test_json_repeats_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = (json.loads(value("--json", "--rounds", 3, "--seed", 4)) for _ in range(2))
    assert first == second
    assert {row["seed"] for row in first["values"]} == {4}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
def test_every_study_runs(path, tmp_path):
    small = ["--clients", 3, "--attackers", 1] if "selection" in path.stem else []
    small += ["--clients", 12] if "accuracy" in path.stem else []
    if path.stem.endswith(("defaults", "no-data", "second-node")):
        small += ["--clients", 4]
    seeds = 1 if path.stem.endswith(("accuracy", "no-data")) else 2
    printed = value(path, "--seeds", seeds, "--rounds", 2, *small, "--out", tmp_path)
    saved = json.loads((tmp_path / f"{path.stem}.json").read_text())
    assert list(saved["cases"]) == [case.name for case in read_study(path).cases]
    assert all(name in printed for name in saved["cases"])
    assert (tmp_path / f"{path.stem}.png").stat().st_size > 5000


def test_attackers_are_the_ones_who_get_the_attackers_values():
    options = "--strategy", "fedcg", "--clients", 5, "--attackers", 2, "--rounds", 3
    values = pd.DataFrame(json.loads(value("--json", *options))["values"])
    assert values.sort_values("value")["role"].tolist() == 2 * ["attacker"] + 3 * ["ordinary"]


def test_an_option_brings_the_setting_that_it_needs():
    def settings(*options):
        return json.loads(value("--json", "--rounds", 2, "--clients", 3, *options))["cases"]

    assert settings("--alpha", 0.1)["training"]["partition"] == "dirichlet"
    assert settings("--attackers", 1)["selection"]["attackers"] == 1


def test_the_server_leaves_the_sites_most_of_a_small_dataset(tmp_path):
    (tmp_path / "pmedian").mkdir()
    edges = "".join(f"{node} {node + 1} 1\n" for node in range(1, 60))
    (tmp_path / "pmedian/pmed1.txt").write_text(f"60 59 5\n{edges}")
    options = "--strategy", "federated-greedy", "--attack", "none", "--clients", 3
    found = json.loads(value("--json", *options, "--dataset", "pmedian", "--data-dir", tmp_path))
    assert len({row["value"] for row in found["values"]}) == 3


def test_the_truth_holds_the_updates_that_were_really_sent():
    federation = Federation(Population(twins=True, rounds=3), digits(), seed=0)
    seen = federation.train()
    for part, whole in zip(seen.rounds, federation.everything(seen).rounds, strict=True):
        assert np.array_equal(part.updates, whole.updates[np.array(part.clients) - 1000])
    assert [len(round_.clients) for round_ in seen.rounds] == [10, 3, 3]
    assert np.array_equal(federation.records[0][0], federation.records[1][0])


def test_measures():
    def valuation(*values):
        zeros = np.zeros(5)
        return Valuation(range(5), np.array(values), zeros, zeros, zeros, 0)

    roles = ["twin", "twin", "ordinary", "flipped", "flipped"]
    found = {"mine": valuation(4.0, 1, 3, np.nan, 2), TRUTH: valuation(4.0, 1, 2, 0, 2)}
    measures = Trial(roles, found).measures("mine")
    assert measures["error"] == pytest.approx(1 / 5)
    assert (measures["twins' d"], measures["P(d > 0.5)"]) == (0.75, 1)
    assert measures["flipped share"] == pytest.approx(0.2)
    assert measures["jaccard of lowest"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("client = 3", "Did you mean 'clients'"),
        ("clients = '3'", "clients must be a whole number"),
        ("clients = 100000", "2 to 500"),
        ("per_round = 11", "there are 10 clients"),
        ("seeds = 0", "seeds must be"),
        ("version = 2", "reads version 1"),
        ("figure = 'twins'", "needs twins"),
        ("estimators = [{name = 'comfedsv', rnk = 2}]", "Did you mean 'rank'"),
        ("estimators = [{name = 'comfedsv', rank = 'two'}]", "rank must be"),
        ("[case.mine]\nattack = 'random'", "case 'mine': unknown key"),
        ("[case.'=1+1']", "a case's name"),
        ("kind = ", "Invalid value"),
    ],
)
def test_mistakes_in_a_file_are_named(tmp_path, text, message):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=f"mine.toml: .*{message}"):
        read_study(path)


def test_reading_adult(tmp_path):
    rows = [f"{age}, Job{age % 2}, 1, a, 2, b, c, d, e, f, 0, 0, 40, g, " for age in (20, 31, 42)]
    (tmp_path / "adult.data").write_text(f"{rows[0]}<=50K\n{rows[1]}>50K\n{rows[2]}>50K\n\n")
    features, labels, columns = adult(tmp_path)
    assert features[:, :3].tolist() == [[-1, 1, 0], [0, 0, 1], [1, 1, 0]]
    assert (labels.tolist(), columns[1].tolist()) == ([0, 1, 1], [1, 2])


def test_missing_and_damaged_data(tmp_path):
    with pytest.raises(InputError, match="--data-dir"):
        mnist(None)
    (tmp_path / "mnist").mkdir()
    (tmp_path / "mnist/t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(100)))
    with pytest.raises(InputError, match="is not MNIST's"):
        mnist(tmp_path)
    (tmp_path / "adult.data").write_text("age;job\n1;2\n")
    with pytest.raises(InputError, match="is not UCI's"):
        adult(tmp_path)
