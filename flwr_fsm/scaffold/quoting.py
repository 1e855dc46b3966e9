"""Users' text, written into generated files so that it stays text."""

import pprint
import re
import textwrap
from collections.abc import Mapping
from typing import Any

from flwr_fsm.errors import InputError


def toml(value: object) -> str:
    """Return a TOML value. A string has no inner quote, which a node config could not take."""
    if isinstance(value, bool | int | float):
        return str(value).lower()
    if re.search("[\ud800-\udfff]", text := str(value)):
        raise InputError(f"{text!r} is not valid Unicode, so an app cannot hold it")
    escaped = (c if c.isprintable() and c not in '"\\' else _escape(ord(c)) for c in text)
    return f'"{"".join(escaped)}"'


def python(value: object, indent: int) -> str:
    """Return a Python literal, whose later lines are indented so far."""
    text = pprint.pformat(value, width=100 - indent, compact=True, sort_dicts=False)
    return textwrap.indent(text, " " * indent).lstrip()


def arguments(options: Mapping[str, Any], indent: int) -> str:
    """Return keyword arguments, each on a new line."""
    return "".join(
        f"\n{' ' * indent}{name}={python(value, indent + len(name) + 1)},"
        for name, value in options.items()
    )


def slug(text: str, fallback: str) -> str:
    """Return a name that Flower takes for an app, and any shell for a file."""
    words = re.sub("[^a-z0-9]+", "-", text.lower()).lstrip("-0123456789")
    return words[:32].rstrip("-") or fallback


def _escape(code: int) -> str:
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
