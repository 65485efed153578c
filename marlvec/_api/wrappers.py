"""Four of SuperSuit's wrappers, for array games and for every other game alike."""

from __future__ import annotations

import importlib
from typing import Any

from .._errors import MissingPackageError
from .._games.arrays.game import ArrayGame
from .._games.arrays.wrappers.base import refuse_unwrappable
from .._games.arrays.wrappers.frame_stack import FrameStack
from .._games.arrays.wrappers.indicator import AgentIndicator
from .._games.arrays.wrappers.padding import PadObservations, pad_actions


def pad_observations_v0(env: Any) -> Any:
    """Pads each agent's observations with zeros, so that all agents have one observation space.

    Args:
        env: An array game with `Box` observations. Any other game goes to SuperSuit's function of
            this name.

    Returns:
        The wrapped game. An array game gets the spaces and the values that SuperSuit would give.

    Raises:
        ArgumentTypeError: An array game's observations are not `Box`es with one dtype and one
            number of axes, or `env` is a VMAS environment.
        MissingPackageError: `env` is no array game, and SuperSuit is not installed.

    Example:
        >>> game = marlvec.mpe.simple_tag()  # predators observe 16 numbers, and prey 14
        >>> game = marlvec.pad_observations_v0(game)
        >>> game = marlvec.agent_indicator_v0(game, type_only=True)
        >>> game = marlvec.frame_stack_v1(game, 3)
        >>> with marlvec.concat_vec_envs(game, 64) as env:
        ...     env.reset(seed=0)[0].shape
        (256, 54)
    """
    if isinstance(env, ArrayGame):
        return PadObservations(env)
    return _wrap_with_supersuit("pad_observations_v0", env)


def pad_action_space_v0(env: Any) -> Any:
    """Gives all agents one action space, which is large enough for each of them.

    A `Box` action is cut to the agent's own shape. `Discrete` actions count from 0, and one that
    the agent does not have is played as its first. If an array game has masks, such an action is
    illegal in them.

    Args:
        env: An array game whose action spaces are all `Box` or all `Discrete`. Any other game goes
            to SuperSuit's function of this name, which does not pad masks.

    Returns:
        The wrapped game. An array game gets the spaces and the values that SuperSuit would give.

    Raises:
        ArgumentTypeError: An array game has other action spaces, or has its masks in its
            observations. Or `env` is a VMAS environment.
        MissingPackageError: `env` is no array game, and SuperSuit is not installed.
    """
    if isinstance(env, ArrayGame):
        return pad_actions(env)
    return _wrap_with_supersuit("pad_action_space_v0", env)


def agent_indicator_v0(env: Any, type_only: bool = False) -> Any:
    """Adds to each observation which agent sees it, so that one policy can play them differently.

    A vector gains an entry for each agent, and an image a channel. The agent's own holds the
    space's highest bound, or 1 if the space is unbounded. The others hold 0.

    Args:
        env: An array game whose agents all have the same `Box` observations, with 1, 2 or 3 axes.
            Any other game goes to SuperSuit's function of this name.
        type_only: Shows only the agent's type: `red_0` and `red_1` both have the type `red`.

    Returns:
        The wrapped game. An array game gets the spaces and the values that SuperSuit would give.

    Raises:
        UnlikeSpacesError: An array game's agents have different observation spaces. Apply
            `pad_observations_v0` first.
        ArgumentTypeError: An array game has other observations, or its agents' names show no type.
            Or `env` is a VMAS environment.
        MissingPackageError: `env` is no array game, and SuperSuit is not installed.
    """
    if isinstance(env, ArrayGame):
        return AgentIndicator(env, type_only)
    return _wrap_with_supersuit("agent_indicator_v0", env, type_only)


def frame_stack_v1(env: Any, stack_size: int = 4, stack_dim: int = -1) -> Any:
    """Shows each agent its last few observations, oldest first, joined along the last axis.

    An episode starts with zeros in place of the earlier frames. An observation with two axes gains
    a third. An agent gets no frames while it is out of play.

    Args:
        env: An array game with `Box` observations of 1, 2 or 3 axes. Any other game goes to
            SuperSuit's function of this name.
        stack_size: The number of frames.
        stack_dim: The axis to stack along. For an array game it must be -1.

    Returns:
        The wrapped game. An array game gets the spaces and the values that SuperSuit would give.

    Raises:
        ArgumentError: For an array game, `stack_size` is below 1, or `stack_dim` is not -1.
        ArgumentTypeError: An array game has other observations, or `env` is a VMAS environment.
        MissingPackageError: `env` is no array game, and SuperSuit is not installed.
    """
    if isinstance(env, ArrayGame):
        return FrameStack(env, stack_size, stack_dim)
    return _wrap_with_supersuit("frame_stack_v1", env, stack_size, stack_dim)


def _wrap_with_supersuit(name: str, env: Any, *arguments: Any) -> Any:
    refuse_unwrappable(env, name)
    try:
        supersuit = importlib.import_module("supersuit")
    except ModuleNotFoundError as error:
        raise MissingPackageError(
            f"{name} leaves a game that is no array game to SuperSuit, which needs the package "
            f"{error.name}. Run: pip install supersuit"
        ) from error
    return getattr(supersuit, name)(env, *arguments)
