"""How copies are shared out among shards, and a command on its way to one."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple


class Layout(NamedTuple):
    workers: int
    caller_steps: bool  # whether the first shard is in the caller's process

    def spread(self, copies: int) -> list[range]:
        shards = self.workers + self.caller_steps
        size, extra = divmod(copies, shards)
        bounds = [shard * size + min(shard, extra) for shard in range(shards + 1)]
        return [range(*pair) for pair in itertools.pairwise(bounds)]


class Job:
    """A command on its way. It is ``lost`` if its worker was replaced before it replied."""

    __slots__ = ("command", "done", "error", "lost", "number", "posted", "result", "shard")

    def __init__(self, shard: int, number: int, command: str, posted: float) -> None:
        self.shard = shard
        self.number = number
        self.command = command
        self.posted = posted
        self.done = self.lost = False
        self.result: Any = ()
        self.error: BaseException | None = None
