"""POSIX semaphores that lie in shared memory, where the system has them.

``multiprocessing``'s have names, which need ``/dev/shm`` and outlive a killed process. macOS has
no others. Older C libraries can time a wait only by the wall clock, which may be set back.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import struct
import sys
import time
from typing import Any

SIZE = 64  # more than any sem_t, and a cache line to itself

_TIMESPEC = struct.Struct("qq")
_CLOCK = getattr(time, "CLOCK_MONOTONIC", 0)
_quick: Any = None  # calls that keep the interpreter lock
_blocking: Any = None
if sys.platform == "linux" and ctypes.sizeof(ctypes.c_long) == 8:
    with contextlib.suppress(OSError):  # a statically linked Python
        _quick, _blocking = ctypes.PyDLL(None), ctypes.CDLL(None)

AVAILABLE = hasattr(_blocking, "sem_clockwait")


class Semaphore:
    """What was written before :attr:`post` is seen after taking that post, on any processor."""

    def __init__(self, memory: Any, offset: int, *, new: bool) -> None:
        self._address = address = ctypes.byref(memory, offset)
        self.post = functools.partial(_quick.sem_post, address)
        # Takes a post if there is one, and is true if there was none. No system call.
        self.miss = functools.partial(_quick.sem_trywait, address)
        if new and _quick.sem_init(address, 1, 0):
            raise OSError("this system has no semaphores that processes can share")

    def take(self, timeout: float | None, spin: float = 0) -> bool:
        """Waits for a post, polling for the first ``spin`` seconds. A signal ends it early."""
        miss = self.miss
        if not miss():
            return True
        if timeout is not None and timeout <= 0:
            return False
        if spin:
            until = time.perf_counter() + spin
            while time.perf_counter() < until:
                os.sched_yield()  # the other side may need this core
                if not miss():
                    return True
        if timeout is None:
            return not _blocking.sem_wait(self._address)
        deadline = divmod(time.clock_gettime_ns(_CLOCK) + int(timeout * 1e9), 1_000_000_000)
        return not _blocking.sem_clockwait(self._address, _CLOCK, _TIMESPEC.pack(*deadline))
