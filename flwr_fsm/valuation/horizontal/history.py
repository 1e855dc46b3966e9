"""What a training run leaves for valuation: each round's model, and the updates that came back."""

import copy
import errno
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from flwr_fsm.arrays import Floats, Mask
from flwr_fsm.storage import cache_dir
from flwr_fsm.valuation.horizontal.layout import Model, ModelLayout

MAX_LENGTH_RATIO = 100.0
"""An update is set aside if it is longer than the model, and this many times longer than the
median update of every round so far."""


@dataclass(frozen=True, eq=False)
class TrainingRound:
    """One round of training. Clients are known by their node ids."""

    model: Floats
    """The global model that was sent out, flattened."""
    clients: tuple[int, ...]
    """Those who sent a usable update."""
    updates: Floats
    """Their models less `model`, one a row."""
    absent: tuple[int, ...]
    """Those who were connected, but not asked."""
    failed: tuple[int, ...]
    """Those who were asked, and sent nothing usable."""
    surveyed: tuple[int, ...] = ()
    """Those of `clients` who were asked for valuation only, unknown to the strategy."""


class History:
    """The rounds of one training run.

    Parameters
    ----------
    model
        The initial model, which fixes the names and shapes of the arrays.
    max_memory
        Bytes to keep in memory. Later rounds go to an unnamed file, which vanishes with the
        process.
    directory
        Where that file lies. The default is the cache folder, as /tmp is often held in memory.
    """

    def __init__(
        self, model: Model, *, max_memory: int = 2**29, directory: str | Path | None = None
    ) -> None:
        if directory is not None:
            Path(directory).mkdir(parents=True, exist_ok=True)
        self.layout = ModelLayout(model)
        self.rounds: list[TrainingRound] = []
        self.max_memory = max_memory
        self.directory = directory
        self._row_bytes = self.layout.size * self.layout.dtype.itemsize
        self._kept = 0
        self._spare = self.allocate(0)
        self._typical = 0.0

    @property
    def clients(self) -> list[int]:
        """Every client that was ever connected, sorted."""
        return sorted({c for r in self.rounds for c in (*r.clients, *r.absent, *r.failed)})

    def add(
        self,
        model: Model,
        trained: Mapping[int, Model],
        absent: Iterable[int] = (),
        failed: Iterable[int] = (),
        surveyed: Collection[int] = (),
    ) -> None:
        """Record a round: the model sent out, and the model that each client sent back.

        An update that is not finite, or absurdly long, counts as failed.
        """
        clients = sorted(trained)
        rows = self._keep(len(clients) + 1)
        start, updates = rows[0], rows[1:]
        start[:] = self.layout.flatten(model)
        with np.errstate(over="ignore", invalid="ignore"):
            for row, client in zip(updates, clients, strict=True):
                np.subtract(self.layout.flatten(trained[client]), start, out=row)
            lengths = np.array([np.linalg.norm(row) for row in updates])
        usable = np.flatnonzero(self._plausible(lengths, start))
        for place, source in enumerate(usable):
            updates[place] = updates[source]
        kept = tuple(clients[source] for source in usable)
        lost = tuple(sorted({*failed, *clients} - {*kept}))
        extra = tuple(client for client in kept if client in surveyed)
        self.rounds.append(
            TrainingRound(start, kept, updates[: len(kept)], tuple(sorted(absent)), lost, extra)
        )

    def edited(self, updates: Iterable[tuple[TrainingRound, Floats | None]]) -> "History":
        """Return a history of these rounds, each with a copy of other updates if it has any."""
        other = copy.copy(self)
        other.rounds, other._spare = [], self.allocate(0)
        for round_, changed in updates:
            if changed is not None:
                round_ = replace(round_, updates=other._keep(len(changed)))
                round_.updates[:] = changed
            other.rounds.append(round_)
        return other

    def among(self, round_: TrainingRound, clients: Collection[int]) -> TrainingRound:
        """Return `round_` as if only these `clients` had been connected."""
        rows = [row for row, client in enumerate(round_.clients) if client in clients]
        updates = round_.updates
        if len(rows) < len(updates):
            updates = np.take(updates, rows, axis=0, out=self.allocate(len(rows)), mode="clip")
        lists: dict[str, Any] = {
            name: tuple(client for client in getattr(round_, name) if client in clients)
            for name in ("clients", "absent", "failed", "surveyed")
        }
        return replace(round_, updates=updates, **lists)

    def allocate(self, num_rows: int) -> Floats:
        """Return zeroed room for that many flattened models, on disk if memory is used up."""
        if self._fits(num_rows):
            return np.zeros((num_rows, self.layout.size), self.layout.dtype)
        self._check_disk(num_rows)
        return self._file(num_rows)

    def _keep(self, num_rows: int) -> Floats:
        """Return lasting room. Each file is as large as all before it, so that few stay open."""
        if self._fits(num_rows):
            rows = self.allocate(num_rows)
        else:
            self._check_disk(num_rows)
            if len(self._spare) < num_rows:
                self._spare = self._file(max(num_rows, self._kept))
            rows, self._spare = self._spare[:num_rows], self._spare[num_rows:]
        self._kept += num_rows
        return rows

    def _fits(self, num_rows: int) -> bool:
        return not num_rows or (self._kept + num_rows) * self._row_bytes <= self.max_memory

    def _check_disk(self, num_rows: int) -> None:
        """Raise now: writing to a mapped file on a full disk would kill the process."""
        if shutil.disk_usage(self._folder()).free < num_rows * self._row_bytes:
            raise OSError(errno.ENOSPC, "no room for the clients' updates", str(self._folder()))

    def _file(self, num_rows: int) -> Floats:
        with tempfile.TemporaryFile(dir=self._folder()) as file:
            return np.memmap(file, self.layout.dtype, "w+", shape=(num_rows, self.layout.size))

    def _folder(self) -> Path:
        return Path(self.directory or cache_dir("valuation"))

    def _plausible(self, lengths: Floats, model: Floats) -> Mask:
        finite = np.isfinite(lengths)
        moving = np.sort(lengths[finite & (lengths > 0)])
        if len(moving) >= 3:
            self._typical = max(self._typical, float(moving[len(moving) // 2]))
        limit = max(MAX_LENGTH_RATIO * self._typical, float(np.linalg.norm(model.astype(float))))
        return finite & (lengths <= limit) if self._typical else finite
