"""An opponent that a copy plays itself, at random."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from ..._batch.spaces import Array, Space, own_copy, sample_legal

_BLOCK = 128  # moves


class RandomOpponent:
    """Makes the moves that ``sample_legal`` would draw, one by one, from a private action space.

    Drawing one number takes a tenth as long as a small game's whole step, and drawing a block of
    numbers takes little longer. So moves of a ``Discrete`` space are drawn ahead, until a mask
    turns up. For int64, NumPy gives the same numbers in a block as one by one.
    """

    def __init__(self, space: Space) -> None:
        self.space = own_copy(space)
        self._draws_ahead = type(space) is Discrete and space.dtype == np.int64
        self._ahead: list[int] = []  # what is left of the block, with the next move last
        self._state_before: Mapping[str, Any] = {}  # the generator's, before it drew the block

    def seed(self, seed: int) -> None:
        self._ahead.clear()
        self.space.seed(seed)

    def move(self, mask: Array | None) -> Any:
        if not self._draws_ahead:
            return sample_legal(self.space, mask)
        if mask is not None:
            self._stop_drawing_ahead()
            return sample_legal(self.space, mask)
        if not self._ahead:
            self._state_before = self.space.np_random.bit_generator.state
            self._ahead = self._draw(_BLOCK)[::-1]
        return self._ahead.pop()

    def _draw(self, count: int) -> list[int]:
        space: Any = self.space
        moves: list[int] = (space.start + space.np_random.integers(space.n, size=count)).tolist()
        return moves

    def _stop_drawing_ahead(self) -> None:
        """Leaves the generator as if it had drawn only the moves that were played."""
        if self._ahead:
            self.space.np_random.bit_generator.state = self._state_before
            self._draw(_BLOCK - len(self._ahead))
            self._ahead.clear()
        self._draws_ahead = False
