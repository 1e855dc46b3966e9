import csv
import json

import numpy as np
import pytest

from flwr_fsm import Roster
from flwr_fsm.errors import InputError
from flwr_fsm.valuation import Valuation

BIG = 2**64 - 1
ROSTER = Roster({1: "north", 2: "south", 3: "=1+1", 4: "\x1b[2J", BIG: "late"}, {1: "A", 2: "A"})


def valuation(values=(2.0, 1.0, 1.0, -1.0, np.nan), stderr=(0.1, 0.05, 0.1, 0.1, np.nan)):
    ones = np.ones(5, int)
    arrays = np.array(values), np.array(stderr), ones, 0 * ones
    return Valuation(list(ROSTER.names), *arrays, 0, (3, 7), ROSTER)


def test_it_acts_as_a_mapping():
    found = valuation()
    assert 1 in found and "A" in found and 9 not in found and "north" not in found
    assert {client: found[client] for client in found} == {1: 2, 2: 1, 3: 1, 4: -1, BIG: None}
    assert (found["A"], len(found)) == (3, 5)
    with pytest.raises(KeyError):
        found[9]


def test_shares_are_by_member_and_their_intervals_match_a_simulation():
    rows = valuation().shares()
    assert [row["share"] for row in rows] == [0.75, 0.25, 0, None]
    assert (rows[0]["member"], rows[0]["sites"]) == ("A", "north, south")
    draws = np.random.default_rng(0).normal([3, 1, -1], [0.15, 0.1, 0.1], (20_000, 3)).clip(0)
    spread = np.std(draws[:, 0] / draws.sum(axis=1))
    assert (rows[0]["high"] - rows[0]["low"]) / 4 == pytest.approx(spread, rel=0.03)
    assert rows[2]["high"] == 0


def test_if_nobody_helped_nobody_has_a_share():
    rows = valuation(values=(-1.0, 0, 0, -2, np.nan)).shares()
    assert [row["share"] for row in rows] == [0, 0, 0, None]


def test_files_and_the_printed_table_keep_text_as_text(tmp_path):
    found = valuation()
    found.save(tmp_path / "pay.csv")
    found.save(str(tmp_path / "pay.json"))
    rows = list(csv.DictReader((tmp_path / "pay.csv").read_text().splitlines()))
    assert [rows[1][key] for key in ("member", "share", "skipped_rounds")] == [
        "'=1+1",
        "0.25",
        "3 7",
    ]
    saved = json.loads((tmp_path / "pay.json").read_text())
    assert (saved["version"], saved["skipped_rounds"]) == (1, [3, 7])
    assert saved["members"] == found.shares()
    assert saved["clients"][-1]["client"] == str(BIG)
    assert "\x1b" not in str(found) and "75.0%" in str(found) and "[3, 7]" in str(found)
    with pytest.raises(InputError, match=r"pay\.xlsx: .*\.csv or \.json"):
        found.save(tmp_path / "pay.xlsx")
