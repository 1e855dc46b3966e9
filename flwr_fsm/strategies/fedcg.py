"""FedCG as a Flower strategy."""

from collections.abc import Iterable
from typing import Unpack

from flwr_fsm.constraints import Constraint, FeasibleSets
from flwr_fsm.protocols.fedcg import ContinuousGreedy
from flwr_fsm.strategies.base import SelectionStrategy
from flwr_fsm.strategies.options import OptionValues


class FedCG(SelectionStrategy):
    """Federated continuous greedy (Rafiey, 2024): step towards the sites' best feasible sets.

    With the mean as its aggregator it trusts every site.

    Parameters
    ----------
    num_items : int
        The size of the catalogue.
    rank : int
        How many items to select.
    constraint : Quotas or Budget, optional
    include, exclude : iterable of int
        Items that must be in the selection, and items that must stay out.
    fraction_train : float
        The share of the sites asked in each round.
    seed : int
    rounds : int
    step_size : float, optional
        By default 1 / `rounds`.
    aggregator : {"mean", "median", "multi-krum", "nnm-median"}
    assumed_malicious : float
        The share of liars that Multi-Krum and nearest-neighbour mixing allow for.
    rounding : {"top", "pipage"}
    gradient : {"sampled", "exact"}
    **options
        `weights`, `timeout`, `checkpoint` and the other fields of `Options`.
    """

    def __init__(
        self,
        num_items: int,
        rank: int,
        *,
        constraint: Constraint | None = None,
        include: Iterable[int] = (),
        exclude: Iterable[int] = (),
        fraction_train: float = 1.0,
        seed: int = 0,
        rounds: int = 100,
        step_size: float | None = None,
        aggregator: str = "mean",
        assumed_malicious: float = 0.49,
        rounding: str = "top",
        gradient: str = "sampled",
        **options: Unpack[OptionValues],
    ) -> None:
        protocol = ContinuousGreedy(
            FeasibleSets(num_items, rank, constraint, include, exclude),
            fraction=fraction_train,
            seed=seed,
            rounds=rounds,
            step_size=step_size,
            aggregator=aggregator,
            assumed_malicious=assumed_malicious,
            rounding=rounding,
            gradient=gradient,
        )
        super().__init__(protocol, **options)
