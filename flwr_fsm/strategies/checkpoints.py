"""A run on disk: one .npz file of plain arrays, replaced whole after each counted round."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from flwr_fsm.constraints import Budget, FeasibleSets, Quotas
from flwr_fsm.errors import InputError
from flwr_fsm.protocols.base import Protocol
from flwr_fsm.protocols.proportional import Election
from flwr_fsm.storage import atomic_write
from flwr_fsm.strategies.attendance import Attendance
from flwr_fsm.strategies.member import Member, logger
from flwr_fsm.strategies.options import Options
from flwr_fsm.strategies.result import Round

VERSION = 1
_STATE = "state/"
_PROBES = 16


class Checkpoint:
    """The file at `path`, for a run of the unstarted `protocol` under `options`."""

    def __init__(self, path: Path, protocol: Protocol, options: Options) -> None:
        self.path = path.expanduser()
        feasible, weights = protocol.feasible, options.site_weights
        parts = [_describe(part, skip=("labels",)) for part in feasible.parts]
        self._settings = {
            "strategy": type(protocol).__name__,
            **_describe(protocol, skip=("state", "feasible")),
            **_describe(feasible, skip=("constraint", "costs", "parts")),
            "constraint": parts if len(parts) > 1 else next(iter(parts), None),
            "weights": {str(node): float(weight) for node, weight in weights.items()}
            if isinstance(weights, Mapping)
            else None,
        }
        self._conduct = _conduct(feasible)
        self._restored = self._superseded = False

    def save(
        self, protocol: Protocol, attendance: Attendance, history: list[Round], closed: bool = False
    ) -> None:
        """Replace the file. A `closed` one has given its result, and is not continued."""
        if self._restored:
            self._check_selection(protocol)
        document = {
            "version": VERSION,
            "settings": self._settings,
            "conduct": self._conduct,
            "closed": closed,
            "fingerprint": attendance.fingerprint,
            "opening_size": attendance.opening_size,
            "voters": attendance.voters,
            "outsiders": list(attendance.outsiders.values()),
            "history": history,
        }
        arrays: dict[str, Any] = {_STATE + name: array for name, array in protocol.state.items()}
        arrays["run"] = np.frombuffer(json.dumps(document, default=vars).encode(), np.uint8)
        if self._superseded:
            self._superseded = False
            self.path.replace(self.path.with_stem(f"{self.path.stem}.previous"))
        with atomic_write(self.path) as file:
            np.savez_compressed(file, **arrays)

    def restore(
        self, protocol: Protocol, attendance: Attendance, history: list[Round], *, closed_too: bool
    ) -> bool:
        """Continue from the file, and tell whether that was done. A refused file is left as is."""
        if not self.path.exists():
            return False
        try:
            with self.path.open("rb") as file:
                arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            saved = json.loads(arrays.pop("run").tobytes())
            self._check(saved, attendance.fingerprint)
            if saved.get("closed") and not closed_too:
                logger.info("The run in %s is over, so this is a new one", self.path)
                self._superseded = True
                return False
            state = {name.removeprefix(_STATE): array for name, array in arrays.items()}
            if isinstance(protocol, Election) and "landmarks" in state:
                from flwr_fsm.strategies.old_election import upgrade

                state = upgrade(state)
            protocol.state = {name: state[name] for name in protocol.state} | state
            attendance.fingerprint, attendance.opening_size = (
                saved["fingerprint"],
                saved["opening_size"],
            )
            attendance.voters = [Member(**site) for site in saved["voters"]]
            attendance.outsiders = {site["node"]: Member(**site) for site in saved["outsiders"]}
            history[:] = [Round(**entry) for entry in saved["history"]]
        except (InputError, PermissionError):
            raise
        except Exception as error:  # A damaged archive fails in zipfile, zlib, NumPy or JSON.
            raise InputError(f"{self.path} is not a flwr-fsm checkpoint, or is damaged") from error
        self._check_selection(protocol)
        self._restored = True
        return True

    def _check_selection(self, protocol: Protocol) -> None:
        """Catch a changed constraint that `_conduct` has missed, before it does harm."""
        if not protocol.feasible.allows(protocol.selection):
            raise self._foreign("its constraint allows items that this one forbids")

    def _foreign(self, cause: str) -> InputError:
        return InputError(
            f"{self.path} is a checkpoint from other settings: {cause}. Delete or rename it"
        )

    def _check(self, saved: dict[str, Any], fingerprint: str | None) -> None:
        if saved["version"] != VERSION:
            raise InputError(
                f"{self.path} is a checkpoint of version {saved['version']}; "
                f"this release reads version {VERSION}"
            )
        theirs = saved["settings"] | {"fingerprint": saved["fingerprint"]}
        ours = self._settings | ({} if fingerprint is None else {"fingerprint": fingerprint})
        if changed := [name for name in ours if ours[name] != theirs.get(name, [])]:
            name = changed[0]
            raise self._foreign(f"its {name} is {theirs.get(name)!r:.100}, not {ours[name]!r:.100}")
        if saved.get("conduct", self._conduct) != self._conduct:
            raise self._foreign("its constraint allows other selections")


def _conduct(feasible: FeasibleSets) -> str:
    """Return a hash of what a constraint made of code allows: alone, and in some random orders."""
    if all(type(part) in (Quotas, Budget) for part in feasible.parts):
        return ""
    rng = np.random.default_rng(0)
    trials = [feasible.completed(feasible.include, rng).tolist() for _ in range(_PROBES)]
    return hashlib.sha256(feasible.addable([]).tobytes() + repr(trials).encode()).hexdigest()


def _describe(owner: object, skip: tuple[str, ...]) -> dict[str, Any]:
    """Return the public attributes of `owner`, as JSON values that compare across processes."""
    public = {k: v for k, v in vars(owner).items() if not k.startswith("_") and k not in skip}
    described: dict[str, Any] = json.loads(json.dumps(public, default=_stand_in))
    return described


def _stand_in(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.size <= 20 else hashlib.sha256(value.tobytes()).hexdigest()
    return getattr(value, "__qualname__", type(value).__qualname__)
