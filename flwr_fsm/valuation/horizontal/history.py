"""What a training run leaves for valuation: each round's model, and the updates that came back."""

import errno
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from flwr_fsm.arrays import Floats, Mask
from flwr_fsm.errors import InputError
from flwr_fsm.storage import cache_dir

Model: TypeAlias = dict[str, NDArray[Any]]

MAX_LENGTH_RATIO = 100.0
"""An update is set aside if it is longer than the model, and this many times longer than the
median update of every round so far."""


class ModelLayout:
    """Maps a model's floating-point arrays to one vector and back.

    Other arrays, such as the step counters of batch normalisation, keep their first values.
    """

    def __init__(self, model: Model) -> None:
        self.shapes = {key: array.shape for key, array in model.items()}
        self._fixed = {key: array for key, array in model.items() if array.dtype.kind != "f"}
        self._dtypes = {key: array.dtype for key, array in model.items() if key not in self._fixed}
        self._ends = np.cumsum([model[key].size for key in self._dtypes], dtype=int)
        if not self._ends.any():
            raise InputError("the model has no floating-point arrays, so updates cannot be valued")
        self.size = int(self._ends[-1])
        self.dtype = np.result_type(np.float32, *self._dtypes.values())

    def flatten(self, model: Model) -> Floats:
        """Return the model as one vector."""
        return np.concatenate([model[key].ravel() for key in self._dtypes], dtype=self.dtype)

    def unflatten(self, vectors: Floats) -> Model:
        """Return the arrays of a stack of vectors, each with the stack's first axis."""
        lead = vectors.shape[:-1]
        parts = dict(zip(self._dtypes, np.split(vectors, self._ends[:-1], axis=-1), strict=True))
        return {
            key: np.broadcast_to(self._fixed[key], lead + shape)
            if key in self._fixed
            else parts[key].reshape(lead + shape).astype(self._dtypes[key], copy=False)
            for key, shape in self.shapes.items()
        }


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
        self.rounds.append(
            TrainingRound(start, kept, updates[: len(kept)], tuple(sorted(absent)), lost)
        )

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
        limit = max(MAX_LENGTH_RATIO * self._typical, float(np.linalg.norm(model)))
        return finite & (lengths <= limit) if self._typical else finite
