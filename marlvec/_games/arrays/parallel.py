"""One copy of an array game, as a PettingZoo game."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from ..._base.names import Agent
from ..._batch.reading import convert
from ..._batch.snapshot import Info, snapshot
from ..._batch.spaces import Array, Leaf, Space, assemble, leaves, mask_width
from ..._errors import ArgumentError, OrderError
from .. import attributes
from ..adapters.masks import KEY
from .calls import CheckedGame
from .chance import random_actions
from .game import ArrayGame
from .wrappers.base import require_array_game

_ByAgent = dict[Any, Any]


def array_game_to_parallel(game: ArrayGame) -> ParallelEnv[Any, Any, Any]:
    """Makes one copy of an array game a PettingZoo game, for PettingZoo's tools or a plain loop.

    After `reset(seed=seed + i)` it plays the episodes of copy `i` of a vector env that was reset
    with `seed`. It is no faster than any PettingZoo game, so train on the array game itself.

    As PettingZoo demands, an agent gets results only for the steps before or after which it is
    alive. A reward that the game pays it at another time is dropped. If the game has an
    `action_masks()` method, each info has the agent's `"action_mask"`, in the form that
    `action_space(agent).sample(mask)` takes.

    Args:
        game: An array game. The result plays this very object, and allocates it at the first
            `reset`, so give each call a game of its own.

    Returns:
        A `ParallelEnv`, which keeps the game as `env`.

    Raises:
        ArgumentTypeError: `game` is no array game, or is a VMAS environment.

    Example:
        >>> env = marlvec.array_game_to_parallel(marlvec.mpe.simple_spread(max_cycles=5))
        >>> observations, infos = env.reset(seed=0)
        >>> while env.agents:
        ...     actions = {agent: env.action_space(agent).sample() for agent in env.agents}
        ...     observations, rewards, terminations, truncations, infos = env.step(actions)
        >>> truncations
        {'agent_0': True, 'agent_1': True, 'agent_2': True}
    """
    require_array_game(game, "array_game_to_parallel")
    if hasattr(game, "action_masks"):
        return MaskedParallelGame(game)
    return ParallelGame(game)


class ParallelGame(ParallelEnv[Any, Any, Any]):  # type: ignore[misc,unused-ignore]
    """Its results share no memory with the game, which may reuse its arrays."""

    def __init__(self, game: Any) -> None:
        self.env = game
        self.possible_agents = agents = list(game.possible_agents)
        self.agents: list[Agent] = []
        # Copies, since users seed a PettingZoo game's spaces, and a class may hold the game's.
        self.observation_spaces = copy.deepcopy({a: game.observation_space(a) for a in agents})
        self.action_spaces = copy.deepcopy({a: game.action_space(a) for a in agents})
        if hasattr(game, "state_space"):
            self.state_space = game.state_space
        self.metadata = {"name": type(attributes.layers(game)[-1]).__name__, **game.metadata}
        self._checked: CheckedGame | None = None  # until the first reset
        self._generator: np.random.Generator | None = None

    @property
    def render_mode(self) -> Any:
        return self.env.render_mode

    @render_mode.setter
    def render_mode(self, render_mode: Any) -> None:
        self.env.render_mode = render_mode

    def observation_space(self, agent: Agent) -> Space:
        space: Space = self.observation_spaces[agent]
        return space

    def action_space(self, agent: Agent) -> Space:
        space: Space = self.action_spaces[agent]
        return space

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[_ByAgent, _ByAgent]:
        if self._checked is None:
            self._checked = CheckedGame(self.env, 1)
        if seed is not None or self._generator is None:
            self._generator = np.random.default_rng(seed)
        self._checked.reset(np.zeros(1, np.intp), [self._generator], options)
        self.agents = self._living()
        return self._observations(self.agents), self._infos(self.agents)

    def step(self, actions: _ByAgent) -> tuple[_ByAgent, _ByAgent, _ByAgent, _ByAgent, _ByAgent]:
        game = self._game()
        if not self.agents:  # as in PettingZoo's games. SuperSuit's black_death_v3 steps here.
            return {}, {}, {}, {}, {}
        matrix, terminated, truncated = game.step(self._batched(actions))
        living = self._living()
        present = [a for a in self.possible_agents if a in self.agents or a in living]
        self.agents = [] if terminated[0] or truncated[0] else living
        earned = dict(zip(self.possible_agents, matrix[:, 0].tolist()))
        rewards = {agent: earned[agent] for agent in present}
        terminations = {agent: bool(terminated[0]) or agent not in living for agent in present}
        truncations = dict.fromkeys(present, bool(truncated[0]))
        return self._observations(present), rewards, terminations, truncations, self._infos(present)

    def state(self) -> Any:
        parts = self._game().state()
        return _only_copy(self.state_space, parts)

    def render(self) -> Any:
        game = self._game()
        game.require("render")
        return snapshot(self.env.render(0))

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def _game(self) -> CheckedGame:
        if self._checked is None:
            raise OrderError("this game has no episode yet. Call reset() first.")
        return self._checked

    def _living(self) -> list[Agent]:
        game = self._game()
        if not game.has_deaths:
            return list(self.possible_agents)
        return [agent for agent, alive in zip(self.possible_agents, game.alive()[:, 0]) if alive]

    def _masks(self) -> dict[Agent, Array | None]:
        """With a leading axis for the one copy."""
        game = self._game()
        game.forget_position()  # the user holds the game, and may have changed it
        return dict(zip(self.possible_agents, game.masks()))

    def _batched(self, actions: _ByAgent) -> dict[Agent, Any]:
        """What the game's ``step`` takes. An agent that is out of play gets a legal action."""
        game = self._game()
        masks = self._masks() if self.agents != self.possible_agents else {}
        parts = []
        for agent, space, wanted in zip(game.agents, game.action_spaces, game.action_leaves):
            if agent in self.agents:
                parts.append([_read_action(actions, agent, leaf) for leaf in wanted])
            else:
                parts.append(random_actions(space, masks[agent], np.zeros(1, np.uint64)))
        return game.nest_actions(parts)

    def _observations(self, agents: list[Agent]) -> _ByAgent:
        parts = dict(zip(self.possible_agents, self._game().observe()))
        return {a: _only_copy(self.observation_spaces[a], parts[a]) for a in agents}

    def _infos(self, agents: list[Agent]) -> dict[Agent, Info]:
        columns = dict(zip(self.possible_agents, self._game().infos()))
        infos: dict[Agent, Info] = {agent: {} for agent in agents}
        for agent, info in infos.items():
            for key, column in columns.get(agent, {}).items():
                info[key] = snapshot(column[0] if column.ndim > 1 else column.item(0))
        return infos


