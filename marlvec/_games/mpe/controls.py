"""The agents' action spaces, and how actions become forces and messages.

An action is a move, a message, or both. The five moves are: stay, left, right, down and up.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, Space

from ..._errors import ArgumentError
from .bodies import Body, Floats

_MOVES = 5
_DIRECTIONS = np.array([[0.0, -1.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, -1.0, 1.0]])


class DiscreteControls:
    """An action is one number: `word * 5 + move` for an agent that both speaks and moves."""

    def __init__(self, agents: Mapping[str, Body], words: int) -> None:
        self.spaces: dict[str, Space[Any]] = {}
        # A column for each action of each agent: its force, and then its message.
        effects = []
        for name, body in agents.items():
            moves = _MOVES if body.thrust else 1
            choices = words if body.speaks else 1
            word, move = np.divmod(np.arange(moves * choices), moves)
            message = (np.arange(words)[:, None] == word) & body.speaks
            effects.append(np.concatenate((_DIRECTIONS[:, move] * body.thrust, message)))
            self.spaces[name] = Discrete(moves * choices)
        sizes = np.array([[effect.shape[1]] for effect in effects])
        self._effects = np.concatenate(effects, axis=1)
        self._first_columns = sizes.cumsum(axis=0) - sizes
        self._sizes = sizes.astype(np.uint64)

    def read(self, actions: Mapping[str, Any], messages: Floats) -> Floats:
        """Returns the agents' forces, and writes what they say into `messages`."""
        given = np.array([actions[name] for name in self.spaces])
        chosen = given.astype(np.int64, casting="same_kind", copy=False)
        invalid = chosen.view(np.uint64) >= self._sizes  # unsigned, a negative number is huge
        if np.count_nonzero(invalid):
            agent, copy = np.argwhere(invalid)[0]
            name = list(self.spaces)[agent]
            raise ArgumentError(
                f"the action of {name} must be from 0 to {self._sizes.item(agent) - 1}, as its "
                f"space is {self.spaces[name]}, but it is {given[agent, copy]}."
            )
        effects: Floats = self._effects.take(chosen + self._first_columns, axis=1)
        messages[...] = effects[2:]
        return effects[:2]


class ContinuousControls:
    """An action is a strength for each move, and then for each word. Each is clipped to [0, 1]."""

    def __init__(self, agents: Mapping[str, Body], words: int) -> None:
        self._rows = {}  # where each agent's action lies among all the moves and words
        for name, body in agents.items():
            start = 0 if body.thrust else _MOVES
            stop = _MOVES + words if body.speaks else _MOVES
            self._rows[name] = slice(start, stop)
        self.spaces: dict[str, Space[Any]] = {
            name: Box(0, 1, (rows.stop - rows.start,)) for name, rows in self._rows.items()
        }
        self._thrusts = np.array([[body.thrust] for body in agents.values()])

    def read(self, actions: Mapping[str, Any], messages: Floats) -> Floats:
        """Returns the agents' forces, and writes what they say into `messages`."""
        # float32, as in the space: mpe2 subtracts opposite moves before it widens them.
        strengths = np.zeros((_MOVES + len(messages), *messages.shape[1:]), np.float32)
        for agent, (name, rows) in enumerate(self._rows.items()):
            strengths[rows, agent].T[...] = actions[name]
        if np.count_nonzero(invalid := np.isnan(strengths)):
            name = list(self.spaces)[np.argwhere(invalid)[0, 1]]
            raise ArgumentError(f"the action of {name} holds NaN. Has its policy diverged?")
        strengths = np.minimum(np.maximum(strengths, 0), 1)
        np.add(strengths[_MOVES:], 0.0, out=messages)  # as in mpe2, this turns -0.0 into 0.0
        forces: Floats = (strengths[2:_MOVES:2] - strengths[1:_MOVES:2]) * self._thrusts
        return forces
