"""Giving all agents one observation space, or one action space."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete
from numpy.typing import ArrayLike

from ...._base.names import Agent
from ...._batch.spaces import Array, Space
from ...._errors import ArgumentTypeError
from ...adapters.masks import KEY, has_mask
from ..calls import CheckedGame
from ..game import ArrayGame
from .base import ArrayWrapper
from .spaces import observation_boxes

_LEAST_HIGH = 1e-5  # SuperSuit's upper bound for padding, where a space has none above it


class PadObservations(ArrayWrapper):
    """Puts each observation into the corner of an array of zeros."""

    def __init__(self, env: ArrayGame) -> None:
        super().__init__(env)
        spaces = observation_boxes(env, "pad_observations_v0")
        self._space = _padded_box(spaces, "pad_observations_v0")
        self._corners = {agent: _corner(space) for agent, space in spaces.items()}

    def observation_space(self, agent: Agent) -> Space:
        return self._space

    def allocate(self, copies: int) -> None:
        self._inner = CheckedGame(self.env, copies)

    def observe(self) -> dict[Agent, Array]:
        shape = len(self._corners), self._inner.copies, *self._space.shape
        padded = dict(zip(self._corners, np.zeros(shape, self._space.dtype)))
        for (agent, corner), (observations,) in zip(self._corners.items(), self._inner.observe()):
            padded[agent][corner] = observations
        return padded


def pad_actions(game: ArrayGame) -> ArrayWrapper:
    """Chooses the wrapper that suits the game's action spaces and masks."""
    spaces: dict[Agent, Any] = {agent: game.action_space(agent) for agent in game.possible_agents}
    if all(isinstance(space, Box) for space in spaces.values()):
        return PadBoxActions(game, spaces)
    if not all(isinstance(space, Discrete) for space in spaces.values()):
        raise ArgumentTypeError(
            "pad_action_space_v0 needs action spaces that are all Box or all Discrete, but this "
            f'array game has {spaces!r:.300}. Pass the game with base_class="pettingzoo" or to '
            "marlvec.sb3.team_envs, which need no padding."
        )
    if any(has_mask(game.observation_space(agent)) for agent in spaces):
        raise ArgumentTypeError(
            f'pad_action_space_v0 cannot pad the "{KEY}" in this array game\'s observations. Take '
            "the masks out of the observations, and return them from an action_masks() method."
        )
    if hasattr(game, "action_masks"):
        return PadMaskedActions(game, spaces)
    return PadDiscreteActions(game, spaces)


class PadBoxActions(ArrayWrapper):
    """Gives the game only the corner of each action."""

    def __init__(self, env: ArrayGame, spaces: Mapping[Agent, Box]) -> None:
        super().__init__(env)
        self._space = _padded_box(spaces, "pad_action_space_v0")
        self._corners = {agent: _corner(space) for agent, space in spaces.items()}

    def action_space(self, agent: Agent) -> Space:
        return self._space

    def step(self, actions: Mapping[Any, Any]) -> tuple[Mapping[Any, Any], ArrayLike, ArrayLike]:
        # Contiguous, as an unwrapped game gets them: compiled code may rely on that.
        cut = {a: np.ascontiguousarray(actions[a][corner]) for a, corner in self._corners.items()}
        return super().step(cut)


class PadDiscreteActions(ArrayWrapper):
    """Action ``i`` is the agent's ``i``-th choice, or its first if it has no such choice."""

    def __init__(self, env: ArrayGame, spaces: Mapping[Agent, Any]) -> None:
        super().__init__(env)
        self._ranges = {agent: (int(space.start), int(space.n)) for agent, space in spaces.items()}
        self._width = max(count for _, count in self._ranges.values())
        self._space: Space = Discrete(self._width)

    def action_space(self, agent: Agent) -> Space:
        return self._space

    def step(self, actions: Mapping[Any, Any]) -> tuple[Mapping[Any, Any], ArrayLike, ArrayLike]:
        moves = {}
        for agent, (start, count) in self._ranges.items():
            chosen = actions[agent]
            moves[agent] = np.where(chosen < count, chosen, 0) + start
        return super().step(moves)


class PadMaskedActions(PadDiscreteActions):
    """For a game that has masks. The actions that padding has added are illegal."""

    def allocate(self, copies: int) -> None:
        self._inner = CheckedGame(self.env, copies)

    def action_masks(self) -> dict[Agent, Array]:
        self._inner.forget_position()  # the game is stepped and changed without its knowledge
        padded = np.zeros((len(self._ranges), self._inner.copies, self._width), bool)
        for (_, count), masks, wide in zip(self._ranges.values(), self._inner.masks(), padded):
            wide[:, :count] = True if masks is None else masks
        return dict(zip(self._ranges, padded))


def _corner(space: Box) -> tuple[slice, ...]:
    """Where the values of this space lie in a padded array, whose first axis is the copies."""
    return slice(None), *map(slice, space.shape)


def _padded_box(spaces: Mapping[Agent, Box], wrapper: str) -> Box:
    """The space that SuperSuit gives to all agents, with the same bounds."""
    boxes = list(spaces.values())
    if len({(len(box.shape), box.dtype) for box in boxes}) > 1:
        found = {agent: (box.shape, str(box.dtype)) for agent, box in spaces.items()}
        raise ArgumentTypeError(
            f"{wrapper} needs spaces with the same dtype and the same number of axes, but this "
            f'array game has {found!r:.300}. Pass the game with base_class="pettingzoo" or to '
            "marlvec.sb3.team_envs, which need no padding."
        )
    shape = tuple(map(max, zip(*(box.shape for box in boxes))))
    dtype = boxes[0].low.dtype
    lows, highs = np.empty((2, len(boxes), *shape), dtype)
    for number, box in enumerate(boxes):
        lows[number] = box.low.min(initial=0)
        highs[number] = box.high.max(initial=dtype.type(_LEAST_HIGH))
        corner = number, *map(slice, box.shape)
        lows[corner], highs[corner] = box.low, box.high
    return Box(np.asarray(lows.min(axis=0)), np.asarray(highs.max(axis=0)), dtype=dtype.type)
