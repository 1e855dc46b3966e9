"""Who takes part in a federation: each node's site, the member that runs it, and its weight."""

import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from flwr_fsm.errors import InputError, check_word

FORMAT = 1


@dataclass(init=False)
class Roster:
    """The sites of a federation. `names`, `members` and `weights` are dicts by Flower node id.

    Parameters
    ----------
    names
        Each node's site. No two are the same.
    members
        The organisation that runs a node, which may run several. By default, the site itself.
    weights
        A positive number for a node, such as its count of records. By default, 1.

    Examples
    --------
    >>> Roster({7: "north", 8: "south"}, members={8: "acme"}).members
    {7: 'north', 8: 'acme'}
    """

    names: dict[int, str]
    members: dict[int, str]
    weights: dict[int, float]

    def __init__(
        self,
        names: Mapping[int, str],
        members: Mapping[int, str] | None = None,
        weights: Mapping[int, float] | None = None,
    ) -> None:
        members, weights = members or {}, weights or {}
        if not names:
            raise InputError("a roster needs at least one site")
        if strangers := [node for node in (*members, *weights) if node not in names]:
            raise InputError(f"node {strangers[0]!r} has a member or a weight, but no name")
        self.names, self.members, self.weights = {}, {}, {}
        taken = set()
        for given, name in names.items():
            node = _node(given, name)
            if _text(name, f"the name of node {node}") in taken:
                raise InputError(f"two nodes have the name {name!r}")
            taken.add(name)
            self.names[node] = name
            self.members[node] = _text(members.get(given, name), f"the member of site {name!r}")
            self.weights[node] = _weight(weights.get(given, 1.0), name)


def check_roster(roster: object) -> None:
    """Refuse anything but a `Roster` or None, such as the path of one."""
    if not isinstance(roster, Roster | None):
        raise InputError("roster must be a Roster, such as load_roster(path) returns")


def load_roster(path: str | Path) -> Roster:
    """Read a roster from a TOML file, with ``version = 1`` and a table for each site.

    A table such as ``[site.north]`` holds ``node``, the site's node id as a number or in quotes,
    and optionally ``member`` and ``weight``.
    """
    try:
        return _from_file(tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path}: cannot read the roster: {error.strerror}") from error
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: {error}") from error


def _from_file(file: dict[str, Any]) -> Roster:
    version = file.get("version", FORMAT)
    if version != FORMAT or version is True:
        raise InputError(f"this flwr-fsm reads rosters of version {FORMAT}, not {version!r}")
    for key in file:
        check_word("key", key, ("version", "site"))
    sites = file.get("site", {})
    if not isinstance(sites, dict) or not all(isinstance(site, dict) for site in sites.values()):
        raise InputError("give each site a table with a name of its own, as in [site.north]")
    names: dict[int, str] = {}
    members, weights = {}, {}
    for name, site in sites.items():
        for key in site:
            check_word(f"key of site {name!r}:", key, ("node", "member", "weight"))
        if (node := site.get("node")) is None:
            raise InputError(f"site {name!r} has no node: give its Flower node id")
        quoted = isinstance(node, str) and re.fullmatch("[0-9]{1,20}", node)
        node = _node(int(node) if quoted else node, name)
        if node in names:
            raise InputError(f"the sites {names[node]!r} and {name!r} have the same node, {node}")
        names[node] = name
        members[node], weights[node] = site.get("member", name), site.get("weight", 1.0)
    return Roster(names, members, weights)


def _node(node: object, name: str) -> int:
    if isinstance(node, bool) or not isinstance(node, Integral) or not 0 <= int(node) < 2**64:
        raise InputError(
            f"the node of site {name!r} must be a whole number from 0 to 2^64 − 1, not {node!r}"
        )
    return int(node)


def _text(text: object, what: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{what} must be text that is not blank, not {text!r}")
    return text


def _weight(weight: object, name: str) -> float:
    if isinstance(weight, bool) or not isinstance(weight, Real) or not 0 < float(weight) < math.inf:
        raise InputError(f"the weight of site {name!r} must be a positive number, not {weight!r}")
    return float(weight)
