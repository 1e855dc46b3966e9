"""The commands that deploy an app, as a shell script with comments."""

import shlex
import textwrap
from collections.abc import Mapping, Sequence

from flwr_fsm.scaffold.address import Address, supernode_port_options
from flwr_fsm.scaffold.quoting import slug, toml

HOME, KEY, CERTIFICATE = ".flwr", ".flwr/superlink.key", "superlink.crt"
"""In the app's folder. Flower leaves the first two out of the bundle that sites get."""
PROXY = "nginx.conf"

_EXAMPLE = "north"
_FLWR = f"FLWR_HOME={HOME} flwr"


def instructions(
    address: Address, catalogue: str, sites: Sequence[str], node_config: Mapping[str, object]
) -> str:
    """Return what the operator and each site run. `catalogue` is the name of the sites' copy."""
    tls = ["--ssl-ca-certfile", CERTIFICATE, "--ssl-certfile", CERTIFICATE, "--ssl-keyfile", KEY]
    extra = '".[privacy]"' if "fsm-epsilon" in node_config else "."
    keys = {
        name: f"{slug(name, 'site')}{f'-{place + 1}' * (slug(name, '') != name)}.key"
        for place, name in enumerate(sites or [_EXAMPLE])
    }
    lines = [
        _comment(
            "1. The operator starts the SuperLink in the app's folder, and leaves it running."
        ),
        _command(
            ["flower-superlink", *address.superlink_options(), "--enable-supernode-auth"],
            ["--database", f"{HOME}/state.db"],
            tls,
        ),
        *[_comment(_WHY_A_PROXY), f'nginx -p "$PWD" -c {PROXY}'] * address.proxied,
        "",
        _comment(
            f"2. Each site installs flwr-fsm (pip install {extra} in a clone), and works in a "
            f"folder of its own, with copies of {CERTIFICATE} and {toml(catalogue)}. It makes a "
            "key, and sends the .pub file to the app's folder."
            + f" Use each site's own name for {_EXAMPLE}."
            * (not sites)
        ),
        *(f"ssh-keygen -q -t ecdsa -b 384 -N '' -f {key}" for key in keys.values()),
        "",
        _comment(f"3. The operator registers each key, which prints a node id. {_ROSTER}"),
        *(f"{_FLWR} supernode register {key}.pub" for key in keys.values()),
        "",
        _comment(
            "4. Each site names its records under fsm-data, checks them, and starts its SuperNode. "
            "fsm-allow is what it agrees to disclose, and no server can widen that."
        ),
    ]
    for place, (name, key) in enumerate(keys.items()):
        config = {"fsm-name": name, "fsm-data": f"{key.removesuffix('.key')}.csv"}
        pairs = {**config, "fsm-catalogue": catalogue, **node_config}.items()
        port = supernode_port_options(address.port + 2 + place) if address.local else []
        lines += [
            *[_comment("Sites on one machine each need a port of their own.")]
            * (not sites and bool(port)),
            "CONFIG=" + shlex.quote(" ".join(f"{k}={toml(value)}" for k, value in pairs)),
            f'flwr-fsm check {shlex.quote(f"./{catalogue}")} --node-config "$CONFIG"',
            _command(
                ["flower-supernode", "--superlink", str(address), *port],
                ["--root-certificates", CERTIFICATE, "--auth-supernode-private-key", key],
            )
            + ' --node-config "$CONFIG"',
            "",
        ]
    lines += [
        _comment("5. The operator runs the app. The log ends with the selection."),
        f"{_FLWR} run . --stream",
    ]
    return "\n".join(lines)


_ROSTER = (
    'In roster.toml, give each site a table such as [site.north], with node = "ID" and any '
    "weight. Runs then wait for those sites, and count no others."
)
_WHY_A_PROXY = (
    "That port takes the operator's commands with no login, and they run code at the sites. So it "
    "stays on this machine, and sites come in through nginx, which is left running too."
)


def _comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ")


def _command(*parts: list[str]) -> str:
    return " \\\n  ".join(map(shlex.join, parts))
