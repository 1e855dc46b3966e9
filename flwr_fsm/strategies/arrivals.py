"""How long a run waits for nodes before it opens."""

import time
from collections.abc import Collection

from flwr_fsm.strategies.links import Link, wait_until
from flwr_fsm.strategies.options import Options


class Arrivals:
    """Waits for the listed sites; with no list, until nodes have stopped connecting."""

    def __init__(self, link: Link, options: Options) -> None:
        self._link, self._options = link, options
        self._seen: set[int] = set()
        self._last = time.monotonic()
        self._deadline = self._last + options.patience

    @property
    def closed(self) -> bool:
        return time.monotonic() >= self._deadline

    def first(self) -> Collection[int]:
        """Return the nodes, once there are enough for a roll call."""
        listed, fewest = self._options.listed, self._options.min_available_nodes
        nodes = wait_until(
            self._link,
            lambda nodes: len(nodes) >= fewest and listed.issubset(nodes),
            self._deadline,
        )
        self._note(nodes)
        return nodes

    def stragglers(self) -> Collection[int]:
        """Return the nodes, as soon as there is a new one or none is to be expected."""
        options = self._options
        quiet = 0.0 if options.listed or self._link.complete else options.settle_time
        deadline = min(self._deadline, self._last + quiet)
        return wait_until(self._link, self._note, deadline)

    def look(self) -> Collection[int]:
        """Return the nodes as they are."""
        self._note(nodes := self._link.nodes())
        return nodes

    def _note(self, nodes: Collection[int]) -> bool:
        if new := not self._seen.issuperset(nodes):
            self._seen.update(nodes)
            self._last = time.monotonic()
        return new
