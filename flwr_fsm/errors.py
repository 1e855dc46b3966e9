"""The errors that flwr-fsm raises on purpose. The commands print them without a traceback."""

import difflib
from collections.abc import Collection

REFUSED = "the site refuses: "
"""How the text of a `RefusalError` starts. Only the text reaches the server."""


class FsmError(Exception):
    """Base of every error below."""


class InputError(FsmError, ValueError):
    """A file, an array or a setting cannot be used. The message names it, and the cause."""


class WireError(InputError):
    """A message does not follow the format."""


class RefusalError(WireError):
    """A site's policy rules the request out. The message names the setting that would allow it."""

    def __init__(self, reason: str) -> None:
        super().__init__(REFUSED + reason.removeprefix(REFUSED))


class QuorumError(FsmError, RuntimeError):
    """Too few sites, or too few valid ballots, to give a result."""


class MissingExtraError(FsmError, ImportError):
    """An optional dependency is not installed. The message gives the command that installs it."""


def check_word(kind: str, word: object, words: Collection[str]) -> str:
    """Return `word` if it is one of `words`. Otherwise refuse it, and suggest the nearest."""
    if isinstance(word, str) and word in words:
        return word
    nearest = difflib.get_close_matches(str(word), words, n=1)
    hint = f"Did you mean {nearest[0]!r}? " if nearest else ""
    raise InputError(f"unknown {kind} {word!r}. {hint}Choose from: {', '.join(words) or 'none'}")
