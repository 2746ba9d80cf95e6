"""The memory and cores that this process may use, in a container or a batch job too.

psutil reads no cgroup, and Dask and joblib read only the top one. A scheduler such as SLURM puts
its limits on a cgroup between the top and the process.
"""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")


@functools.cache
def memory() -> float:
    """Bytes. Infinite where the system is silent."""
    if not hasattr(os, "sysconf"):
        return math.inf
    limits: list[float] = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    import resource  # like `sysconf`, it is missing on Windows

    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    limits += [cap for cap in caps if cap != resource.RLIM_INFINITY]
    for group in _groups("memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def cores() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()]
    for group in _groups("cpu"):
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        match _numbers(group / "cpu.max") or version_1:
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limit or 1 for limit in limits)


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroups and of their ancestors, whose limits all apply."""
    for line in _text(MEMBERSHIPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = CGROUPS / controller if controllers else CGROUPS  # version 1, or version 2
            own = Path(path.lstrip("/"))
            yield from (mount / group for group in (own, *own.parents))


def _numbers(path: Path) -> list[int]:
    """The file's numbers. "max" and "-1", which mean no limit, are left out."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
