"""How the copies are shared out among workers, and how many are fastest for a given game.

With no workers, all copies form one shard in the caller's process.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from ..backends.workers import semaphore

_HANDOVER = 40e-6 if semaphore.AVAILABLE else 90e-6  # seconds that a step loses to each worker
_MARGIN = 1.15  # how much faster workers must promise to be, to be worth their start
_MOST_WORKERS_PER_CORE = 8


def spread(copies: int, workers: int) -> list[range]:
    """The copies of each shard."""
    shards = workers or 1
    size, extra = divmod(copies, shards)
    bounds = [shard * size + min(shard, extra) for shard in range(shards + 1)]
    return [range(*pair) for pair in itertools.pairwise(bounds)]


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


def best_workers(cost: Cost | None, copies: int, cores: int, isolate: bool) -> int:
    """The number of workers that promises the shortest step. With ``isolate``, at least one."""
    if cost is None:
        if copies == 1 and not isolate:
            return 0
        return min(cores, copies)

    def seconds(workers: int) -> float:
        shards = workers or 1
        stepping = max(math.ceil(copies / shards) * cost.step, copies * cost.cpu / cores)
        stepping += cost.fixed
        if not workers:
            return stepping / _MARGIN
        return stepping + workers * (_HANDOVER + cost.transfer * copies / shards)

    # Only a game that mostly waits, on a simulator say, gains from more shards than cores.
    per_core = _MOST_WORKERS_PER_CORE if cost.cpu < cost.step / 3 else 1
    most = min(copies, cores * per_core)
    return min(range(int(isolate), most + 1), key=seconds)
