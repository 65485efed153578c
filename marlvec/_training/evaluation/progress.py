"""Signs of life from a long evaluation."""

from __future__ import annotations

import sys
import time

FIRST = 5.0  # seconds of silence
_LONGEST_GAP = 60.0


class Progress:
    """Whole lines at growing intervals, which suit a terminal, a notebook and a log file alike."""

    def __init__(self, games: int) -> None:
        self._games = games
        self._finished = self._steps = 0
        self._began = time.monotonic()
        self._next = FIRST

    def add(self, games: int, steps: int) -> None:
        """The steps tell a slow game from one that never ends."""
        self._finished += games
        self._steps += steps
        if (seconds := time.monotonic() - self._began) >= self._next:
            self._next = seconds + min(seconds, _LONGEST_GAP)
            done = f"{self._finished} of {self._games} games and {self._steps:,} steps"
            print(f"marlvec.evaluate: {done} in {seconds:.0f} s", file=sys.stderr, flush=True)
