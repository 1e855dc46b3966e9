"""A ledger that a release wrote keeps its log, its stored answers and its spent budget."""

import json
import shutil
from pathlib import Path

import pytest

from flwr_fsm.errors import RefusalError
from flwr_fsm.privacy.ledger import DisclosureLedger
from tests.privacy.asking import APPS, ask, census

RELEASE = Path(__file__).with_name("0.2.0")


def test_the_ledger_opens_and_still_binds(tmp_path):
    copy = shutil.copy(RELEASE / "ledger.sqlite", tmp_path)
    config = {"fsm-name": "north", "fsm-epsilon": 1, "fsm-ledger": copy}
    log = DisclosureLedger(config).disclosures()
    assert [(e.site, e.run, e.kind, e.numbers, e.epsilon) for e in log] == [
        ("north", "11", "ranks", 2, None),
        ("north", "12", "counts", 4, 0.75),
    ]
    again = ask(config, census(0.75), APPS["own load"])
    assert again.tolist() == json.loads((RELEASE / "ledger-answer.json").read_text())
    with pytest.raises(RefusalError, match=r"0\.25 of its 1 is left"):
        ask(config, census(0.5), APPS["own load"])
