"""The errors that flwr-fsm raises on purpose. The commands print them without a traceback."""


class FsmError(Exception):
    """Base of every error below."""


class InputError(FsmError, ValueError):
    """A file, an array or a setting cannot be used. The message names it, and the cause."""


class QuorumError(FsmError, RuntimeError):
    """Too few sites, or too few valid ballots, to give a result."""


class MissingExtraError(FsmError, ImportError):
    """An optional dependency is not installed. The message gives the command that installs it."""
