"""ProportionalGreedy as a Flower strategy."""

from flwr_fsm.protocols.proportional import Election
from flwr_fsm.strategies.standard import StandardStrategy


class ProportionalGreedy(StandardStrategy):
    """Greedy selection as a committee election: a bloc's say shrinks as it is served.

    Sites nominate items, then rank a shortlist. It needs no count of attackers and no tuning, and
    takes at most 30 rounds for ten items. `result.explanation` tells who backed each seat. It
    takes the parameters of `StandardStrategy`.
    """

    algorithm = Election
