"""Files on which every option of `select` makes a difference."""

import json
import shlex
from contextlib import chdir

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from flwr_fsm.cli.main import app

OPTIONS = (
    "--rank 6 --seed 3 --metric manhattan --scale 3 --weight-column visits --labelled s1,s2 "
    "--group-column kind --quota 2 --cost-column price --budget 14 --include s9 --exclude @not.txt"
)


def write_files(folder):
    rng = np.random.default_rng(0)
    shops = pd.DataFrame(rng.uniform(0, 10, (60, 2)), columns=["x", "y"])
    shops = shops.assign(id=[f"s{n}" for n in range(60)], kind=list("abc") * 20)
    shops.assign(price=rng.uniform(1, 4, 60)).to_csv(folder / "catalogue.csv", index=False)
    (folder / "not.txt").write_text("s5\ns22\n")
    for name, centre, size in (("north", 2, 300), ("south", 8, 40), ("east", 5, 90)):
        homes = pd.DataFrame(rng.normal(centre, 1.5, (size, 2)), columns=["x", "y"])
        visits = rng.integers(1, 4, size) ** 3
        homes.assign(visits=visits).to_csv(folder / f"{name}.csv", index=False)


def command(folder, line):
    """Return the standard output of `flwr-fsm`."""
    with chdir(folder):
        result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rehearsed(folder, line):
    return json.loads(command(folder, f"select catalogue.csv {line} --json"))["selection"]
