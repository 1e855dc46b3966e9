"""ProportionalGreedy as a Flower strategy."""

from collections.abc import Iterable
from typing import Unpack

from flwr_fsm.constraints import Constraint, FeasibleSets
from flwr_fsm.protocols.proportional import Election
from flwr_fsm.strategies.base import SelectionStrategy
from flwr_fsm.strategies.options import OptionValues


class ProportionalGreedy(SelectionStrategy):
    """Greedy selection as a committee election: a bloc's say shrinks as it is served.

    Sites nominate items, then rank a shortlist. It needs no count of attackers and no tuning, and
    takes at most 30 rounds for ten items. `result.explanation` tells who backed each seat.

    Parameters
    ----------
    num_items : int
        The size of the catalogue.
    rank : int
        How many items to select.
    constraint : Quotas, Budget or Matroid, optional
    include, exclude : iterable of int
        Items that must be in the selection, and items that must stay out.
    fraction_train : float
        The share of the sites asked in each round. They take turns, so the rounds multiply.
    seed : int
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
        **options: Unpack[OptionValues],
    ) -> None:
        protocol = Election(
            FeasibleSets(num_items, rank, constraint, include, exclude),
            fraction=fraction_train,
            seed=seed,
        )
        super().__init__(protocol, **options)
