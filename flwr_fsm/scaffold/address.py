"""Where a SuperLink listens, in the terms of the installed Flower."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass

from flwr_fsm.errors import InputError
from flwr_fsm.flower_internals import FLOWER_VERSION

DEFAULT_PORT = 9092
_FORM = re.compile(r"(?:(\w[\w.-]*)|\[([0-9a-f:]+)\])(?::([0-9]{1,5}))?", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    """The host and the port at which the sites reach the SuperLink."""

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        found = _FORM.fullmatch(text)
        if not found or not 0 < int(found[3] or DEFAULT_PORT) < 65535 or found[1] == "0.0.0.0":
            raise InputError(f"the address is the HOST or HOST:PORT that sites call, not {text!r}")
        return cls(found[1] or found[2], int(found[3] or DEFAULT_PORT))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def local(self) -> bool:
        """Whether only this machine can call it."""
        with suppress(ValueError):
            return ipaddress.ip_address(self.host).is_loopback
        return self.host == "localhost"

    @property
    def one_port(self) -> bool:
        """Whether the sites' port takes the operator's commands too."""
        return FLOWER_VERSION >= (1, 40)

    @property
    def proxied(self) -> bool:
        """Whether a proxy must listen here, so that other machines can give no commands."""
        return self.one_port and not self.local

    @property
    def bound(self) -> "Address":
        """What a server binds to be reached here."""
        anywhere = "::" if ":" in self.host else "0.0.0.0"
        return self if self.local else Address(anywhere, self.port)

    @property
    def control(self) -> "Address":
        """Where the `flwr` command calls. Only the SuperLink's machine can."""
        return self if self.one_port and self.local else Address("127.0.0.1", self.port + 1)

    def superlink_options(self) -> list[str]:
        """Return the options with which `flower-superlink` listens here, or behind the proxy."""
        if self.one_port:
            return ["--host", self.control.host, "--port", str(self.control.port)]
        fleet = ["--fleet-api-address", str(self.bound)]
        if FLOWER_VERSION >= (1, 37):
            return [*fleet, "--port", str(self.control.port)]
        return [*fleet, "--control-api-address", str(self.control)]


def supernode_port_options(port: int) -> list[str]:
    """Return the options that give `flower-supernode` this port for its own use."""
    if FLOWER_VERSION >= (1, 35):
        return ["--port", str(port)]
    return ["--clientappio-api-address", f"127.0.0.1:{port}"]
