"""Playing a vector env with random, legal actions."""

from __future__ import annotations

import copy
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._data.spaces import Space, assemble, leaves, sample_legal
from .._interfaces.pettingzoo import PettingZooVecEnv


class Limit(NamedTuple):
    """Play stops at whichever comes first."""

    steps: int
    seconds: float


class Player:
    """Resets ``env``, which has SuperSuit's shape or is keyed by agent. It repeats its choices."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.by_agent = isinstance(env, PettingZooVecEnv)
        self._rows: dict[Any, list[int]] = {}  # of each batch: an agent's, or the only one
        for row, agent in enumerate(env.row_agents):
            self._rows.setdefault(agent if self.by_agent else None, []).append(row)
        self._spaces = {
            key: copy.deepcopy(env.action_space(key) if self.by_agent else env.action_space)
            for key in self._rows
        }
        for number, space in enumerate(self._spaces.values()):
            space.seed(1000 + number)  # not the game's own seed, whose draws it would mirror
        self.first_observations = env.reset(seed=0)[0]
        self.masked: bool = env.has_attr("action_masks")

    def actions(self) -> Any:
        masks = self.env.action_masks() if self.masked else [None] * self.env.num_envs
        batches = {
            key: _batch(space, [sample_legal(space, masks[row]) for row in self._rows[key]])
            for key, space in self._spaces.items()
        }
        return batches if self.by_agent else batches[None]

    def play(self, limit: Limit) -> Iterator[Any]:
        """Yields what each step returns. There is at least one."""
        until = time.monotonic() + limit.seconds
        for _ in range(limit.steps):
            yield self.env.step(self.actions())
            if time.monotonic() > until:
                return


def _batch(space: Space, values: list[Any]) -> Any:
    parts = []
    for leaf in leaves(space):
        column = [leaf.pick(value) for value in values]
        parts.append(np.array(column, leaf.dtype) if leaf.fixed else tuple(column))
    return assemble(space, iter(parts))
