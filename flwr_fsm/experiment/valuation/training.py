"""A study of horizontal training: each estimator's values beside the truth."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np

from flwr_fsm.errors import InputError
from flwr_fsm.experiment.choices import Choice, choose
from flwr_fsm.experiment.settings import one_of
from flwr_fsm.experiment.valuation.data import TABLES
from flwr_fsm.experiment.valuation.federation import Federation, Population
from flwr_fsm.experiment.valuation.trial import TRUTH, Setup, Trial
from flwr_fsm.roster import Roster
from flwr_fsm.valuation import History, Valuation, value_history
from flwr_fsm.valuation.horizontal.backing import Credit
from flwr_fsm.valuation.horizontal.games import Game, GameName
from flwr_fsm.valuation.horizontal.value import ESTIMATORS
from flwr_fsm.valuation.shapley.values import all_coalitions


@dataclass(frozen=True)
class Training(Population, Setup):
    """A `Population`, and how it is valued."""

    dataset: Annotated[str, one_of("dataset", TABLES)] = "digits"
    game: GameName = "additive"
    credit: Credit = "backed"
    merge_duplicates: bool = False
    one_member: bool = False
    weighted: bool = False
    alone: bool = False
    truth: bool = True
    spectrum: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.spectrum and (self.clients > 12 or not self.truth):
            raise InputError("spectrum takes at most 12 clients, and needs truth = true")
        if (self.one_member or self.alone) and not self.twins:
            raise InputError("one_member and alone need twins = true")

    def estimator(self, name: str, options: Mapping[str, object]) -> Choice:
        return choose("estimator", name, ESTIMATORS, options)

    def run(self, estimators: list[Choice], seed: int, data_dir: Path | None) -> Trial:
        federation = Federation(self, TABLES[self.dataset](data_dir), seed)
        seen, loss = federation.train(), federation.loss
        roster = self._roster(federation, seen)

        def value(estimator: Choice) -> Valuation:
            return value_history(
                seen,
                loss,
                estimator(),
                roster=roster,
                credit=self.credit,
                merge_duplicates=self.merge_duplicates,
                game=self.game,
                seed=seed,
            )

        valuations = {each.label: value(each) for each in estimators}
        spectrum = single = None
        if self.truth:
            # The truth samples other permutations than the estimators, and more of them.
            full, budget = federation.everything(seen), max(1024, 150 * self.clients)
            valuations[TRUTH] = value_history(
                full,
                loss,
                "fedsv",
                roster=roster,
                credit="all",
                game=self.game,
                budget=budget,
                seed=seed + 1,
            )
            if self.spectrum:
                game, coalitions = Game(loss, full.layout, self.game), all_coalitions(self.clients)
                rows = [
                    game.utility(r.model, r.clients, r.updates)(coalitions) for r in full.rounds
                ]
                spectrum = np.linalg.svd(np.array(rows), compute_uv=False)
        if self.alone:
            fewer = replace(
                self, clients=self.clients - 1, twins=False, one_member=False, alone=False
            )
            single = fewer.run(estimators, seed, data_dir)
        sizes = federation.sizes if self.partition == "dirichlet" else None
        return Trial(federation.roles, valuations, federation.noise, spectrum, sizes, single)

    def _roster(self, federation: Federation, seen: History) -> Roster:
        nodes = seen.clients
        return Roster(
            {node: f"client {place}" for place, node in enumerate(nodes)},
            {nodes[1]: "client 0"} if self.one_member else {},
            dict(zip(nodes, federation.sizes.tolist(), strict=True)) if self.weighted else {},
        )
