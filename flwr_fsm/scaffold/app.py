"""A Flower App that selects as `select` does with the same options."""

import shlex
import textwrap
from collections.abc import Mapping
from dataclasses import fields
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from flwr_fsm.clients.node_config import MEASURE
from flwr_fsm.data.catalogue import load_catalogue
from flwr_fsm.data.layout import Layout
from flwr_fsm.errors import InputError
from flwr_fsm.roster import FORMAT, Roster, load_roster
from flwr_fsm.scaffold import commands, packing, tls
from flwr_fsm.scaffold.address import Address
from flwr_fsm.scaffold.quoting import arguments, python, slug, toml
from flwr_fsm.selection.choice import make_strategy
from flwr_fsm.selection.inputs import weight_bound
from flwr_fsm.selection.task import SCORE_WEIGHT
from flwr_fsm.strategies import Census, FederatedGreedy, SelectionStrategy

_ROSTER = "roster.toml"
_LAYOUT = tuple(field.name for field in fields(Layout))
_RUN_CONFIG = ("rank", "tolerate", "epsilon", "seed")
_LISTS = ("include", "exclude", "labelled")
_DEFAULTS = {"objective": "facility-location", "score_weight": SCORE_WEIGHT, "equal_sites": False}


def write_app(
    folder: Path,
    catalogue: Path,
    address: str,
    *,
    roster: Path | None = None,
    weights: Mapping[str, float] | None = None,
    weight_column: str | None = None,
    unit_column: str | None = None,
    max_weight: float | None = None,
    **options: Any,
) -> str:
    """Write the app into a new `folder`, and return what to do next. `options` are `select`'s."""
    folder, catalogue = folder.expanduser(), catalogue.expanduser().absolute()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists already: name a new folder")
    if not f"{folder}{catalogue.name}".isprintable():
        raise InputError(f"rename {str(folder)!r} or {catalogue.name!r}: it cannot be printed")
    where, sites = Address.parse(address), load_roster(roster) if roster else None
    weight_bound(bool(weight_column), options.get("epsilon"), max_weight, unit_column)
    bounds = {"fsm-unit-column": unit_column, "fsm-max-weight": max_weight}
    named = [options.get(f"{role}_column") for role in ("group", "cost", "score")]
    columns = Layout(None, options.get("feature_columns", ()), options.get("ignore_columns", ()))
    columns = columns.ignoring(*filter(None, [*named, weight_column, unit_column]))
    options["ignore_columns"] = list(columns.ignore_columns)
    given = {k: v for k, v in options.items() if v not in (None, [], _DEFAULTS.get(k))}
    measure, layout, config = (
        {key: given.pop(key) for key in keys if key in given}
        for keys in (MEASURE, _LAYOUT, _RUN_CONFIG)
    )
    items = load_catalogue(catalogue, layout=Layout(**layout), **measure)
    strategy = make_strategy(
        items, roster=sites, encoding=layout.get("encoding"), **config, **given
    )
    if not (strategy.protocol.weighs_records or config["tolerate"] or given.get("equal_sites")):
        raise InputError(
            f"deployed, {given['strategy']} cannot weigh a site by its records as select does. "
            "Leave the strategy out, or pass --equal-sites to both commands"
        )
    feasible = strategy.protocol.feasible
    barred = sorted({*feasible.exclude.tolist()} - {*feasible.labelled.tolist()})
    lists: dict[str, Any] = feasible.limits | {"exclude": barred}
    given |= {key: [items.ids[item] for item in lists[key]] for key in _LISTS if key in given}

    site = {
        **measure,
        **layout,
        "objective": given.get("objective"),
        "weight_column": weight_column,
    }
    reading = {f"fsm-{k.replace('_', '-')}": _flat(v) for k, v in site.items() if v is not None}
    names = list(sites.names.values() if sites else weights or ())
    policy = _policy(strategy) | {k: v for k, v in bounds.items() if v is not None}
    script = commands.instructions(where, catalogue.name, names, policy | reading)
    packed = packing.pack(catalogue)
    reading.pop("fsm-model", None)  # What a site downloads and runs is for it to say.
    values = {
        **{key: toml(config.get(key, 0.0)) for key in _RUN_CONFIG},
        "name": slug(folder.resolve().name, "selection"),
        "catalogue": toml(packing.PACKED if packed else catalogue),
        "fewest": 1 if sites and len(names) == 1 else 2,
        "measure": arguments(measure, 8),
        "layout": arguments(layout, 12) + "\n        " * bool(layout),
        "options": arguments(given, 8),
        "reading": python(reading, 10),
        "script": textwrap.indent(script, "    "),
        "control": toml(where.control),
        "roster": repr(str(folder.resolve() / _ROSTER)),
        "public": where.bound,
        "superlink": where.control,
        "certificate": toml(folder.resolve() / commands.CERTIFICATE),
    }
    key, certificate = tls.self_signed(where.host)
    contents = {
        **{name: _filled(template, values) for name, template in _TEMPLATES.items()},
        commands.CERTIFICATE: certificate,
        commands.KEY: key,
        commands.PROXY: _filled("nginx", values) if where.proxied else None,
        packing.PACKED: packed,
        _ROSTER: roster.expanduser().read_bytes() if roster else _unfilled_roster(weights),
    }
    (folder / commands.HOME).mkdir(mode=0o700, parents=True)
    for name, content in contents.items():
        if content:
            (folder / name).write_bytes(content)
    (folder / commands.KEY).chmod(0o600)

    notes = [f"Wrote a Flower App that runs {type(strategy).__name__}. Its README repeats this."]
    if not packed:
        notes.append(f"The catalogue does not fit in it, so the server reads {toml(catalogue)}.")
    if weights:
        notes.append("Weights go by node id: complete roster.toml at step 3, with every site.")
    enter = f"cd {shlex.quote(str(folder.resolve()))}"
    return "\n".join([*(f"# {note}" for note in notes), enter, "", script])


_TEMPLATES = {
    "pyproject.toml": "pyproject",
    "server_app.py": "server_app",
    "client_app.py": "client_app",
    "README.md": "readme",
    ".gitignore": "gitignore",
    f"{commands.HOME}/config.toml": "connection",
}


def _filled(template: str, values: Mapping[str, object]) -> bytes:
    text = (files("flwr_fsm.scaffold") / "templates" / f"{template}.txt").read_text("utf-8")
    return Template(text).substitute(values).encode()


def _flat(value: object) -> object:
    """A node config has no lists, so commas part the names. In a pattern, ? stands for one."""
    return ",".join(name.replace(",", "?") for name in value) if isinstance(value, list) else value


def _policy(strategy: SelectionStrategy) -> dict[str, object]:
    """Return the least that a site must agree to."""
    if isinstance(strategy, Census):
        epsilon = getattr(strategy.protocol, "epsilon", None)
        return {"fsm-allow": "counts"} | ({"fsm-epsilon": epsilon} if epsilon else {})
    return {"fsm-allow": "counts,sums" if isinstance(strategy, FederatedGreedy) else "ranks"}


def _unfilled_roster(weights: Mapping[str, float] | None) -> bytes | None:
    """Return a roster that no run takes until it has the node ids: a site can claim any name."""
    if not weights:
        return None
    Roster(dict(enumerate(weights)), weights=dict(enumerate(weights.values())))
    tables = (f'\n[site.{toml(n)}]\n# node = "ID"\nweight = {w}\n' for n, w in weights.items())
    return f"version = {FORMAT}\n{''.join(tables)}".encode()
