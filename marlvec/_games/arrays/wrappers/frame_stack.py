"""Showing each agent its last few observations.

The obvious way, to push a frame in each ``observe``, fails: a position may be observed any number
of times, and a reset of some copies leaves the others where they were. Pushing in ``reset`` fails
too. An array game can only be observed whole, so many small resets would take quadratic time, and
a new game cannot be observed until all its copies have been reset.

So ``step`` and ``reset`` only mark the copies that have moved. Their frames are pushed once, by the
next ``observe`` or ``step``. Between calls, a copy's stack ends with its present position unless
the copy is marked.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from ...._base.names import Agent
from ...._base.options import read_count
from ...._batch.spaces import Array, Space
from ...._errors import ArgumentError
from ..calls import CheckedGame
from ..game import ArrayGame
from ..misuse import refuses_pettingzoo_call
from .base import ArrayWrapper
from .spaces import vector_or_image_boxes, with_channels


class FrameStack(ArrayWrapper):
    """Joins the frames along the last axis, oldest first. An episode starts with zeros."""

    def __init__(self, env: ArrayGame, stack_size: int, stack_dim: int) -> None:
        super().__init__(env)
        stack_size = read_count("stack_size", stack_size, 1)
        if stack_dim != -1:
            raise ArgumentError(
                f"frame_stack_v1 stacks an array game's frames along the last axis, so stack_dim "
                f"must be -1, but it is {stack_dim!r}. Leave it out. To put the channels first, "
                "move that axis afterwards, in a marlvec.ArrayWrapper."
            )
        spaces = vector_or_image_boxes(env, "frame_stack_v1")
        self._spaces = {agent: _stacked(space, stack_size) for agent, space in spaces.items()}

    def observation_space(self, agent: Agent) -> Space:
        return self._spaces[agent]

    def allocate(self, copies: int) -> None:
        self._inner = CheckedGame(self.env, copies)
        self._stacks = {
            agent: np.zeros((copies, *space.shape), space.dtype)
            for agent, space in self._spaces.items()
        }
        self._moved = np.zeros(copies, bool)
        self._was_alive = np.zeros((len(self._spaces), copies), bool)  # at the last frame

    @refuses_pettingzoo_call
    def reset(self, copies: Array, generators: Sequence[np.random.Generator], options: Any) -> None:
        super().reset(copies, generators, options)
        for stack in self._stacks.values():
            stack[copies] = 0
        self._was_alive[:, copies] = False
        self._moved[copies] = True

    def step(self, actions: Mapping[Any, Any]) -> tuple[Mapping[Any, Any], ArrayLike, ArrayLike]:
        self._push_new_frames()
        self._moved.fill(True)
        return super().step(actions)

    def observe(self) -> dict[Agent, Array]:
        self._push_new_frames()
        return dict(self._stacks)

    def _push_new_frames(self) -> None:
        if not np.count_nonzero(self._moved):
            return
        observations = self._inner.observe()
        for stack, (frames,), chosen in zip(self._stacks.values(), observations, self._observers()):
            if np.count_nonzero(chosen) == len(chosen):
                _push(stack, frames)
            else:
                part = stack[chosen]
                _push(part, frames[chosen])
                stack[chosen] = part
        self._moved.fill(False)

    def _observers(self) -> Array | list[Array]:
        """For each agent, the copies in which it has a new frame.

        As in a PettingZoo game, an agent observes a step only if it is alive before or after it.
        So one that joins late has not seen what happened until then.
        """
        if not self._inner.has_deaths:
            return [self._moved] * len(self._stacks)
        alive = self._inner.alive()
        observers: Array = self._moved & (self._was_alive | alive)
        np.copyto(self._was_alive, alive, where=self._moved)
        return observers


def _push(stacks: Array, frames: Array) -> None:
    """Drops the oldest frame of each of these stacks, which are contiguous, and adds a new one."""
    frames = frames.reshape(len(frames), *with_channels(frames.shape[1:]))
    channels = frames.shape[-1]
    # One move of the whole block is far quicker than one for each pixel. What it carries from one
    # stack into the end of the one before is overwritten next.
    block = stacks.reshape(-1)
    block[:-channels] = block[channels:]
    stacks[..., -channels:] = frames


def _stacked(space: Box, size: int) -> Box:
    shape = with_channels(space.shape)
    low, high = np.tile(space.low.reshape(shape), size), np.tile(space.high.reshape(shape), size)
    return Box(low, high, dtype=low.dtype.type)
