"""What the critic sees beside a row's own observation: which it may be, and how it is read.

Many rows see the same thing. So each step has one *table*, whose entries are flat vectors: a state
for each copy, or an observation for each row. A row's extra input is some of these entries, joined.
A rollout keeps only the tables, and so its size does not grow with the square of a team's.
"""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from ...._batch.snapshot import Info
from ...._batch.spaces import Array, Leaf, Space, assemble, leaves
from ...._errors import WORKER_LOST, ArgumentError, ClosedError, OrderError, UnsupportedError


class ExtraInput(abc.ABC):
    """Reads the tables of one marlvec env.

    Attributes:
        entries: For each row, the entries of a table that its critic sees.
        table_shape: The number of entries in a table, and the length of each.
        shape: The number of entries that a row sees, and the length of each.
    """

    def __init__(self, space: Space, table_length: int, entries: Array) -> None:
        width = int(spaces.flatdim(space))
        self._space = space
        self.entries = entries
        self.table_shape = table_length, width
        self.shape = [entries.shape[1], width]

    @abc.abstractmethod
    def read(self, observations: Any) -> Array:
        """The table that goes with the observations that the env last returned."""

    @abc.abstractmethod
    def read_last(self, rows: Array, observations: Any, dones: Array, infos: list[Info]) -> Array:
        """The table in which these rows' episodes ended, from the results of that step."""

    def _flatten(self, batch: Any) -> Array:
        parts = [_flatten_leaf(leaf, np.asarray(leaf.pick(batch))) for leaf in leaves(self._space)]
        return np.concatenate(parts, axis=1, dtype=np.float32)


class StateInput(ExtraInput):
    """Each row sees the state of its copy."""

    def __init__(self, env: Any) -> None:
        super().__init__(_state_space(env), env.num_copies, env.row_copies[:, None])
        self._env = env

    def read(self, observations: Any) -> Array:
        try:
            states = self._env.state()
        except (*WORKER_LOST, ClosedError, OrderError):  # these are no fault of state()
            raise
        except Exception as error:
            raise UnsupportedError(
                f"MAPPO's critic needs the game's state(), which failed with {error!r}\n"
                'Mend state(), or pass critic_input="team" or critic_input="own".'
            ) from error
        return self._flatten(states)

    def read_last(self, rows: Array, observations: Any, dones: Array, infos: list[Info]) -> Array:
        copies, firsts = np.unique(self._env.row_copies[rows], return_index=True)
        states = [infos[row]["terminal_state"] for row in rows[firsts].tolist()]
        table = np.zeros(self.table_shape, np.float32)
        table[copies] = self._flatten(stack(self._space, states))
        return table


class TeamInput(ExtraInput):
    """Each row sees what the other rows of its copy observe, in the order of the rows."""

    def __init__(self, env: Any, observation_space: Space) -> None:
        (size,) = _rows_in_a_copy(env)
        teams = np.arange(env.num_envs).reshape(-1, size)
        others = [np.delete(teams, place, axis=1) for place in range(size)]
        entries = np.stack(others, axis=1).reshape(env.num_envs, size - 1)
        super().__init__(observation_space, env.num_envs, entries)

    def read(self, observations: Any) -> Array:
        return self._flatten(observations)

    def read_last(self, rows: Array, observations: Any, dones: Array, infos: list[Info]) -> Array:
        table = self._flatten(observations)
        table[dones] = 0  # these rows show the next episode, and some may have no last observation
        ended = rows_with_a_last_observation(dones, infos)
        last = [infos[row]["terminal_observation"] for row in ended]
        table[ended] = self._flatten(stack(self._space, last))
        return table


def choose(asked: Any, env: Any, observation_space: Space, *, scales_images: bool) -> str:
    """Checks the ``critic_input`` that was asked for. For None, finds the first that is allowed.

    ``scales_images`` is the policy's ``normalize_images``. Without it, SB3 takes any array with
    three axes for an image.
    """
    obstacles = {
        "state": _obstacle_to_state(env),
        "team": _obstacle_to_team(env, observation_space, scales_images),
        "own": None,
    }
    allowed = [name for name, obstacle in obstacles.items() if obstacle is None]
    if asked is None:
        asked = allowed[0]
    elif asked not in list(obstacles):
        raise ArgumentError(
            f'critic_input must be "state", "team", "own" or None, but it is {asked!r:.100}.'
        )
    elif asked not in allowed:
        cures = " or ".join(f'critic_input="{name}"' for name in allowed)
        raise UnsupportedError(
            f'critic_input="{asked}" cannot be used, because {obstacles[asked]}. '
            f"Make the model with {cures}."
        )
    if asked == "team" and _rows_in_a_copy(env) == [1]:
        return "own"
    return str(asked)


def open_input(critic_input: str, env: Any, observation_space: Space) -> ExtraInput | None:
    if critic_input == "state":
        return StateInput(env)
    if critic_input == "team":
        return TeamInput(env, observation_space)
    return None


def rows_with_a_last_observation(flags: Array, infos: list[Info]) -> list[int]:
    """Those of the flagged rows whose episodes have ended with an observation."""
    flagged = np.flatnonzero(flags).tolist()
    return [row for row in flagged if infos[row].get("terminal_observation") is not None]


def stack(space: Space, values: Sequence[Any]) -> Any:
    """Makes one batch of several values of ``space``."""
    parts = (np.array([leaf.pick(value) for value in values]) for leaf in leaves(space))
    return assemble(space, parts)


def _obstacle_to_state(env: Any) -> str | None:
    space = _state_space(env)
    if space is None:
        return "the game has no state_space, or its copies have different ones"
    if not all(leaf.fixed for leaf in leaves(space)):
        return f"the game's state_space {space} has no fixed size"
    if any(is_image_space(leaf.space) for leaf in leaves(space)):
        return f"the game's state_space {space} has an image"
    return None


def _obstacle_to_team(env: Any, space: Space, scales_images: bool) -> str | None:
    if any(is_image_space(leaf.space, False, not scales_images) for leaf in leaves(space)):
        return f"the observation space {space} has an image"
    if len(sizes := _rows_in_a_copy(env)) > 1:
        return f"the copies have different numbers of rows: {sizes}"
    return None


def _state_space(env: Any) -> Any:
    """Where the env has none, ``env.state_space`` would ask the first copy's game."""
    return vars(env).get("state_space")


def _rows_in_a_copy(env: Any) -> list[int]:
    """Each number of rows that some copy has in this env."""
    _, counts = np.unique(env.row_copies, return_counts=True)
    return sorted(set(counts.tolist()))


def _flatten_leaf(leaf: Leaf, batch: Array) -> Array:
    """A vector for each value. A choice among several is one-hot, as in SB3's observations."""
    batch, space = batch.reshape(len(batch), -1), leaf.space
    if isinstance(space, spaces.Discrete):
        return np.asarray(batch - space.start == np.arange(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        choices = batch - space.start.ravel()
        parts = [choices[:, [part]] == np.arange(n) for part, n in enumerate(space.nvec.flat)]
        return np.concatenate(parts, axis=1)
    return batch
