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

    limits = [psutil.virtual_memory().available]
    for folder in _folders("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return int(min(limits))


def busy_seconds() -> float:
    """How long this thread has run or, where Linux says so, queued for a core. Not its sleep."""
    statistics = _numbers(Path("/proc/thread-self/schedstat"))
    return time.thread_time() + (statistics[1] / 1e9 if statistics else 0)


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
