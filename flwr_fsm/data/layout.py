"""What the user says about a file's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from flwr_fsm.errors import InputError


@dataclass(frozen=True)
class Layout:
    """What the user says about the columns. The rest is inferred, or refused if it is unclear.

    Attributes
    ----------
    id_column
        The column that holds the ids.
    feature_columns
        Names or patterns such as ``"pixel*"``. A pattern passes over text, ids and labels.
    ignore_columns
        Names or patterns of columns that are not features.
    header
        Whether text files have a header.
    decimal
        The decimal mark in text files: "." or ",".
    """

    id_column: str | None = None
    feature_columns: Sequence[str] = ()
    ignore_columns: Sequence[str] = ()
    header: bool | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        for name in ("feature_columns", "ignore_columns"):
            given = getattr(self, name)
            object.__setattr__(
                self, name, tuple(map(str, [given] if isinstance(given, str) else given))
            )

    def ignoring(self, *columns: str) -> "Layout":
        return replace(self, ignore_columns=(*self.ignore_columns, *columns))
