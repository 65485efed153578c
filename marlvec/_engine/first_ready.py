"""Stepping each copy at its own pace, so that a slow step holds up nobody else."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import ArgumentError, OrderError
from .._options import AutoresetMode, read_count
from .._shard import Report
from .engine import Engine, Requests
from .jobs import Job
from .phase import Phase


class FirstReady:
    """A copy is either under way, or held by the caller from ``recv`` until ``send``.

    ``recv`` returns every copy that is ready, so none can starve.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._under_way: dict[Job, int] = {}
        self._lost: list[int] = []  # sent, but their games went with a worker
        self._resets: Requests = {}
        self._held: set[int] = set()

    def reset(self, requests: Requests) -> None:
        engine = self._engine
        if engine.options.autoreset_mode is AutoresetMode.DISABLED:
            raise ArgumentError("first-ready stepping needs automatic resets: set autoreset_mode.")
        self._resets = engine.begin_reset(requests)
        self._held, self._lost = set(), []
        self._under_way = {
            engine.post_reset({copy: request})[0]: copy for copy, request in self._resets.items()
        }
        engine.phase = Phase.FIRST_READY

    def recv(self, min_copies: Any) -> tuple[list[int], Report]:
        engine = self._engine
        self._require()
        min_copies = read_count("min_copies", min_copies, 1)
        if min_copies > (expected := len(self._under_way) + len(self._lost)):
            raise OrderError(
                f"recv({min_copies}) would never end: {expected} of {len(engine.copies)} copies "
                "are under way. send() actions for the others first, or ask for fewer."
            )
        engine.phase = Phase.BROKEN
        report: Report = []
        ready, self._lost = self._lost, []
        for copy in ready:
            report += engine.settle_step([], range(copy, copy + 1))
        while self._under_way:
            for job in engine.crew.finish_any(list(self._under_way), wait=len(ready) < min_copies):
                ready.append(copy := self._under_way.pop(job))
                if copy in self._resets:
                    report += engine.settle_reset({copy: self._resets.pop(copy)}, [job])
                    engine.keep(range(copy, copy + 1))
                else:
                    report += engine.settle_step([job], range(copy, copy + 1))
            if len(ready) >= min_copies:
                break
        engine.restore_orphans()
        self._held.update(ready)
        engine.phase = Phase.FIRST_READY
        return sorted(ready), report

    def read_copy_ids(self, copy_ids: Any) -> list[int]:
        self._require()
        ids = np.asarray(copy_ids)
        if ids.ndim != 1 or ids.dtype.kind not in "iu" or not len(ids):
            raise ArgumentError(f"copy_ids must list copies from recv(), but it is {copy_ids!r}.")
        copies: list[int] = ids.tolist()
        if len(set(copies)) < len(copies) or not self._held.issuperset(copies):
            raise OrderError(
                f"send() got the copies {copies}, but those waiting for actions are "
                f"{sorted(self._held)}. Send once for each copy that recv() has returned."
            )
        return copies

    def send(self, copies: Sequence[int]) -> None:
        """Steps these copies with the actions that are in the batch."""
        engine = self._engine
        for copy in copies:
            engine.prepare_step(range(copy, copy + 1))
        engine.phase = Phase.BROKEN
        for copy in copies:
            if copy in engine.crew.orphans:
                self._lost.append(copy)
            else:
                job = engine.crew.post(engine.shard_of[copy], "step", range(copy, copy + 1))
                self._under_way[job] = copy
        self._held.difference_update(copies)
        engine.phase = Phase.FIRST_READY

    def _require(self) -> None:
        self._engine.require()
        if self._engine.phase is not Phase.FIRST_READY:
            cause = "the last call failed" if self._engine.phase is Phase.BROKEN else "none came"
            raise OrderError(f"recv() and send() follow async_reset(), but {cause}. Call it now.")
