"""Torch's OpenMP threads spin after each forward pass, on the cores that the workers need.

Setting torch to one thread would cure that, but an env cannot tell a rollout from an update, which
needs the threads. So the runtime is asked to release them at each step, and torch starts them again
when it next needs them. Where the runtime cannot, the user is pointed to ``RolloutThreads``.
"""

from __future__ import annotations

import ctypes
import functools
import time
from collections.abc import Callable
from typing import Any

import torch

from .._base.machine import usable_cores
from .._errors import log
from .._runtime.engine.engine import Engine

_PAUSE_SOFT = 1  # omp_pause_soft: the runtime frees its threads, and keeps its settings
_WORTH_A_THREAD = 250e-6  # seconds of stepping that pay for starting one thread again
_CALLBACK = "model.learn(..., callback=marlvec.sb3.RolloutThreads())"


class TorchThreads:
    """Releases torch's idle threads for the length of a step. No setting of torch's changes."""

    def __init__(self, engine: Engine, cure: str = _CALLBACK) -> None:
        self._cure = cure
        self._workers = 0  # on this machine
        if engine.recipe.backend.on_this_machine:
            self._workers = engine.dispatcher.workers
        self._cores = usable_cores()
        self._began = self._typical_step = 0.0

    def begin_step(self, post: Callable[[Any], None], actions: Any) -> None:
        """Runs ``post(actions)``, which sets the workers going."""
        spare = 0  # the threads that would spin beside the workers
        if self._workers:
            spare = torch.get_num_threads() - 1
        if not spare or spare + self._workers <= self._cores:
            post(actions)
            return
        pause = self._pause
        post(actions)  # first, as a pause sleeps until the threads have gone
        if pause and self._typical_step > spare * _WORTH_A_THREAD:
            pause(_PAUSE_SOFT)
        self._began = time.perf_counter()

    def step_ended(self) -> None:
        if self._began:
            self._typical_step += (time.perf_counter() - self._began - self._typical_step) / 8
            self._began = 0.0

    @functools.cached_property
    def _pause(self) -> Callable[[int], int] | None:
        """The runtime's function that releases the threads. If it has none, this logs the cure."""
        if (pause := _find_pause()) is None:
            log.warning(
                "torch's %d threads and marlvec's workers compete for %d cores. Training is "
                "usually faster with %s.",
                torch.get_num_threads(),
                self._cores,
                self._cure,
            )
        return pause


def _find_pause() -> Callable[[int], int] | None:
    """Only GNU's runtime, which torch uses on Linux, confines a pause to the calling thread."""
    import threadpoolctl

    pools = threadpoolctl.ThreadpoolController().select(prefix="libgomp").info()
    if len(pools) != 1:
        return None
    return getattr(ctypes.CDLL(pools[0]["filepath"]), "omp_pause_resource_all", None)
