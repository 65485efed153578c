"""Playing a vector env with random, legal actions."""

from __future__ import annotations

import copy
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._batch.spaces import Space, assemble, leaves, sample_legal
from .._interfaces.pettingzoo import PettingZooVecEnv

FIRST_SAMPLER_SEED = 1000  # not one of the games' seeds, whose draws the moves would mirror


class Limit(NamedTuple):
    """Play stops at whichever comes first."""

    steps: int
    seconds: float


class RandomPlay:
    """Resets ``env``, which has SuperSuit's shape or is keyed by agent.

    A copy gets the same actions in every run, whatever other copies there are. With ``alike``,
    all copies get the same actions, unless their masks differ.
    """

    def __init__(self, env: Any, seed: int | None = 0, *, alike: bool = False) -> None:
        self.env = env
        self.by_agent = isinstance(env, PettingZooVecEnv)
        self._batches: dict[Any, list[tuple[int, Space]]] = {}  # an agent's rows, or all of them
        samplers: dict[tuple[Any, int], Space] = {}
        for row, (agent, index) in enumerate(zip(env.row_agents, env.row_copies.tolist())):
            key = agent if self.by_agent else None
            rows = self._batches.setdefault(key, [])
            if (key, index) not in samplers:
                space = copy.deepcopy(env.action_space(key) if self.by_agent else env.action_space)
                sampler_seed = FIRST_SAMPLER_SEED + list(self._batches).index(key)
                if not alike:
                    sampler_seed += index << 20
                space.seed(sampler_seed)
                samplers[key, index] = space
            rows.append((row, samplers[key, index]))
        self.first_results = env.reset(seed=seed)
        self.masked: bool = env.has_attr("action_masks")

    def actions(self) -> Any:
        masks = self.env.action_masks() if self.masked else [None] * self.env.num_envs
        batches = {
            key: batch_of(rows[0][1], [sample_legal(space, masks[row]) for row, space in rows])
            for key, rows in self._batches.items()
        }
        return batches if self.by_agent else batches[None]

    def each_action(self, limit: Limit) -> Iterator[Any]:
        """Yields the actions for one step after another, at least once."""
        until = time.monotonic() + limit.seconds
        for _ in range(limit.steps):
            yield self.actions()
            if time.monotonic() > until:
                return

    def play(self, limit: Limit) -> Iterator[Any]:
        """Yields what each step returns."""
        return map(self.env.step, self.each_action(limit))


def batch_of(space: Space, values: list[Any]) -> Any:
    """Stacks values of ``space``, nested as Gymnasium would nest them."""
    parts: list[Any] = []
    for leaf in leaves(space):
        column = [leaf.pick(value) for value in values]
        if leaf.fixed:
            parts.append(np.array(column, leaf.dtype))
        else:
            parts.append(tuple(column))
    return assemble(space, iter(parts))
