"""What the caller knows of each copy's episode, all of it from the shards' reports."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.names import Agent
from ..._games.report import Report


class Episodes:
    def __init__(self, *, shuffled: bool) -> None:
        self.ended: set[int] = set()  # the copies that wait for a reset
        self.seats: dict[int, Sequence[Agent]] = {}  # by copy, where they are ``shuffled``
        self._shuffled = shuffled

    def note(self, report: Report) -> None:
        self.ended.update(report.ends)
        self.ended.difference_update(report.starts)
        if self._shuffled:
            self.seats.update((copy, start.seats) for copy, start in report.starts.items())
