"""The one way in which per-event and per-pixel loops are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def compiled(function: Function) -> Function:
    """Compile with Numba, free of the GIL, cached on disk.

    Numba keeps the cache beside the source, or in the user's cache folder if that is read-only.
    """
    loose = {"contract", "reassoc", "arcp", "nsz"}
    jit = numba.njit(cache=True, nogil=True, fastmath=loose, error_model="numpy")
    return cast(Function, jit(function))
