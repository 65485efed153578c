"""Which seed each copy gets."""

from __future__ import annotations

import numbers
import secrets
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from ..._errors import ArgumentError
from ..._games.report import Built


class Seeds:
    """``games`` says how many seeds each copy uses up: a nested vector env takes several."""

    def __init__(self, games: Sequence[int]) -> None:
        self._offsets = [0, *accumulate(games)][:-1]
        self._last: dict[int, int] = {}

    def spread(self, seed: Any) -> list[int | None]:
        """Each copy's seed, for the vector env's ``reset(seed=seed)``."""
        if seed is None:
            return [None] * len(self._offsets)
        first = read_seed(seed)
        return [first + offset for offset in self._offsets]

    def note(self, copy: int, seed: int | None) -> None:
        if seed is not None:
            self._last[copy] = seed

    def replace(self, copy: int) -> int | None:
        """A seed for a rebuilt copy: repeatable, but not one whose episodes it has played.

        A copy that the user never seeded gets none, since some games would keep it for good.
        """
        if copy not in self._last:
            return None
        entropy = np.random.SeedSequence([self._last[copy], 0, 1])
        self._last[copy] = int(entropy.generate_state(1)[0]) >> 2
        return self._last[copy]


def shared_streams(built: Sequence[Built]) -> list[frozenset[bytes]]:
    """For each copy, the random streams that an earlier copy starts with too."""
    taken: set[bytes] = set()
    shared = []
    for _, streams in built:
        shared.append(streams & taken)
        taken |= streams
    return shared


def random_seed() -> int:
    return secrets.randbits(30)  # leaves room for adding a copy's index within an int32


def read_seed(seed: Any) -> int:
    if not isinstance(seed, numbers.Integral) or int(seed) < 0:
        raise ArgumentError(f"a seed must be None or a whole number from 0 up, but it is {seed!r}.")
    return int(seed)
