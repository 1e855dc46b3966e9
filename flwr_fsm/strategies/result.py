"""What a run gives back."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flwr.serverapp.strategy import Result

from flwr_fsm.storage import atomic_write


@dataclass
class Site:
    """What the server knows of one node."""

    node: int
    """Its identity: the node id, or under `simulate` the client's position."""
    name: str = ""
    """What the roster calls it, or else what it calls itself."""
    valid: int = 0
    invalid: int = 0
    missing: int = 0
    """Requests that ended in an error or a timeout."""
    problem: str = ""
    """The cause of its last failure."""
    member: str = ""
    """The organisation that runs it, if there is a roster."""

    def __str__(self) -> str:
        return f"node {self.node}" + (f" ({self.name!r})" if self.name else "")


@dataclass
class Round:
    """One exchange of messages. A round that is asked again appears again."""

    server_round: int
    selection: list[int]
    """The selection as it stood afterwards."""
    valid: int
    invalid: int
    missing: int
    """The sites that failed, timed out or had left."""
    bytes_sent: int
    """In the arrays of all requests."""
    bytes_received: int
    counted: bool
    """False if the round was then asked again."""

    def tallies(self) -> dict[str, Any]:
        """Return the counts, as Flower's metrics."""
        return {name: int(n) for name, n in vars(self).items() if name != "selection"}


@dataclass(repr=False)
class SelectionResult(Result):
    """A Flower `Result`, with the selection and how it came about.

    Attributes
    ----------
    selection : list of int
        Indices into the catalogue. `arrays` holds them too, under ``"selection"``.
    ids : list
        The same items by their ids, if the strategy was given the `catalogue`; else the indices.
    history : list of Round
    sites : list of Site
        The sites that passed the roll call, by voter number.
    refused : list of Site
        The nodes that never did, each with its `problem`.
    missing : list of Site
        Every site that should have had a say and had none, or only in some rounds: it never
        connected, was refused, joined late, left or failed. Its `problem` says which.
    explanation : dict
        The strategy's evidence, as JSON values. With `name_backers`, each list under ``"voters"``
        holds a node and a name for each site.
    """

    selection: list[int] = field(default_factory=list)
    ids: list[int | str] = field(default_factory=list)
    history: list[Round] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    refused: list[Site] = field(default_factory=list)
    explanation: dict[str, Any] = field(default_factory=dict)
    missing: list[Site] = field(default_factory=list)

    @property
    def rounds(self) -> int:
        """The exchanges of messages used, roll calls aside."""
        return len(self.history)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result as JSON."""
        document = {
            "version": 1,
            "selection": self.selection,
            "ids": self.ids,
            "rounds": self.rounds,
            "sites": self.sites,
            "refused": self.refused,
            "missing": self.missing,
            "history": self.history,
            "explanation": self.explanation,
        }
        with atomic_write(Path(path).expanduser(), shared=True) as file:
            file.write(json.dumps(document, default=_as_json).encode() + b"\n")

    def __repr__(self) -> str:
        return (
            f"SelectionResult(selection={self.selection}, rounds={self.rounds}, "
            f"{len(self.sites)} sites, {len(self.missing)} missing)"
        )


def _as_json(entry: Site | Round) -> dict[str, Any]:
    return {key: value for key, value in vars(entry).items() if key != "member" or value}


def problems(sites: Iterable[Site], most: int = 5) -> str:
    """Return one line for each of the commonest problems, naming a site that had it."""
    troubled = [site for site in sites if site.problem]
    first = {site.problem: site for site in reversed(troubled)}
    return "".join(
        f"\n  {first[problem]}{f' and {count - 1} more' if count > 1 else ''}: {problem}"
        for problem, count in Counter(site.problem for site in troubled).most_common(most)
    )
