"""A new strategy is one small file and one line in STRATEGIES."""

import inspect

import numpy as np
import pytest

from flwr_fsm import FedCG, select
from flwr_fsm.errors import InputError
from flwr_fsm.experiment.valuation.study import make_study
from flwr_fsm.protocols.base import Protocol
from flwr_fsm.protocols.requests import VoteRequest
from flwr_fsm.strategies import STRATEGIES, StandardStrategy
from strategies.settings import own_options


class Shifted(Protocol):
    def __init__(self, feasible, *, first=2, **shared):
        super().__init__(feasible, **shared)
        self.first = first

    max_rounds = 1

    @property
    def selection(self):
        return self.first + np.arange(self.feasible.rank)

    def request(self):
        return VoteRequest(0, (self.selection,))

    def _count(self, ballots, weights):
        pass


class Mine(StandardStrategy):
    algorithm = Shifted


def test_a_strategy_with_no_rounds_serves_every_command(monkeypatch):
    monkeypatch.setitem(STRATEGIES, "mine", Mine)
    assert select(np.eye(5), [np.eye(5)], 2, strategy="mine").indices == [2, 3]
    assert own_options({"rounds": 3}, "mine") == {}
    study = make_study({"kind": "selection", "strategy": "mine", "attack": "none", "clients": 2})
    assert len(study.run(None, lambda: None)) == 1


def test_its_signature_lists_every_option_and_a_wrong_one_is_named():
    assert {"rank", "first", "timeout"} <= inspect.signature(Mine).parameters.keys()
    assert inspect.signature(FedCG).parameters["rounds"].default == 100
    with pytest.raises(InputError, match="Did you mean 'first'"):
        Mine(5, 2, frist=1)
