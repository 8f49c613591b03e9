"""How much more memory this process can take."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from collections.abc import Iterator

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
# For cgroup v2 and v1: the folder, the files of the limit and of the usage, and the cache that would be given up.
_CONTROLLERS = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def memory_bytes() -> float:
    """Return the free memory, or less if a container, a job or the address space has less left."""
    return max(0, min([psutil.virtual_memory().available, *_left_in_groups(), *_left_of_address_space()]))


def _left_in_groups() -> Iterator[int]:
    """Go through this process's control group and all above it, since a scheduler may set the limit on any."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in _CONTROLLERS:
            continue
        limit, usage, cache = _CONTROLLERS[controller]
        own = Path(group.lstrip("/"))
        for folder in (_GROUPS / controller / path for path in (own, *own.parents)):
            try:
                words = (folder / "memory.stat").read_text().split()
                cached = dict(zip(words[::2], words[1::2], strict=True)).get(cache, 0)
                yield int((folder / limit).read_text()) - int((folder / usage).read_text()) + int(cached)
            except (OSError, ValueError):  # a group outside the container, or a limit of "max"
                continue


def _left_of_address_space() -> Iterator[int]:
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            yield limit - process.memory_info().vms
