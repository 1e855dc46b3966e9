"""A dataset, strategy or attack as a user names it: one of ours, or ``module:object``."""

import inspect
import json
import pkgutil
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flwr_fsm.data.feature_cache import digest
from flwr_fsm.errors import InputError, check_word


@dataclass(frozen=True)
class Choice:
    """A factory with its options. Two choices are equal if they would give the same results."""

    name: str
    factory: Callable[..., Any] = field(compare=False)
    options_json: str = "{}"
    fingerprint: str = ""
    """A hash of what the name does not pin down: a user's source file, a dataset's contents."""

    @property
    def options(self) -> dict[str, Any]:
        return dict(json.loads(self.options_json))

    @property
    def label(self) -> str:
        listed = ", ".join(f"{key}={value}" for key, value in self.options.items())
        return f"{self.name}({listed})" if listed else self.name

    @property
    def module(self) -> str | None:
        """The user's module, if this is not one of ours."""
        return self.name.partition(":")[0] if ":" in self.name else None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.factory(*args, **kwargs, **self.options)


def choose(
    kind: str,
    name: str,
    known: Mapping[str, Callable[..., Any]],
    options: Mapping[str, Any] | None = None,
    folder: Path | None = None,
    passed_on: Collection[str] = (),
) -> Choice:
    """Look `name` up in `known`, or import it from `folder`, the working folder or a package.

    `passed_on` lists what a known factory accepts as ``**options``.
    """
    if ":" in name:
        factory, fingerprint = _import(kind, name, folder)
    else:
        check_word(kind, name, known)
        factory, fingerprint = known[name], ""
    if options:
        parameters = inspect.signature(factory).parameters.values()
        accepted = [each.name for each in parameters if each.kind is not each.VAR_KEYWORD]
        takes_more = len(accepted) < len(parameters)
        if takes_more:
            accepted += passed_on if name in known else options
        for key in options:
            check_word(f"option of {name}", key, accepted)
    try:
        return Choice(name, factory, json.dumps(options or {}, sort_keys=True), fingerprint)
    except TypeError as error:
        raise InputError(f"the options of {name} must be numbers, text or lists") from error


def _import(kind: str, name: str, folder: Path | None) -> tuple[Callable[..., Any], str]:
    for place in (folder, Path.cwd()):
        if place and str(place.absolute()) not in sys.path:
            sys.path.append(str(place.absolute()))
    try:
        factory = pkgutil.resolve_name(name)
    except Exception as error:  # Importing runs the user's module, which may raise anything.
        raise InputError(f"cannot load the {kind} {name!r}: {error!r}") from error
    if not callable(factory):
        raise InputError(f"the {kind} {name!r} must be a function or a class")
    file = getattr(sys.modules[name.partition(":")[0]], "__file__", None)
    return factory, digest([Path(file).read_bytes()]) if file else ""
