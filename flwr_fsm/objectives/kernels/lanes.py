"""Sixteen float32 numbers as one value inside a kernel.

Numba vectorises only the innermost loop, and none that prefetches. These few operations let a
kernel keep its running sums in registers. LLVM maps them onto whatever vectors the CPU has.

Numba recompiles a kernel only when its own file changes: after an edit here, clear __pycache__.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_INDICES = ir.VectorType(_INT, LANES)


class Lanes(types.Type):  # type: ignore[misc]
    """The Numba type of such a value."""


_lanes = Lanes("Lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _operation(result: Any, emit: Callable[..., Any], arity: int) -> Any:
    """Wrap `emit(builder, *operands)` for use in kernels. An array arrives as its data pointer."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [
            context.make_array(kind)(context, builder, arg).data
            if isinstance(kind, types.Array)
            else arg
            for kind, arg in zip(signature.args, args, strict=True)
        ]
        value = emit(builder, *operands)
        return context.get_dummy_value() if result == types.void else value

    # Numba reads the number of operands off the function that types them.
    typers: dict[int, Callable[..., Any]] = {
        1: lambda _, a: (result(a), generate),
        2: lambda _, a, b: (result(a, b), generate),
        3: lambda _, a, b, c: (result(a, b, c), generate),
    }
    return intrinsic(typers[arity])


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _address(builder: Any, data: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _splat(builder: Any, number: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _INT(0))
    return builder.shuffle_vector(vector, vector, _INDICES(None))


def _load(builder: Any, data: Any, index: Any) -> Any:
    return builder.load(_address(builder, data, index), align=4)


def _load_first(builder: Any, data: Any, index: Any, count: Any) -> Any:
    counts = _splat(builder, builder.trunc(count, _INT))
    mask = builder.icmp_signed("<", _INDICES(list(range(LANES))), counts)
    operands = _address(builder, data, index), _INT(4), mask, _VECTOR(None)
    return _call(builder, f"llvm.masked.load.v{LANES}f32.p0", _VECTOR, *operands)


def _store(builder: Any, data: Any, index: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, data, index), align=4)


def _prefetch(builder: Any, data: Any, index: Any) -> None:
    options = _INT(0), _INT(2), _INT(1)  # for reading, into the second level, as data
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), _address(builder, data, index), *options)


def _pick(name: str, builder: Any, a: Any, b: Any) -> Any:
    """Floats of 0 or more are ordered as their bits are, and integer units are otherwise idle."""
    bits = builder.bitcast(a, _INDICES), builder.bitcast(b, _INDICES)
    return builder.bitcast(_call(builder, f"llvm.{name}.v{LANES}i32", _INDICES, *bits), _VECTOR)


def _sum_of_maxima(builder: Any, vector: Any, levels: Any) -> Any:
    terms = [_pick("smax", builder, vector, each) for each in cgutils.unpack_tuple(builder, levels)]
    while len(terms) > 1:  # In pairs, so that no addition waits long for another.
        terms = [reduce(builder.fadd, terms[at : at + 2]) for at in range(0, len(terms), 2)]
    return terms[0]


def splat_column(count: int) -> Any:
    """Return `operation(array, index)`: `count` entries that lie LANES apart, each splatted."""

    def emit(builder: Any, data: Any, index: Any) -> Any:
        places = (builder.add(index, index.type(row * LANES)) for row in range(count))
        numbers = (builder.load(builder.gep(data, [place])) for place in places)
        return cgutils.pack_array(builder, [_splat(builder, number) for number in numbers])

    return _operation(types.UniTuple(_lanes, count), emit, 2)


def _arithmetic(instruction: str) -> Any:
    return _operation(_lanes, lambda builder, a, b: getattr(builder, instruction)(a, b), 2)


def _absolute(builder: Any, vector: Any) -> Any:
    return _call(builder, f"llvm.fabs.v{LANES}f32", _VECTOR, vector)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _VECTOR, a, b, c)


splat = _operation(_lanes, _splat, 1)
"""`splat(number)`: a float32 in every lane."""
load = _operation(_lanes, _load, 2)
"""`load(array, index)`: sixteen entries from a flat index on."""
load_first = _operation(_lanes, _load_first, 3)
"""`load_first(array, index, count)`: at most `count` entries, then zeros."""
store = _operation(types.void, _store, 3)
"""`store(array, index, lanes)`."""
prefetch = _operation(types.void, _prefetch, 2)
"""`prefetch(array, index)`: bring an entry into cache. An index out of range does no harm."""
maximum, minimum = (_operation(_lanes, partial(_pick, name), 2) for name in ("smax", "smin"))
"""Right unless both operands are negative."""
sum_of_maxima = _operation(_lanes, _sum_of_maxima, 2)
"""`sum_of_maxima(lanes, levels)`: the sum of `maximum(lanes, level)` over a tuple of levels."""
add, subtract = _arithmetic("fadd"), _arithmetic("fsub")
absolute = _operation(_lanes, _absolute, 1)
multiply_add = _operation(_lanes, _multiply_add, 3)
"""`multiply_add(a, b, c)`: a · b + c."""
