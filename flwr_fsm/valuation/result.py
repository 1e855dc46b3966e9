"""What every kind of valuation returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Items


@dataclass(frozen=True, eq=False)
class Valuation:
    """What each client was worth. ``valuation[client]`` is its value, or None if it has none."""

    clients: Sequence[int]
    """Node ids, or under `simulate` the clients' positions, sorted. The arrays follow them."""
    values: Floats
    """NaN for a client that is unvalued."""
    stderr: Floats
    """The standard error from sampling coalitions and from predicting absent clients."""
    replies: Items
    """In how many rounds each client sent something usable."""
    failures: Items
    """In how many rounds it was asked and did not."""
    evaluations: int
    """How many coalitions were scored."""
    skipped_rounds: tuple[int, ...] = ()
    """The rounds left out because a loss was not finite."""

    def __getitem__(self, client: int) -> float | None:
        if client not in self.clients:
            raise KeyError(client)
        return _number(self.values[self.clients.index(client)])

    @property
    def unvalued(self) -> list[int]:
        """The clients about which nothing is known."""
        return [client for client, v in zip(self.clients, self.values, strict=True) if np.isnan(v)]

    @property
    def total(self) -> float:
        """The sum of all values."""
        return float(np.nansum(self.values))

    def rows(self) -> list[dict[str, Any]]:
        """Return one dict of JSON values a client, the most valuable first."""
        return [
            {
                "client": self.clients[place],
                "value": _number(self.values[place]),
                "stderr": _number(self.stderr[place]),
                "replies": int(self.replies[place]),
                "failures": int(self.failures[place]),
            }
            for place in np.argsort(-self.values, kind="stable")
        ]

    def __str__(self) -> str:
        lines = [f"{'client':>20} {'value':>10} {'stderr':>9} {'replies':>8} {'failures':>9}"]
        for row in self.rows():
            worth = f"{'unvalued':>10} {'':>9}"
            if row["value"] is not None:
                worth = f"{row['value']:>10.4g} {row['stderr']:>9.2g}"
            lines.append(f"{row['client']:>20} {worth} {row['replies']:>8} {row['failures']:>9}")
        if self.skipped_rounds:
            lines.append(f"Left out, as a loss was not finite: rounds {list(self.skipped_rounds)}")
        return "\n".join(lines)


def relative_difference(first: float, second: float) -> float:
    """Return |a − b| / max(|a|, |b|): 0 for equal values, above 1 for opposite signs."""
    return abs(first - second) / (max(abs(first), abs(second)) or 1.0)


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
