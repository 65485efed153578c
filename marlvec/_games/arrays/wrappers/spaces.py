"""Reading the spaces of a game that is about to be wrapped."""

from __future__ import annotations

from typing import Any

from gymnasium.spaces import Box

from ...._base.names import Agent
from ...._errors import ArgumentTypeError
from ...adapters.masks import KEY, has_mask
from ..game import ArrayGame


def observation_boxes(game: ArrayGame, wrapper: str) -> dict[Agent, Box]:
    """Each agent's observation space, which must be a ``Box``."""
    spaces: dict[Agent, Any] = {a: game.observation_space(a) for a in game.possible_agents}
    for agent, space in spaces.items():
        if not isinstance(space, Box):
            cure = "Turn them into a Box first, in a marlvec.ArrayWrapper."
            if has_mask(space):
                cure += f' To keep the masks, return each "{KEY}" from its action_masks() method.'
            raise ArgumentTypeError(
                f"{wrapper} takes Box observations, but agent {agent!r} of this array game has "
                f"{space!r:.200}. {cure}"
            )
    return spaces


def vector_or_image_boxes(game: ArrayGame, wrapper: str) -> dict[Agent, Box]:
    """Each agent's observation space, which must be a ``Box`` with one, two or three axes."""
    spaces = observation_boxes(game, wrapper)
    for agent, space in spaces.items():
        if not 1 <= len(space.shape) <= 3:
            raise ArgumentTypeError(
                f"{wrapper} takes observations with 1, 2 or 3 axes, but those of agent {agent!r} "
                f"have the shape {space.shape}. Reshape them first, in a marlvec.ArrayWrapper."
            )
    return spaces


def with_channels(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape to whose last axis a wrapper adds: a matrix is an image with one channel."""
    if len(shape) == 2:
        return (*shape, 1)
    return shape
