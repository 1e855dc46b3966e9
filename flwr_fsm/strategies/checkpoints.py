"""A run on disk: one .npz file of plain arrays, replaced whole after each counted round."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from flwr_fsm.errors import InputError
from flwr_fsm.protocols.base import Protocol
from flwr_fsm.protocols.proportional import Election
from flwr_fsm.storage import atomic_write
from flwr_fsm.strategies.attendance import Attendance, Member
from flwr_fsm.strategies.options import Options
from flwr_fsm.strategies.result import Round

VERSION = 1
_STATE = "state/"


class Checkpoint:
    """The file at `path`, for a run of the unstarted `protocol` under `options`."""

    def __init__(self, path: Path, protocol: Protocol, options: Options) -> None:
        self.path = path.expanduser()
        feasible, weights = protocol.feasible, options.weights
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

    def save(self, protocol: Protocol, attendance: Attendance, history: list[Round]) -> None:
        document = {
            "version": VERSION,
            "settings": self._settings,
            "fingerprint": attendance.fingerprint,
            "opening_size": attendance.opening_size,
            "voters": attendance.voters,
            "outsiders": list(attendance.outsiders.values()),
            "history": history,
        }
        arrays: dict[str, Any] = {_STATE + name: array for name, array in protocol.state.items()}
        arrays["run"] = np.frombuffer(json.dumps(document, default=vars).encode(), np.uint8)
        with atomic_write(self.path) as file:
            np.savez_compressed(file, **arrays)

    def restore(self, protocol: Protocol, attendance: Attendance, history: list[Round]) -> bool:
        """Continue from the file, and tell whether there was one. A refused file is left as is."""
        if not self.path.exists():
            return False
        try:
            with self.path.open("rb") as file:
                arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
            saved = json.loads(arrays.pop("run").tobytes())
            self._check(saved, attendance.fingerprint)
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
        return True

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
            raise InputError(
                f"{self.path} is a checkpoint from other settings: its {name} is "
                f"{theirs.get(name)!r:.100}, not {ours[name]!r:.100}. Delete or rename it"
            )


def _describe(owner: object, skip: tuple[str, ...]) -> dict[str, Any]:
    """Return the public attributes of `owner`, as JSON values that compare across processes."""
    public = {k: v for k, v in vars(owner).items() if not k.startswith("_") and k not in skip}
    described: dict[str, Any] = json.loads(json.dumps(public, default=_stand_in))
    return described


def _stand_in(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.size <= 20 else hashlib.sha256(value.tobytes()).hexdigest()
    return getattr(value, "__qualname__", type(value).__qualname__)
