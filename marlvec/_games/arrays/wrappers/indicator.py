"""Showing each agent who it is."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box

from ...._base.names import Agent
from ...._batch.spaces import Array, Space, alike
from ...._errors import ArgumentTypeError, UnlikeSpacesError, warn
from ..calls import CheckedGame
from ..game import ArrayGame
from .base import ArrayWrapper
from .spaces import vector_or_image_boxes, with_channels


class AgentIndicator(ArrayWrapper):
    """Adds an entry or a channel for each agent or type, and sets the one that is the agent's."""

    def __init__(self, env: ArrayGame, type_only: bool) -> None:
        super().__init__(env)
        spaces = vector_or_image_boxes(env, "agent_indicator_v0")
        agents = list(spaces)
        space = spaces[agents[0]]
        for agent in agents:
            if not alike(spaces[agent], space):
                raise UnlikeSpacesError(
                    f"agent_indicator_v0 needs one observation space for all agents, but "
                    f"{agents[0]!r} has {space} and {agent!r} has {spaces[agent]}. Apply "
                    "marlvec.pad_observations_v0 first."
                )
        numbers = _number_types(agents) if type_only else range(len(agents))
        self._numbers = dict(zip(agents, numbers))
        self._inner_shape = with_channels(space.shape)
        self._space = _widened(space, max(numbers) + 1)
        self._mark = 1 if np.isinf(space.high).any() else space.high.max()

    def observation_space(self, agent: Agent) -> Space:
        return self._space

    def allocate(self, copies: int) -> None:
        self._inner = CheckedGame(self.env, copies)

    def observe(self) -> dict[Agent, Array]:
        copies, channels = self._inner.copies, self._inner_shape[-1]
        marked = {}
        for (agent, number), (observations,) in zip(self._numbers.items(), self._inner.observe()):
            marked[agent] = wide = np.zeros((copies, *self._space.shape), self._space.dtype)
            wide[..., :channels] = observations.reshape(copies, *self._inner_shape)
            wide[..., channels + number] = self._mark
        return marked


def _number_types(agents: Sequence[Agent]) -> list[int]:
    """The number of each agent's type, in the order in which the types first appear."""
    for agent in agents:
        if not (isinstance(agent, str) and re.match("[a-z]+_[0-9]", agent)):
            raise ArgumentTypeError(
                "type_only=True needs agents with names like 'red_0', where 'red' is the type, "
                f"but found {agent!r}. Rename the agents, or leave type_only out."
            )
    types = [str(agent).partition("_")[0] for agent in agents]
    distinct = list(dict.fromkeys(types))
    if len(distinct) == 1:
        warn(
            f"all agents have the type {distinct[0]!r}, so agent_indicator_v0 shows them all the "
            "same indicator. Leave type_only out to tell them apart."
        )
    return list(map(distinct.index, types))


def _widened(space: Box, indicators: int) -> Box:
    """SuperSuit bounds the indicators by the lowest upper bound, and sets them to the highest."""
    if space.high.min() < 0:
        raise ArgumentTypeError(
            f"agent_indicator_v0 needs upper bounds of 0 or more, but the space is {space}. Raise "
            "its upper bounds."
        )
    shape = with_channels(space.shape)
    zeros = np.zeros((*shape[:-1], indicators), space.dtype)
    low = np.concatenate((space.low.reshape(shape), zeros), axis=-1)
    high = np.concatenate((space.high.reshape(shape), zeros + space.high.min()), axis=-1)
    return Box(low, high, dtype=low.dtype.type)
