"""Many coalitions at once, each as a mix of its members' updates."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from flwr_fsm.arrays import Floats, Mask


class Mixes(NamedTuple):
    """In row k, the model moves by ``scales[k]`` × the sum of each member's share × update."""

    members: Mask
    """Coalitions × clients."""
    shares: Floats
    scales: Floats

    def dense(self) -> Floats:
        """Return the factor of each update, coalitions × clients."""
        return np.asarray(self.members * self.shares * self.scales[:, None])

    def part(self, start: int, stop: int) -> "Mixes":
        return Mixes(self.members[start:stop], self.shares, self.scales[start:stop])

    def map(self, score: Callable[["Mixes"], ArrayLike], batch_size: int) -> Floats:
        """Return the scores of all rows, asked for in batches."""
        starts = range(0, len(self.members), batch_size)
        scores = (score(self.part(start, start + batch_size)) for start in starts)
        return np.concatenate([np.asarray(each, dtype=float).ravel() for each in scores])


Losses: TypeAlias = Callable[[Mixes], Floats]
