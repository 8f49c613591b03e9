"""How numba kernels are compiled."""

from collections.abc import Callable
from typing import cast

import numba

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel[F: Callable[..., object]](function: F) -> F:
    """Compile a serial kernel that releases the GIL, so that threads or Dask can run it over blocks.

    Keep a kernel and those it calls in one file where you can: numba's cache misses edits to other files.
    """
    options = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy"}
    try:
        return cast("F", numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no writable cache folder
        return cast("F", numba.njit(**options)(function))
