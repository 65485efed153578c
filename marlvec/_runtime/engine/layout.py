"""How the copies are shared out among shards, and which way is fastest for a given game."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from ..backends.workers import semaphore

_HANDOVER = 40e-6 if semaphore.AVAILABLE else 90e-6  # seconds that a step loses to each worker
_MARGIN = 1.15  # how much faster workers must promise to be, to be worth their start
_MOST_WORKERS_PER_CORE = 8


class Layout(NamedTuple):
    workers: int  # with none, all copies are in the caller's process

    def spread(self, copies: int) -> list[range]:
        shards = self.workers or 1
        size, extra = divmod(copies, shards)
        bounds = [shard * size + min(shard, extra) for shard in range(shards + 1)]
        return [range(*pair) for pair in itertools.pairwise(bounds)]


IN_PROCESS = Layout(0)


class Cost(NamedTuple):
    """The seconds that one step takes."""

    step: float  # for each copy
    cpu: float  # the part of `step` that needs a core
    transfer: float  # what the caller pays in addition for each copy that is in a worker
    fixed: float = 0.0  # for each shard, whatever its size: most of a small array game's step

    def with_more(self, more: Cost, copies: int) -> Cost:
        """An array game's cost, from this for one copy and from ``more`` for all of ``copies``."""
        step = max(0.0, more.step - self.step) / (copies - 1)
        return Cost(step, step * more.cpu / more.step, more.transfer / copies, self.step - step)


def best_layout(cost: Cost | None, copies: int, cores: int, isolate: bool) -> Layout:
    """With ``isolate``, no copy may run in the caller's process."""
    if cost is None:
        return IN_PROCESS if copies == 1 and not isolate else Layout(min(cores, copies))

    def seconds(layout: Layout) -> float:
        shards = layout.workers or 1
        stepping = max(math.ceil(copies / shards) * cost.step, copies * cost.cpu / cores)
        stepping += cost.fixed
        if not layout.workers:
            return stepping / _MARGIN
        return stepping + layout.workers * (_HANDOVER + cost.transfer * copies / shards)

    # Only a game that mostly waits, on a simulator say, gains from more shards than cores.
    most = min(copies, cores * (_MOST_WORKERS_PER_CORE if cost.cpu < cost.step / 3 else 1))
    layouts = [Layout(workers) for workers in range(isolate, most + 1)]
    return min(layouts, key=seconds)
