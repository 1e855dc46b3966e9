"""Numbers as people write them."""

import re
from collections.abc import Sequence
from functools import lru_cache

from flwr_fsm.errors import InputError

# Wider than what parses: a column of "12%" or "1,234.5" must be refused, not passed over as text.
_NUMERIC = re.compile(
    r"(?!\d\d?\.\d\d?\.\d{4}$|\d+\.\d+[,\s]+\d+\.)"  # Neither a date nor a vector.
    r"[($€£+\-−\s]*[.,]?\d[\d.,'\s]*(e[+-]?\d+)?[)%€\-\s]*"
    r"|[+-]?(nan|inf|infinity)|true|false",
    re.IGNORECASE,
)
_MISSING = re.compile(r"|n/?a|null|none|[?\-]|#.*[!?a]", re.IGNORECASE)
_POINT = re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)?")
_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_ENTRY = r"(np\.\w+\()?[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\)?"
_PRINTED = re.compile(
    rf"(array\(|tensor\()?[\[({{][\[\s]*{_ENTRY}[,;\s]+({_ENTRY}|nan)[,;\s\])}}]"
    r"|(-?\d+\.\d+(e[+-]?\d+)?[,;|\s]+){2}-?\d",
    re.IGNORECASE,
)


def is_number(cell: str) -> bool:
    return _NUMERIC.fullmatch(cell) is not None


def is_printed_vector(cell: str) -> bool:
    return _PRINTED.match(cell) is not None


@lru_cache(maxsize=1 << 12)  # The sites share a header.
def is_word(cell: str) -> bool:
    """Neither a number nor a mark for a missing one."""
    return not (is_number(cell) or _MISSING.fullmatch(cell))


def mostly_numeric(cells: Sequence[str]) -> bool:
    """Tell whether a column with these cells is meant to hold numbers."""
    if cells and _POINT.fullmatch(cells[0]) and _POINT.fullmatch(cells[-1]):
        return True
    return sum(map(is_number, cells)) >= max(1, sum(map(is_word, cells)))


def decimal_mark(source: str, cells: list[str], delimiter: str) -> str:
    """Choose one mark for the file. A number that is written with the other will not parse."""
    commas = [cell for cell in cells if "," in cell and _COMMA.fullmatch(cell)]
    if not commas and delimiter != ";":
        return "."
    points = [cell for cell in cells if _POINT.fullmatch(cell)]
    mark, marked = (".", points) if len(points) >= len(commas) else (",", commas)
    customary = "," if delimiter == ";" else "."
    if marked and mark != customary and all(map(_THOUSANDS.fullmatch, marked)):
        raise InputError(
            f"{source}: {marked[0]!r} could hold a decimal mark or a thousands separator. "
            f"Pass --decimal '{mark}', or save the file without thousands separators"
        )
    return mark
