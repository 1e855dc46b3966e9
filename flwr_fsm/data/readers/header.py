"""Where a sheet's data starts. Only a header and the titles above it are ever passed over."""

from collections.abc import Collection, Iterable
from itertools import compress, pairwise

from flwr_fsm.data import column_names
from flwr_fsm.data.column_names import fold
from flwr_fsm.data.readers.written import is_number, is_printed_vector, is_word
from flwr_fsm.errors import InputError

Row = list[str]


def find_header(
    source: str,
    rows: dict[int, Row],
    numeric: list[bool],
    header: bool | None,
    known: Collection[str],
) -> tuple[int, bool]:
    """Return the number of the table's first row, and whether that row is a header.

    Parameters
    ----------
    rows
        The first rows that are not blank, by their numbers.
    numeric
        For each column, whether it holds numbers.
    header
        What the user says.
    known
        Column names that the catalogue or the options lead one to expect.
    """
    top: dict[int, Row] = {}
    for number, row in rows.items():
        if _could_be_header(row, numeric):
            top[number] = row
        numbers = sum(map(is_number, compress(row, numeric)))
        if 2 * numbers > sum(numeric) and len(row) == len(numeric):
            break

    def fitness(number: int) -> tuple[int, bool, int, bool]:
        row, set_off = top[number], number > 1 and number - 1 not in rows
        aligned = [""] * (len(numeric) - len(row)) + row
        filled = sum(map(bool, row)) + (numeric[0] and not row[0])  # An index has no name.
        return _words(aligned, numeric), len(row) == len(numeric), filled, set_off

    if top and header is not False:
        start = max(top, key=fitness) if any(numeric) else next(iter(top))
        below = [row for number, row in rows.items() if number > start]
        named = header or _is_header(top[start], below, numeric, known)
        if named is None:
            raise InputError(
                f"{source}, row {start}: this row could be column names or data. "
                "Pass --header or --no-header"
            )
        if named:
            return start, True
    # Two whole numbers below a lone word may be one number with a decimal comma, and its heading.
    halves = len(numeric) == 2 and all(cell.lstrip("-").isdecimal() for cell in rows[max(rows)])
    data = (number for number, row in rows.items() if halves or not _is_title(row, numeric))
    return next(data, min(rows)), False


def _words(row: Row, numeric: list[bool]) -> int:
    """Return how many words stand in the columns of numbers."""
    return sum(map(is_word, compress(row, numeric)))


def _could_be_header(row: Row, numeric: list[bool]) -> bool:
    """A header spans the table, though it may have no name for an index."""
    width = len(numeric)
    spans = len(row) >= width or (
        len(row) == width - 1 and all(row) and (width > 2 or numeric == [False, True])
    )
    filled = 2 * sum(map(bool, row)) > width or bool(row[-1])
    return spans and (filled or _words(row, numeric) == sum(numeric) > 0)


def _is_title(row: Row, numeric: list[bool]) -> bool:
    """Without a header, only a comment or a lone phrase over a column of numbers is no data."""
    phrase = len(numeric) > 1 and numeric[0] and len(row) == 1 and is_word(row[0])
    return phrase or (row[0].startswith(("#", "sep=")) and len(row) != len(numeric))


def _is_header(
    row: Row, below: list[Row], numeric: list[bool], known: Collection[str]
) -> bool | None:
    """Return None where the row could as well be data."""
    if len(row) < len(numeric):
        if len(row) == 1 and fold(row[0]) not in map(fold, known):
            return None
        row = ["", *row]
    wanted = set(map(fold, known))
    headed = any(
        fold(cell) in wanted or is_heading(cell, (each[at] for each in below if each[at:]))
        for at, cell in enumerate(row)
        if not is_number(cell)
    )
    headed = headed or _heads_frame(row, below)
    if not any(numeric):
        return headed or (None if len(numeric) > 1 else False)
    cells = list(compress(row, numeric))
    words, numbers = list(filter(is_word, cells)), list(filter(is_number, cells))
    if numbers:
        if all(map(str.isdecimal, numbers)) and (headed or len(set(words)) > len(numbers)):
            return True
        return None if headed else _numbers_are_names(row, numbers, below, wanted)
    # "A17" above 18, 19, ... may be an id, and "missing, missing" a record.
    odd = len(set(words)) == 1 and (len(words) > 1 or any(map(str.isdigit, words[0])))
    if not words:
        return _heads_frame(row, below) or (headed and not row[0] and all(row[1:]))
    return True if headed or not odd else None


def _heads_frame(row: Row, below: list[Row]) -> bool:
    """A word stands over vectors, or words stand beside the index that pandas writes."""
    if not below or any(map(is_number, row)) or any(map(is_printed_vector, row)):
        return False
    if over_vectors := list(compress(row, map(is_printed_vector, below[0]))):
        return all(map(is_word, over_vectors))
    return not row[0] and all(row[1:]) and all(each[0] == str(at) for at, each in enumerate(below))


def is_heading(cell: str, cells_below: Iterable[str]) -> bool:
    """Tell `id` or `name` from an id that reads like one: ID-1, or NO above SE and DK."""
    if not cell or any(map(str.isdigit, cell)) or not column_names.is_familiar(cell):
        return False
    below = list(cells_below)
    codes = all(each.isalpha() and each.isupper() and len(each) == len(cell) for each in below)
    siblings = fold(cell) != "id" and all(each and column_names.is_id(each) for each in below)
    return not (below and (siblings or (codes and cell.isupper())))


def _numbers_are_names(
    row: Row, numbers: Row, below: list[Row], wanted: Collection[str]
) -> bool | None:
    """The catalogue's ids are names, and so is the 0, 1, 2, ... that pandas writes."""
    if len(numbers) < 2 or not all(map(str.isdecimal, numbers)):
        return False
    later = {cell for each in below[:5] for cell in each if is_number(cell)}
    if len(numbers) == len(set(numbers)) and set(numbers) == {*filter(str.isdecimal, wanted)}:
        return None if later <= set(wanted) else True
    values = list(map(int, numbers))
    over_fractions = not all(cell.lstrip("-").isdecimal() for cell in later)
    if values == list(range(len(values))) and (len(values) == len(row) or not row[0]):
        return True if not row[0] or len(values) > (2 if over_fractions else 15) else None
    years = all(1900 <= value <= 2100 for value in values)
    rising = (len(values) > 3 or years) and all(a < b for a, b in pairwise(values))
    return None if rising and over_fractions else False
