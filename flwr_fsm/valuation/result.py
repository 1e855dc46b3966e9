"""What every kind of valuation returns."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flwr_fsm.arrays import Floats, Items
from flwr_fsm.errors import InputError
from flwr_fsm.roster import Roster
from flwr_fsm.sheets import Row, csv_bytes, text_lines
from flwr_fsm.storage import atomic_write

FORMAT = 1
_STYLES = {"share": ".1%", "low": ".1%", "high": ".1%", "value": ".4g", "stderr": ".2g"}


@dataclass(frozen=True, eq=False)
class Valuation:
    """What each client was worth. Print it for a table of each member's share.

    ``valuation[client]`` is a client's value, or None if it has none. A member's name works too.
    """

    clients: Sequence[int]
    """Node ids, or under `simulate` the clients' positions, sorted. The arrays follow them."""
    values: Floats
    """NaN for a client that is unvalued."""
    stderr: Floats
    """The standard error from sampling coalitions and predicting absent clients; NaN if unknown."""
    replies: Items
    """In how many rounds each client sent something usable."""
    failures: Items
    """In how many rounds it was asked and did not."""
    evaluations: int
    """How many coalitions were scored."""
    skipped_rounds: tuple[int, ...] = ()
    """The rounds left out because a loss was not finite."""
    roster: Roster | None = None
    """Names the clients and their members. A client that it lacks is a member of its own."""
    unbacked: tuple[int, ...] = ()
    """The clients that showed no sign of data, and are paid only for what was new."""
    duplicates: tuple[tuple[int, ...], ...] = ()
    """Groups of clients, of more than one member, that seem to hold the same data."""

    def __getitem__(self, client: int | str) -> float | None:
        return _sum(self.values[self._places(client)])

    def __contains__(self, client: object) -> bool:
        return client in (self._members() if isinstance(client, str) else self.clients)

    def __iter__(self) -> Iterator[int]:
        return iter(self.clients)

    def __len__(self) -> int:
        return len(self.clients)

    @property
    def unvalued(self) -> list[int]:
        """The clients about which nothing is known."""
        return [client for client, v in zip(self.clients, self.values, strict=True) if np.isnan(v)]

    @property
    def total(self) -> float:
        """The sum of all values."""
        return float(np.nansum(self.values))

    def rows(self) -> list[Row]:
        """Return one dict of JSON values a client, the most valuable first."""
        order = np.argsort(-self.values, kind="stable").tolist()
        return [{"client": self.clients[place], **self._sums([place])} for place in order]

    def shares(self) -> list[Row]:
        """Return one dict of JSON values a member, the most valuable first.

        A `share` is the member's part of all positive values, so the shares sum to 1 unless
        nobody helped. It lies between `low` and `high`, two standard errors on either side.
        """
        members = self._members()
        sums = [self._sums(places) for places in members.values()]
        values, errors = (np.array([s[key] for s in sums], float) for key in ("value", "stderr"))
        rows = [
            {
                "member": member,
                **dict(zip(("share", "low", "high"), map(_sum, shares[:, None]), strict=True)),
                **own,
                "sites": ", ".join(self._site(self.clients[place]) for place in places),
                "note": "; ".join(self._notes(places)),
            }
            for (member, places), own, shares in zip(
                members.items(), sums, _shares(values, errors), strict=True
            )
        ]
        return [rows[place] for place in np.argsort(-values, kind="stable")]

    def to_json(self) -> str:
        """Return `shares`, `rows` and the rounds left out. Node ids are text: they have 64 bits."""
        clients = [
            row | {"client": str(row["client"]), "site": self._site(row["client"])}
            for row in self.rows()
        ]
        totals = {"total": self.total, "skipped_rounds": self.skipped_rounds}
        return json.dumps(
            {"version": FORMAT, **totals, "members": self.shares(), "clients": clients}, indent=1
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `shares` to a ``.csv`` file, or `to_json` to a ``.json`` file."""
        path = Path(path).expanduser()
        if path.suffix.lower() == ".json":
            content = self.to_json().encode()
        elif path.suffix.lower() == ".csv":
            common = {"skipped_rounds": " ".join(map(str, self.skipped_rounds)), "version": FORMAT}
            content = csv_bytes([row | common for row in self.shares() or [{}]])
        else:
            raise InputError(f"{path}: a valuation is saved as .csv or .json")
        with atomic_write(path, shared=True) as file:
            file.write(content)

    def __str__(self) -> str:
        rows = self.shares()
        if all(row["sites"] == row["member"] for row in rows):
            rows = [{key: row[key] for key in row if key != "sites"} for row in rows]
        lines = text_lines(rows, _STYLES) if rows else ["No client took part."]
        if self.skipped_rounds:
            lines.append(f"Left out, as a loss was not finite: rounds {list(self.skipped_rounds)}")
        return "\n".join(lines)

    def _site(self, client: int) -> str:
        return (self.roster.names if self.roster else {}).get(client, f"node {client}")

    def _members(self) -> dict[str, list[int]]:
        """Return the places of each member's clients."""
        named: Mapping[int, str] = self.roster.members if self.roster else {}
        members: dict[str, list[int]] = {}
        for place, client in enumerate(self.clients):
            members.setdefault(named.get(client, self._site(client)), []).append(place)
        return members

    def _places(self, client: int | str) -> list[int]:
        if client not in self:
            raise KeyError(client)
        return self._members()[client] if isinstance(client, str) else [self.clients.index(client)]

    def _sums(self, places: list[int]) -> Row:
        # One member's clients share one value, so their errors add up in full.
        return {
            "value": _sum(self.values[places]),
            "stderr": _sum(self.stderr[places]),
            "replies": int(self.replies[places].sum()),
            "failures": int(self.failures[places].sum()),
        }

    def _notes(self, places: list[int]) -> Iterator[str]:
        own = [self.clients[place] for place in places]
        for client, value in zip(own, self.values[places], strict=True):
            who = f"{self._site(client)}: " if len(own) > 1 else ""
            if self.roster and client not in self.roster.names:
                yield "not on the roster"
            if np.isnan(value):
                yield f"{who}unvalued"
            elif client in self.unbacked:
                yield f"{who}no sign of data"
            for group in (group for group in self.duplicates if client in group):
                others = ", ".join(self._site(other) for other in group if other not in own)
                yield f"{who}same data as {others}?"


def relative_difference(first: float, second: float) -> float:
    """Return |a − b| / max(|a|, |b|): 0 for equal values, above 1 for opposite signs."""
    return abs(first - second) / (max(abs(first), abs(second)) or 1.0)


def _shares(values: Floats, errors: Floats) -> Floats:
    """Return members × (share, low, high). Members' errors count as independent."""
    total = np.nansum(values.clip(0))
    if not total:
        return np.outer(0 * np.abs(values), np.ones(3))
    shares, variances = values.clip(0) / total, errors**2
    near = np.where(values + 2 * errors > 0, variances, 0)
    others = near.sum() - near
    half = 2 * np.sqrt((1 - shares) ** 2 * variances + shares**2 * others.clip(0))
    return np.asarray((np.column_stack([values, values - half, values + half]) / total).clip(0, 1))


def _sum(numbers: Floats) -> float | None:
    return None if np.isnan(numbers).all() else float(np.nansum(numbers))
