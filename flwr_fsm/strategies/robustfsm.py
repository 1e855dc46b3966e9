"""RobustFSM as a Flower strategy."""

from collections.abc import Iterable
from typing import Unpack

from flwr_fsm.constraints import Constraint, FeasibleSets
from flwr_fsm.protocols.robustfsm import CoresetGreedy
from flwr_fsm.strategies.base import SelectionStrategy
from flwr_fsm.strategies.options import OptionValues


class RobustFSM(SelectionStrategy):
    """Continuous greedy on the most similar and the most diverse ballots; the sites pick one.

    From "RobustFSM: Submodular Maximization in Federated Setting with Malicious Clients".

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
        With both coresets, the final vote takes one more.
    step_size : float, optional
        By default 1 / `rounds`.
    coreset : {"both", "similar", "diverse"}
    coreset_fraction : float
        The share of the ballots that a coreset keeps.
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
        coreset: str = "both",
        coreset_fraction: float = 2 / 3,
        rounding: str = "top",
        gradient: str = "sampled",
        **options: Unpack[OptionValues],
    ) -> None:
        protocol = CoresetGreedy(
            FeasibleSets(num_items, rank, constraint, include, exclude),
            fraction=fraction_train,
            seed=seed,
            rounds=rounds,
            step_size=step_size,
            coreset=coreset,
            coreset_fraction=coreset_fraction,
            rounding=rounding,
            gradient=gradient,
        )
        super().__init__(protocol, **options)
