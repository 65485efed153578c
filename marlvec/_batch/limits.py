"""Refusing what cannot fit before it is built, and naming the limit that a start has run into."""

from __future__ import annotations

import contextlib
import errno
import math
from collections.abc import Iterator
from typing import Any

from .._base.machine import address_space_left, usable_memory
from .._errors import ArgumentError, BackendError, BatchTooLargeError, MarlvecError
from .spaces import leaves

MOST_COPIES = 1 << 17
MOST_WORKERS = 2048
_WORKER_BYTES = 20e6  # the least that one takes: an interpreter with NumPy


class _OutOfResources(BackendError, OSError):
    """Also an ``OSError``, so that code which caught the original error still catches it."""


def check_counts(copies: int, workers: int, *, on_this_machine: bool) -> None:
    if copies > MOST_COPIES:
        raise ArgumentError(
            f"num_vec_envs is {copies}, but a vector env has at most {MOST_COPIES} copies. It "
            "counts copies of the game, not steps."
        )
    if workers > MOST_WORKERS:
        raise ArgumentError(
            f"num_cpus asks for {workers} workers, but a vector env has at most {MOST_WORKERS}. "
            'One worker steps many copies: pass the number of cores, or "auto".'
        )
    if on_this_machine and workers > 8 and workers * _WORKER_BYTES > usable_memory():
        raise BatchTooLargeError(
            f"{workers} workers take at least {workers * _WORKER_BYTES / 1e9:.2f} GB, but "
            f"{_describe_free_memory()}. Lower num_cpus."
        )


def check_room(env: Any, room: int) -> None:
    """Refuses a game whose observations take over ``room`` bytes, before more are built."""
    try:
        if callable(env.observation_space):
            spaces = [env.observation_space(agent) for agent in env.possible_agents]
        else:
            spaces = [env.observation_space] * getattr(env, "num_envs", 1)
    except Exception:
        return  # its adapter says what is wrong with it
    parts = [leaf for space in spaces for leaf in leaves(space)]
    size = sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in parts)
    if size > room:
        raise BatchTooLargeError(
            f"a batch takes {_amount(size)} for each copy's observations, and this many copies "
            f"have room for {_amount(room)} each, as {_describe_free_memory()}. Use fewer copies "
            "or smaller observations."
        )


def check_memory(copies: int, size: int, times: int) -> None:
    """Refuses a batch of ``size`` bytes if memory cannot hold it so many ``times``."""
    if size * times > 1 << 24 and size * times > usable_memory():
        raise BatchTooLargeError(
            f"a batch of {copies} copies takes {size / 1e9:.2f} GB, and stepping it "
            f"{size * times / 1e9:.2f} GB, but {_describe_free_memory()}. Use fewer copies or "
            "smaller observations."
        )


def _amount(size: int) -> str:
    if size >= 1e9:
        return f"{size / 1e9:.2f} GB"
    return f"{size / 1e6:.2f} MB"


def _describe_free_memory() -> str:
    free, left = usable_memory(), address_space_left()
    if left is not None and left < free * 1.1:
        return f"the limit on address space (ulimit -v) leaves only {free / 1e9:.2f} GB"
    return f"only {free / 1e9:.2f} GB of memory is free"


@contextlib.contextmanager
def explained(workers: int) -> Iterator[None]:
    """Says which of the system's limits a start has hit. Games' own errors are left as they are."""
    try:
        yield
    except (OSError, MemoryError, RuntimeError) as error:
        if isinstance(error, MarlvecError) or hasattr(error, "copy_index"):
            raise
        number = getattr(error, "errno", None)
        no_thread = "can't start new thread" in str(error)
        if number in (errno.EMFILE, errno.ENFILE):
            raise _OutOfResources(
                f"cannot start {workers} workers: {error}. Each needs 3 file descriptors, and 10 "
                "more while it starts. Raise the limit with `ulimit -n`, or lower num_cpus."
            ) from error
        no_memory = number == errno.ENOMEM or isinstance(error, MemoryError)
        if no_memory or (no_thread and address_space_left() is not None):
            raise BatchTooLargeError(
                f"the vector env does not fit, as {_describe_free_memory()}. Use fewer copies or "
                "workers, or raise that limit."
            ) from error
        if number == errno.EAGAIN or no_thread:
            raise _OutOfResources(
                f"cannot start {workers} workers: {error}. Raise the limit on processes "
                "(`ulimit -u`, or the container's), or lower num_cpus."
            ) from error
        raise
