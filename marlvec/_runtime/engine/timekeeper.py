"""Holding workers to their time limits, and saying what a long wait is for."""

from __future__ import annotations

import time
from typing import Any

from ..._base.options import Options
from ..._errors import WorkerTimeoutError, log, name_copies
from ..._games.commands import Command
from ..backends.base import Link

_TICK = 0.1  # seconds between looks at the clock and at the other workers
_LOG_EVERY = 30.0


class Timekeeper:
    def __init__(self, options: Options) -> None:
        self.tick = _TICK
        if options.timeout:
            self.tick = min(_TICK, options.timeout / 5)
        self._options = options
        self._read = time.monotonic()
        self._now = self._due = 0.0
        self._logged: dict[range, float] = {}

    def now(self) -> float:
        """A clock that runs only while the caller waits: longer gaps count as three ticks.

        By the system's, a job that was suspended for an hour would wake to find every worker late.
        """
        before, self._read = self._read, time.monotonic()
        self._now += min(self._read - before, 3 * self.tick)
        return self._now

    def is_due(self) -> bool:
        """Whether it is time to check on the workers again, which is about once a tick."""
        if due := self.now() >= self._due:
            self._due = self._now + self.tick / 2
        return due

    def check(self, command: Command[Any], began: float, link: Link) -> None:
        """Raises if a command is overdue."""
        option = "start_timeout" if command.builds else "timeout"
        limit = getattr(self._options, option)
        waited = self._now - began
        worker = f"the worker for {name_copies(link.copies)} (pid {link.pid})"
        if limit is not None and waited > limit:
            whereabouts = ""
            if place := link.stack_trace():
                whereabouts = f"It was at (innermost first):\n{place}\n"
            raise WorkerTimeoutError(
                f"{worker} did not finish {command.activity} within {option}={limit} s, and was "
                f"killed.\n{whereabouts}If the game is only slow, raise {option}."
            )
        if self._now - max(began, self._logged.get(link.copies, 0)) > _LOG_EVERY:
            self._logged[link.copies] = self._now
            log.warning(
                "Still waiting, after %d s, for %s to finish %s.", waited, worker, command.activity
            )