class MaskedParallelGame(ParallelGame):
    """For a game with an ``action_masks`` method."""

    def action_masks(self, agent: Agent) -> Array | None:
        """Hides the game's own method from marlvec, which looks for one in every layer."""
        masks = self._masks()[agent]
        return None if masks is None else masks[0]

    def _infos(self, agents: list[Agent]) -> dict[Agent, Info]:
        infos, masks = super()._infos(agents), self._masks()
        for agent, info in infos.items():
            if (mask := masks[agent]) is not None:
                info[KEY] = _mask_for_sample(self.action_spaces[agent], mask[0])
        return infos


def _only_copy(space: Space, parts: list[Array]) -> Any:
    """A value of ``space``, from an array over one copy for each of its leaves."""
    values = []
    for leaf, part in zip(leaves(space), parts):
        value = np.array(part[0], leaf.dtype)
        values.append(value[()] if isinstance(leaf.space, spaces.Discrete) else value)
    return assemble(space, iter(values))


def _read_action(actions: Mapping[Agent, Any], agent: Agent, leaf: Leaf) -> Array:
    """One leaf of an agent's action, as an array over one copy."""
    try:
        action = convert(leaf.pick(actions[agent]), leaf.shape, leaf.dtype)
    except (LookupError, TypeError):
        raise ArgumentError(
            f"agent {agent!r} has no action{leaf.label}. Give one to each of env.agents."
        ) from None
    except ValueError as problem:
        raise ArgumentError(
            f"the action{leaf.label} of agent {agent!r} {problem}, but its space is {leaf.space}."
        ) from None
    return action.astype(leaf.dtype)[None]


def _mask_for_sample(space: Space, flat: Array) -> Any:
    """From sb3-contrib's flat layout to the form that ``space.sample(mask)`` takes."""
    inner = [leaf.space for leaf in leaves(space)]
    parts = np.split(flat.astype(np.int8), np.cumsum(list(map(mask_width, inner)))[:-1])
    return assemble(space, map(_leaf_mask, inner, parts))


def _leaf_mask(space: Space, flat: Array) -> Any:
    if isinstance(space, spaces.Discrete):
        return flat
    if isinstance(space, spaces.MultiDiscrete):
        return _nest(space.shape, iter(np.split(flat, space.nvec.cumsum()[:-1])))
    if isinstance(space, spaces.MultiBinary):  # 0 and 1 force that value, and 2 leaves it open
        allows_zero, allows_one = flat.reshape(-1, 2).T
        return (allows_one * (1 + allows_zero)).reshape(space.shape)
    return None


def _nest(shape: tuple[int, ...], parts: Iterator[Array]) -> Any:
    if not shape:
        return next(parts)
    return tuple(_nest(shape[1:], parts) for _ in range(shape[0]))
