"""How many cores and how much memory this process may use, container limits included."""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")

# Each of these makes an OpenMP runtime bind threads to cores.
BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")

# Windows counts a thread's time in ticks this long, whatever resolution it reports
# (https://github.com/python/cpython/issues/135304). Sandboxes may do likewise.
CLOCK_TICK = 1 / 64


def usable_cores() -> int:
    cores = len(_unbound_cores()) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for folder in _folders("cpu"):
        quota = _numbers(folder / "cpu.max") or (
            _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        )
        if len(quota) == 2:
            limits.append(math.ceil(quota[0] / quota[1]))
    return max(1, min(limits))


@contextlib.contextmanager
def unbound() -> Iterator[None]:
    """A process started in this block may use all our cores, even if OpenMP has pinned us."""
    if not hasattr(os, "sched_getaffinity") or os.sched_getaffinity(0) == _unbound_cores():
        yield
        return
    bound = os.sched_getaffinity(0)
    os.sched_setaffinity(0, _unbound_cores())
    try:
        yield
    finally:
        os.sched_setaffinity(0, bound)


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
    if most == psutil.RLIM_INFINITY:
        return None
    return int(most - process.memory_info().vms)


def busy_seconds() -> float:
    """This thread's CPU time plus, on Linux, its time in the queue for a core."""
    statistics = _numbers(Path("/proc/thread-self/schedstat"))
    seconds = time.thread_time()
    if statistics:
        seconds += statistics[1] / 1e9
    return seconds


def _unbound_cores() -> set[int]:
    """This thread's cores, or those that it had before an OpenMP runtime bound it.

    Under ``OMP_PROC_BIND``, importing torch is enough to bind the main thread to one core
    (https://github.com/pytorch/pytorch/issues/91989). The system keeps no record of the cores
    before that, and those of the machine may not be ours. But the runtime has divided them into
    its *places*, and has bound the thread to one of those.
    """
    cores = os.sched_getaffinity(0)
    if any(name in os.environ for name in BINDING_VARIABLES):
        import threadpoolctl

        for pool in threadpoolctl.ThreadpoolController().select(user_api="openmp").info():
            if cores in (places := _places(ctypes.CDLL(pool["filepath"]))):
                return cores.union(*places)
    return cores


def _places(runtime: ctypes.CDLL) -> list[set[int]]:
    if not hasattr(runtime, "omp_get_num_places"):  # before OpenMP 4.5
        return []
    places = []
    for place in range(runtime.omp_get_num_places()):
        cores = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, cores)
        places.append(set(cores))
    return places


def _cached_files(folder: Path) -> int:
    """The file cache, in bytes. It counts as used, but the system drops it when in need."""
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
    if not all(word.isdigit() for word in words):
        return []
    return [int(word) for word in words]


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
