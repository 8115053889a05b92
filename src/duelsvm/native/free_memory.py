"""How much memory a fit may take for its own, beside the other fits that are under way."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from duelsvm.native.threads import count_cores

LEAST_SHARES = 4  # There are as many as there are cores, each of which may run a process of fits.
OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")

_reserved: list[int] = []  # by this process's fits, which may not have touched it yet


def _cgroup_limits() -> Iterator[int]:
    """Give the limits that a container or a batch system sets, which psutil does not see."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        own = Path(line.split(":", 2)[2].lstrip("/"))
        for group in (own, *own.parents):
            for name in (group / "memory.max", "memory" / group / "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):  # It is of the other version, or says "max".
                    yield int((CGROUPS / name).read_text())


def free_bytes() -> int:
    """Count the bytes that this process can still use."""
    process = psutil.Process()
    used = process.memory_info()
    left = [psutil.virtual_memory().available]
    left += [limit - used.rss for limit in _cgroup_limits()]
    if hasattr(process, "rlimit"):
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            left.append(limit - used.vms)
    return int(min(left))


@contextmanager
def reserving(least: int, most: int) -> Iterator[int]:
    """Reserve a share of the free memory, within two bounds, and give its size."""
    n_shares = max(LEAST_SHARES, count_cores())
    share = (free_bytes() - sum(_reserved)) // n_shares
    n_bytes = max(least, min(share, most))
    _reserved.append(n_bytes)
    try:
        yield n_bytes
    finally:
        _reserved.remove(n_bytes)
