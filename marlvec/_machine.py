"""How many cores and how much memory this process may use, container limits included."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for folder in _folders("cpu"):
        quota = _numbers(folder / "cpu.max") or (
            _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        )
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return max(1, min(limits))


def usable_memory() -> int:
    import psutil

    limits = [psutil.virtual_memory().available, address_space_left()]
    for folder in _folders("memory"):
        for most in _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes"):
            used = _numbers(folder / "memory.current") + _numbers(folder / "memory.usage_in_bytes")
            limits.append(most - max(0, sum(used) - _cached_files(folder)))
    return max(0, min(int(limit) for limit in limits if limit is not None))


def address_space_left() -> int | None:
    """The bytes that ``ulimit -v`` still allows, or None where it sets no limit."""
    import psutil

    if not hasattr(psutil, "RLIMIT_AS"):
        return None
    process = psutil.Process()
    most = process.rlimit(psutil.RLIMIT_AS)[0]
    return None if most == psutil.RLIM_INFINITY else int(most - process.memory_info().vms)


def busy_seconds() -> float:
    """How long this thread has run or, where Linux says so, queued for a core. Not its sleep."""
    statistics = _numbers(Path("/proc/thread-self/schedstat"))
    return time.thread_time() + (statistics[1] / 1e9 if statistics else 0)


def _cached_files(folder: Path) -> int:
    """These bytes count as used, but the system drops them before it kills anything."""
    stat = dict(line.split()[:2] for line in _read(folder / "memory.stat").splitlines())
    kinds = ("active_file", "inactive_file")
    return sum(int(stat.get(f"total_{kind}", stat.get(kind, 0))) for kind in kinds)


def _folders(controller: str) -> Iterator[Path]:
    """This process's control groups and their ancestors, in version 2 and version 1."""
    for line in _read(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            root = _CGROUPS / controller if controllers else _CGROUPS
            yield from (root / part for part in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """Empty where the file is missing or says that there is no limit ("max", or -1)."""
    words = _read(path).split()
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
