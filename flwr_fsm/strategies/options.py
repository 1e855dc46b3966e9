"""The settings that every strategy shares: who may vote, how long to wait, what to save."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from flwr_fsm.arrays import Floats
from flwr_fsm.checks import as_amounts, as_count
from flwr_fsm.errors import InputError
from flwr_fsm.roster import Roster, check_roster

if TYPE_CHECKING:
    from flwr_fsm.data.catalogue import Catalogue

Weights: TypeAlias = Mapping[int, float] | Sequence[float] | Floats
PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Options:
    """How a strategy treats its sites.

    Attributes
    ----------
    roster : Roster, optional
        The sites by node id, or under `simulate` by position. The run waits for them, weighs and
        names them as it says, and gives no other node a vote.
    weights : mapping or sequence, optional
        In place of a roster, only the weights: by node id, or under `simulate` by position.
        By default all weigh 1.
    catalogue : Catalogue, optional
        The items to select from. It is sent, once, to each site that holds no catalogue; a site
        that holds another has no vote. The result then gives the selected items' ids too.
    fingerprint : str, optional
        Without `catalogue`, the fingerprint that a site's must have. By default, most sites'.
    min_available_nodes : int
        How many sites must pass the roll call before the first round.
    quorum : float
        The share of the invited sites that must cast a valid ballot for a round to count, and
        the share of the expected sites that must pass the roll call and stay connected.
        `FederatedGreedy` and `Census` need answers from this share of all the expected sites.
    max_retries : int
        How often a round with no quorum is asked again before the run fails.
    timeout : float
        Seconds to wait for the replies of one round.
    connect_timeout : float
        Seconds to wait for nodes to connect. The wait is never longer than `timeout`.
    settle_time : float
        With no roster or weights, the run opens once no new node has connected for so many seconds.
    secure_aggregation : bool
        Run every round under SecAgg+, so that the server sees only the mean ballot. It can then
        check no ballot, so this is for sites that are trusted.
    checkpoint : path, optional
        A file that is rewritten after every round. A run that was cut short continues from it.
    output : path, optional
        A JSON file for the result.
    name_backers : bool, optional
        Whether the result says which sites backed each item, which tells much about their records.
        By default only a simulation's does.
    """

    weights: Weights | None = None
    catalogue: "Catalogue | None" = None
    fingerprint: str | None = None
    min_available_nodes: int = 2
    quorum: float = 0.5
    max_retries: int = 3
    timeout: float = 600.0
    connect_timeout: float = 60.0
    secure_aggregation: bool = False
    checkpoint: PathLike | None = None
    output: PathLike | None = None
    roster: Roster | None = None
    settle_time: float = 10.0
    name_backers: bool | None = None

    def __post_init__(self) -> None:
        as_count(self.min_available_nodes, "min_available_nodes")
        if not 0 < self.quorum <= 1:
            raise InputError(f"quorum must be above 0 and at most 1, not {self.quorum}")
        if not isinstance(self.max_retries, int) or self.max_retries < 0:
            raise InputError(f"max_retries must be 0 or more, not {self.max_retries}")
        for name in ("timeout", "connect_timeout"):
            if not 0 < (seconds := getattr(self, name)) < math.inf:
                raise InputError(f"{name} must be a finite number of seconds, not {seconds}")
        if not 0 <= self.settle_time < math.inf:
            raise InputError(f"settle_time must be 0 or more seconds, not {self.settle_time}")
        check_roster(self.roster)
        if self.roster and self.weights is not None:
            raise InputError("give a roster or weights, not both")
        if self.catalogue is not None and not hasattr(self.catalogue, "to_arrays"):
            raise InputError("catalogue must be a Catalogue, such as load_catalogue(path) returns")
        if self.catalogue is not None and self.fingerprint is not None:
            raise InputError("give a catalogue or a fingerprint, not both")
        for name in ("checkpoint", "output"):
            if (path := getattr(self, name)) is not None and Path(path).expanduser().is_dir():
                raise InputError(f"{name} must name a file, but {str(path)!r} is a folder")
        weights = self.site_weights
        if isinstance(weights, Mapping):
            if any(isinstance(node, str) for node in weights):
                raise InputError("weights are keyed by node id: a site can claim any name")
            weights = list(weights.values())
        levels = {1.0} if weights is None else set(as_amounts(weights, "weights")) - {0}
        if not levels:
            raise InputError("weights must give some site a weight above 0")
        if self.secure_aggregation and len(levels) > 1:
            raise InputError("secure aggregation adds ballots up unseen, so it cannot weigh them")

    @property
    def site_weights(self) -> Weights | None:
        """The roster's weights, or else `weights`."""
        return self.roster.weights if self.roster else self.weights

    @cached_property
    def listed(self) -> frozenset[int]:
        """The nodes that the operator has given a vote: none, if any node may take part."""
        weights = self.site_weights
        return frozenset(filter(weights.get, weights) if isinstance(weights, Mapping) else ())

    @property
    def patience(self) -> float:
        """The longest wait for nodes, in seconds."""
        return min(self.connect_timeout, self.timeout)

    def for_simulation(self, num_clients: int) -> "Options":
        """Return these options for clients that are all connected, and known by position."""
        if self.roster and self.listed != set(range(num_clients)):
            raise InputError(
                f"in a simulation a roster's nodes are the positions, 0 to {num_clients - 1}"
            )
        weights = self.weights
        if weights is not None:
            weights = dict(weights if isinstance(weights, Mapping) else enumerate(weights))
            if weights.keys() != set(range(num_clients)):
                raise InputError(f"weights must have one entry for each of {num_clients} clients")
        voters = num_clients if weights is None else sum(map(bool, weights.values()))
        fewest = min(self.min_available_nodes, voters)
        named = self.name_backers is not False
        return replace(self, weights=weights, min_available_nodes=fewest, name_backers=named)

    def needed(self, asked: int) -> int:
        """Return how many of `asked` sites make a quorum."""
        return max(1, math.ceil(self.quorum * asked - 1e-9))
