"""How the inner loops are compiled, and spread over cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_MAX_THREADS = 8
"""The loops wait on memory, so more threads add little."""


class _Cache(FunctionCache):  # type: ignore[misc]
    """Loads compiled code without starting the compiler, which would cost 0.3 s and 60 MB.

    That is enough for kernels of plain loops, which call nothing in NumPy, BLAS or Python.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return super().load_overload(sig, _Unrefreshed(target_context))


class _Unrefreshed:
    """A Numba context on which `refresh`, the costly step, does nothing."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def refresh(self) -> None:
        return

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on its first call, and keep the code for later processes.

    Sums are never reordered: exact gains rest on that.
    """
    return _compile(function)


def reordering_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Do as `kernel`, but let the compiler reorder a sum so as to vectorise it."""
    return _compile(function, "reassoc")


def _compile(function: Callable[P, R], *liberties: str) -> Callable[P, R]:
    compiled = numba.njit(
        function,
        nogil=True,
        fastmath={"nnan", "nsz", "contract", *liberties},
        error_model="numpy",
        no_cfunc_wrapper=True,
    )
    # Numba caches beside this file, or else in the home folder. With neither writable it raises.
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(Callable[P, R], compiled)


def num_threads() -> int:
    """Return how many cores to use. Ray and joblib give each worker its share in the variable."""
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(
        1, min(int(share) if share.isdecimal() else _MAX_THREADS, numba.config.NUMBA_NUM_THREADS)
    )


def in_order(work: Callable[[T], R], parts: Sequence[T]) -> Iterator[R]:
    """Yield `work(part)` for each part, using threads where there are several."""
    if len(parts) < 2 or (threads := num_threads()) < 2:
        yield from map(work, parts)
        return
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(work, parts)
