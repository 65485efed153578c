"""Reporting how far a long evaluation has come."""

from __future__ import annotations

import sys
import time

FIRST = 5.0  # seconds before the first line
_LONGEST_GAP = 60.0


class Progress:
    """Whole lines at growing intervals, which suit a terminal, a notebook and a log file alike."""

    def __init__(self, episodes: int) -> None:
        self._episodes = episodes
        self._finished = self._steps = 0
        self._began = time.monotonic()
        self._next = FIRST

    def add(self, episodes: int, steps: int) -> None:
        """The count of steps shows whether an episode is slow, or never ends."""
        self._finished += episodes
        self._steps += steps
        if (seconds := time.monotonic() - self._began) >= self._next:
            self._next = seconds + min(seconds, _LONGEST_GAP)
            done = f"{self._finished} of {self._episodes} games and {self._steps:,} steps"
            print(f"marlvec.evaluate: {done} in {seconds:.0f} s", file=sys.stderr, flush=True)
