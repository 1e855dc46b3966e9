"""What the user says about a file's columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from flwr_fsm.data.column_names import fold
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
    encoding
        That of the text files, if it is not UTF-8.
    text_column
        The column of texts to embed.
    record_column, item_column, value_column
        Those of a long table, which has a row for each pair of a record and an item.
    """

    id_column: str | None = None
    feature_columns: Sequence[str] = ()
    ignore_columns: Sequence[str] = ()
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    text_column: str | None = None
    record_column: str | None = None
    item_column: str | None = None
    value_column: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, TypeError):
            raise InputError(
                f"unknown encoding {self.encoding!r}. Try cp1252, latin-1 or utf-16"
            ) from None
        for name in ("feature_columns", "ignore_columns"):
            given = getattr(self, name)
            object.__setattr__(
                self, name, tuple(map(str, [given] if isinstance(given, str) else given))
            )

    @property
    def pair_columns(self) -> list[str]:
        """The columns of a long table that are named."""
        return list(filter(None, (self.record_column, self.item_column, self.value_column)))

    @property
    def names(self) -> list[str]:
        """Every column that is named."""
        single = filter(None, (self.id_column, self.text_column))
        return [*single, *self.pair_columns, *self.feature_columns, *self.ignore_columns]

    def ignoring(self, *columns: str) -> "Layout":
        """Leave columns with another role out of the features, unless they are named as such."""
        features = set(map(fold, self.feature_columns))
        others = (each for each in columns if fold(each) not in features)
        return replace(self, ignore_columns=(*self.ignore_columns, *others))


def matches(name: str, patterns: Sequence[str]) -> bool:
    """Tell whether a column has one of these names, or fits one of these patterns."""
    return any(fold(name) == fold(each) or fnmatchcase(fold(name), fold(each)) for each in patterns)
