"""One simulated run with its valuations, and the measures that compare them with the truth."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import SupportsFloat

import numpy as np
from scipy.stats import spearmanr

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.experiment.choices import Choice
from flwr_fsm.experiment.settings import Checked
from flwr_fsm.valuation import Valuation, relative_difference

TRUTH = "truth"
ORDINARY, TWIN, FREE_RIDER = "ordinary", "twin", "free rider"


@dataclass(frozen=True, eq=False)
class Trial:
    """All arrays follow the order of the clients' partitions."""

    roles: list[str]
    valuations: dict[str, Valuation]
    """By estimator. `TRUTH` is the valuation of a server that saw everything."""
    noise: Floats | None = None
    """The share of each client's records that is noisy."""
    spectrum: Floats | None = None
    """The singular values of the full utility matrix."""
    sizes: Items | None = None
    """Each client's number of records, where they differ."""
    single: "Trial | None" = None
    """The same run without the second twin."""

    def measures(self, estimator: str) -> dict[str, float]:
        """Score one valuation. An unvalued client counts as 0, as it does in FedSV's paper."""
        valuation = self.valuations[estimator]
        values, roles = np.nan_to_num(valuation.values), np.array(self.roles)
        honest = roles != FREE_RIDER if ORDINARY in self.roles else np.ones(len(roles), bool)
        found: dict[str, SupportsFloat] = {}
        if TRUTH in self.valuations and estimator != TRUTH:
            truth = self.valuations[TRUTH].values
            errors = np.abs(values - truth)[honest]
            found["spearman"] = _spearman(values[honest], truth[honest])
            found["error"] = np.linalg.norm(errors) / np.linalg.norm(truth[honest])
            if np.nansum(valuation.stderr):
                found["within 2 s.e."] = np.mean(errors <= 2 * valuation.stderr[honest])
        if self.sizes is not None:
            found["evaluations"] = valuation.evaluations
            if estimator == TRUTH:
                found["size spearman"] = _spearman(values[honest], self.sizes[honest])
            else:
                found["honest unbacked"] = np.isin(valuation.clients, valuation.unbacked)[
                    honest
                ].mean()
                groups = valuation.duplicates
                twins = tuple(valuation.clients[:2]) if TWIN in self.roles else ()
                found["false duplicates"] = sum(group != twins for group in groups)
                if twins:
                    found["twins flagged"] = twins in groups
        if self.single is not None:
            found["twins' pay"] = _pay(valuation)[roles == TWIN].sum()
            found["pay alone"] = _pay(self.single.valuations[estimator])[0]
        if not honest.all():
            found["rider's pay / equal"] = _pay(valuation)[~honest].mean() * len(roles)
        if estimator == TRUTH and self.spectrum is not None:
            found["rank at 1%"] = np.count_nonzero(self.spectrum > 0.01 * self.spectrum[0])
        if TWIN in self.roles:
            found["twins' d"] = difference = relative_difference(*values[roles == TWIN])
            found["P(d > 0.5)"] = difference > 0.5
        if self.noise is not None and len(set(self.noise)) > 2:
            found["noise spearman"] = _spearman(values, -self.noise)
        for role in sorted(set(self.roles) - {ORDINARY, TWIN}):
            own = roles == role
            found[f"{role} share"] = values[own].sum() / (np.abs(values).sum() or 1.0)
            if role in ("attacker", "flipped"):
                shared = own[np.argsort(values, kind="stable")[: own.sum()]].sum()
                found["jaccard of lowest"] = shared / (2 * own.sum() - shared)
        return {name: float(value) for name, value in found.items()}


@dataclass(frozen=True)
class Setup(Checked, ABC):
    """The settings of one kind of run. Its fields are the keys of a study's file."""

    @abstractmethod
    def estimator(self, name: str, options: Mapping[str, object]) -> Choice:
        """Return the estimator of this kind of run that is called `name`."""

    @abstractmethod
    def run(self, estimators: list[Choice], seed: int, data_dir: Path | None) -> Trial:
        """Simulate one run on Flower, and value it in each way."""


def _pay(valuation: Valuation) -> Floats:
    """Return each client's share of all positive values."""
    positive = np.nan_to_num(valuation.values).clip(0)
    return np.asarray(positive / (positive.sum() or 1.0))


def _spearman(first: Floats, second: Floats) -> float:
    return float(spearmanr(first, second).statistic) if np.ptp(first) and np.ptp(second) else 0.0
