"""What the TOML files of sweeps and of valuation studies share: their form, and their checks."""

import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, get_type_hints

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from flwr_fsm.checks import as_seed
from flwr_fsm.errors import InputError, check_word

FORMAT = 1

_T = TypeVar("_T")

Table: TypeAlias = dict[str, Any]
Seed: TypeAlias = Annotated[int, AfterValidator(as_seed)]
Count: TypeAlias = Annotated[int, Field(ge=1, description="a whole number of 1 or more")]


def between(low: float, high: float) -> Any:
    """Return the annotation of a number with these limits."""
    return Field(ge=low, le=high, description=f"{low:g} to {high:g}")


def one_of(kind: str, words: Collection[str]) -> AfterValidator:
    """Return the annotation of a name that must be among `words`."""
    return AfterValidator(lambda word: check_word(kind, word, words))


@dataclass(frozen=True)
class Checked:
    """A dataclass whose fields must be what their annotations say."""

    def __post_init__(self) -> None:
        for name, adapter in _adapters(type(self)).items():  # type: ignore[arg-type]
            object.__setattr__(self, name, _checked(name, adapter, getattr(self, name)))


def checked(name: str, kind: Any, value: object) -> Any:
    """Return the `value` of the setting `name`, if it is of the annotated type `kind`."""
    return _checked(name, TypeAdapter(kind), value)


def checked_table(table: object, keys: Collection[str]) -> Table:
    """Return `table`, if it is a table that has none but these `keys`."""
    if not isinstance(table, dict):
        raise InputError(f"expected a table of settings, not {table!r}")
    for key in table:
        check_word("key", key, keys)
    return table


def read_file(path: Path) -> tuple[str, Table]:
    """Return a file's text, and its settings without the version. Call it under `naming`."""
    source = path.read_text(encoding="utf-8-sig")
    file = tomllib.loads(source)
    if file.get("version", FORMAT) != FORMAT:
        raise InputError(f"this flwr-fsm reads version {FORMAT}, not {file['version']!r}")
    return source, file


def sections(
    file: Mapping[str, Any],
    kind: str,
    build: Callable[[str, Table], _T],
    *,
    inherited: Collection[str],
    own: Collection[str] = (),
    lone: Mapping[str, Table],
) -> list[_T]:
    """Return `build(name, settings)` for each ``[kind.NAME]`` table, or else for `lone`.

    A table takes the `inherited` keys that it lacks from the top of the file.
    """
    tables = file.get(kind) or lone
    if not isinstance(tables, Mapping):
        raise InputError(f"give each {kind} a name of its own, as in [{kind}.mine]")
    shared, built = {key: file[key] for key in inherited if key in file}, []
    for name, table in tables.items():
        with naming(f"{kind} {name!r}" if kind in file else ""):
            built.append(build(name, shared | checked_table(table, [*inherited, *own])))
    return built


def named(key: str, entry: object) -> tuple[str, Table]:
    """Split an entry into a name and its options."""
    options = dict(entry) if isinstance(entry, dict) else {"name": entry}
    name = options.pop("name", None)
    if not isinstance(name, str):
        raise InputError(f'{key} takes names, or tables like {{name = "..."}}, not {entry!r}')
    return name, options


def listed(key: str, value: object) -> list[Any]:
    """Return a setting that may hold one value or several as a list."""
    if value == []:
        raise InputError(f"{key} is an empty list, which would leave nothing to run")
    return value if isinstance(value, list) else [value]


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Put `place` before the message of any mistake found inside."""
    try:
        yield
    except (InputError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from error


class _Descriptions(GenerateJsonSchema):
    """Reads a type's description, also where part of the type has no schema."""

    def handle_invalid_for_json_schema(self, schema: object, error_info: str) -> dict[str, Any]:
        return {}


@cache
def _adapters(kind: type[Checked]) -> dict[str, TypeAdapter[Any]]:
    hints = get_type_hints(kind, include_extras=True)
    return {each.name: TypeAdapter(hints[each.name]) for each in fields(kind)}


def _checked(name: str, adapter: TypeAdapter[Any], value: object) -> Any:
    try:
        return adapter.validate_python(value, strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
            raise cause from None
        wanted = adapter.json_schema(schema_generator=_Descriptions).get(
            "description", fault["msg"].removeprefix("Input should be ")
        )
        if fault["type"] == "int_type" and "whole" not in wanted:
            wanted = "a whole number"
        raise InputError(f"{name} must be {wanted}, not {value!r}") from None
