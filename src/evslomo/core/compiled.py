"""The one way in which per-event and per-pixel loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function) -> Function:
    """Compile with Numba, free of the GIL, cached on disk.

    Numba keeps the cache beside the source, or in the user's cache folder if that is read-only.
    Where it can write to neither, each process compiles again.
    """
    loose = {"contract", "reassoc", "arcp", "nsz"}
    kernel = numba.njit(nogil=True, fastmath=loose, error_model="numpy")(function)
    if kernel is not function:  # NUMBA_DISABLE_JIT leaves it as it is.
        with suppress(RuntimeError):
            kernel.enable_caching()
    return cast(Function, kernel)
