"""What the server keeps about a site between rounds."""

import logging
from dataclasses import dataclass, fields

from flwr_fsm import wire
from flwr_fsm.flower_internals import error_text
from flwr_fsm.strategies.faults import lasting
from flwr_fsm.strategies.links import SILENCE
from flwr_fsm.strategies.result import Site

logger = logging.getLogger("flwr.fsm")

RESTING = wire.Failure(*SILENCE)
"""Stands for the answer of a site that keeps timing out, in a round in which it is not asked."""


@dataclass
class Member(Site):
    """A site, and how it has behaved."""

    seed: int = 0
    strikes: int = 0
    """Timeouts in a row, or, before it is admitted, failed roll calls."""
    due: int = 0
    """The first round in which it is worth asking again."""
    deliveries: int = 0
    lacks_catalogue: bool = False
    raised: bool = False
    """Whether its last answer was an error of its own."""
    stuck: bool = False
    """Whether its last answer was a failure that asking again cannot mend."""
    lapsed: bool = False
    """Whether some round was counted without it, though it should have had a say."""

    def note(self, failure: wire.Failure | None, server_round: int) -> None:
        """Keep count of how it answered a round."""
        if failure is None:
            self.valid, self.raised, self.stuck = self.valid + 1, False, False
        else:
            before = self.problem
            self.record(failure)
            if self.problem != before:
                logger.warning("No ballot from %s: %s", self, self.problem)
        if failure is SILENCE:
            self.strike(server_round)
        elif failure is not RESTING:
            self.strikes = self.due = 0

    def record(self, failure: wire.Failure) -> None:
        self.invalid += failure.kind == "invalid"
        self.missing += failure.kind != "invalid"
        explained = lasting(failure)
        self.problem, self.stuck = explained or error_text(failure.reason), explained is not None
        self.raised = failure.kind == "error"
        self.lacks_catalogue = wire.NO_CATALOGUE in failure.reason

    def strike(self, server_round: int) -> None:
        """Ask ever more rarely, so that a site that hangs does not cost a timeout every round."""
        self.due = server_round + 2 ** min(self.strikes, 6)
        self.strikes += 1

    def public(self) -> Site:
        return Site(*(getattr(self, name) for name in _PUBLIC))


_PUBLIC = [field.name for field in fields(Site)]
