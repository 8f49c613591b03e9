"""How numba kernels are compiled and cached."""

from __future__ import annotations

import getpass
import os
import tempfile
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numba
from numba.core import config, event
from numba.extending import register_jitable

from unbulk._core.log import logger

if TYPE_CHECKING:
    from collections.abc import Callable

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"}, "error_model": "numpy"}


def kernel[F: Callable[..., object]](function: F) -> F:
    """Compile a serial kernel that releases the GIL, so that threads or Dask can run it over blocks.

    Keep a kernel and those it calls in one file where you can: numba's cache misses edits to other files. Slice
    assignments and array expressions take far longer to compile than loops.
    """
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(function)
    try:
        compiled.enable_caching()
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        if folder := _private_folder():
            chosen, config.CACHE_DIR = config.CACHE_DIR, folder
            compiled.enable_caching()
            config.CACHE_DIR = chosen
    return cast("F", compiled)


def inner[F: Callable[..., object]](function: F) -> F:
    """Mark a function that only kernels call. It needs no wrapper or cache of its own, and so compiles faster."""
    return cast("F", register_jitable(**OPTIONS)(function))


def _private_folder() -> str | None:
    """Return a temporary folder that only this user can write, since numba runs what it finds there."""
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    try:
        folder = Path(tempfile.gettempdir()) / f"unbulk-kernels-{user}"
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    return str(folder) if isinstance(user, str) or (status.st_uid, status.st_mode & 0o777) == (user, 0o700) else None


@cache
def _announce() -> None:
    logger.info("Compiling for this machine. It takes a few seconds, and only the first time.")


class _Announcer(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("unbulk."):
            _announce()

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
