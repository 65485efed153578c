"""SuperSuit's vectorised AEC interface, in which the caller plays every seat."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np

from ..._base.names import Agent
from ..._base.options import read_count
from ..._batch.field import Field
from ..._batch.snapshot import snapshot
from ..._batch.spaces import Array, Space, zero
from ..._errors import ArgumentError, OrderError
from ..._pickling.env_fn import FORMAT, EnvFn, check_format
from ..._runtime.engine.start import start_engine
from ..._runtime.recipe import make_recipe
from .concat import SuperSuitShape

_DICTS_BY_AGENT = ("rewards", "_cumulative_rewards", "terminations", "truncations", "infos")


class _AsGymnasiumEnv(gymnasium.Env[Any, Any]):
    """One AEC game behind Gymnasium's API, so that a shard steps it like any other game.

    Its action is `(agent, action)`. Its observation is the game's *status*: whose turn it is, that
    agent's observation, and the rewards, flags and infos of all agents.
    """

    def __init__(self, env_fn: EnvFn) -> None:
        self.env = env_fn()
        self.observation_space = self.action_space = _AnySpace()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        return self._status(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        env = self.env
        agent, move = action
        if all(env.terminations[a] or env.truncations[a] for a in env.agents):
            env.reset()
        elif env.agent_selection == agent:
            has_left = env.terminations[agent] or env.truncations[agent]
            env.step(None if has_left else move)
        return self._status(), 0.0, False, False, {}

    def observe_or_zeros(self, agent: Agent) -> Any:
        env = self.env
        if agent in env.agents:
            return env.observe(agent)
        return zero(env.observation_space(agent))

    def close(self) -> None:
        self.env.close()

    def _status(self) -> dict[str, Any]:
        env = self.env
        status: dict[str, Any] = {name: dict(getattr(env, name)) for name in _DICTS_BY_AGENT}
        agent = env.agent_selection
        return {**status, "agent": agent, "observation": self.observe_or_zeros(agent)}


class _AnySpace(gymnasium.Space[Any]):
    """A space of no fixed size, so that the batch carries its values as Python objects."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _AnySpace)


class AECVecEnv:
    """Copies of a turn-based game, in which you play every seat.

    [`vectorize_aec_env_v0`][marlvec.vectorize_aec_env_v0] makes one.
    One agent is selected at a time. A copy in which it is another agent's turn passes. A copy whose
    episode has ended is reset by the next `step`, which drops its action.

    Args:
        aec_env: A PettingZoo `AECEnv`. Each copy is loaded from a pickle of it.
        num_envs: The number of copies.
        num_cpus: The number of workers. With 0 or 1, the copies step in your own process.

    Attributes:
        num_envs: The number of copies.
        possible_agents: The game's agents.
        agent_selection: The agent that the next `step` plays.
        rewards: For each agent, an array with its last reward in each copy.
        terminations: For each agent, an array with its flag in each copy.
        truncations: Likewise. An agent that has left the episode has both flags set.
        infos: For each agent, a list with its info in each copy.

    Example:
        >>> from mpe2 import simple_spread_v4
        >>> with marlvec.vectorize_aec_env_v0(simple_spread_v4.env(), 2) as env:
        ...     env.reset(seed=0)
        ...     for agent in env.agent_iter(3):
        ...         observations, rewards, *_ = env.last()
        ...         print(agent, len(observations))
        ...         env.step([0, 1])
        agent_0 2
        agent_1 2
        agent_2 2
    """

    rewards: dict[Agent, Array]
    terminations: dict[Agent, Array]
    truncations: dict[Agent, Array]
    infos: dict[Agent, list[Any]]
    _statuses: tuple[dict[str, Any], ...] = ()
    _copies: SuperSuitShape

    def __init__(self, aec_env: Any, num_envs: int, num_cpus: int = 0) -> None:
        self.num_envs = read_count("num_envs", num_envs, 1)
        self.possible_agents = agents = list(aec_env.possible_agents)
        self.max_num_agents = len(agents)
        spaces = {a: (aec_env.observation_space(a), aec_env.action_space(a)) for a in agents}
        self._spaces: dict[Agent, tuple[Space, Space]] = snapshot(spaces)
        self._env_fn = EnvFn(aec_env)
        self._num_cpus = read_count("num_cpus", num_cpus, 0)
        self._copies = self._start()

    def _start(self) -> SuperSuitShape:
        factory = functools.partial(_AsGymnasiumEnv, self._env_fn)
        recipe = make_recipe(factory, self.num_envs, self._num_cpus, SuperSuitShape._needs, {})
        return SuperSuitShape._around(start_engine(recipe))

    def observation_space(self, agent: Agent) -> Space:
        """Gives an agent's observation space, in one copy.

        Args:
            agent: One of `possible_agents`.

        Returns:
            The space, without an axis of copies.
        """
        return self._spaces[agent][0]

    def action_space(self, agent: Agent) -> Space:
        """Gives an agent's action space, in one copy.

        Args:
            agent: One of `possible_agents`.

        Returns:
            The space, without an axis of copies.
        """
        return self._spaces[agent][1]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Starts a new episode in every copy.

        Args:
            seed: Copy `i` gets `seed + i`.
            options: Passed to each game's `reset`, this once.
        """
        if "_copies" not in vars(self):  # loaded from a pickle
            self._copies = self._start()
        self._collect(self._copies.reset(seed, options)[0], first=0)

    def step(self, actions: Any, observe: bool = True) -> None:
        """Plays the selected agent in the copies where it is its turn, and selects the next.

        Args:
            actions: One action for each copy. Those of copies that pass are dropped.
            observe: Ignored. SuperSuit's method takes it.

        Raises:
            ArgumentError: There is not one action for each copy.
            OrderError: `reset` has not been called.
        """
        self._require_reset()
        if len(actions) != self.num_envs:
            raise ArgumentError(f"expected {self.num_envs} actions, but found {len(actions)}.")
        agent = self.agent_selection
        statuses = self._copies.step([(agent, action) for action in actions])[0]
        self._collect(statuses, first=self.possible_agents.index(agent) + 1)

    def observe(self, agent: Agent) -> Any:
        """Reads an agent's observation in every copy.

        Args:
            agent: One of `possible_agents`.

        Returns:
            The observations, with a leading axis of copies. They are zeros where the agent has left
                the episode.

        Raises:
            OrderError: `reset` has not been called.
        """
        self._require_reset()
        rows = [status["observation"] for status in self._statuses]
        others = [copy for copy, status in enumerate(self._statuses) if status["agent"] != agent]
        fetched = self._copies.env_method("observe_or_zeros", agent, indices=others)
        for copy, observation in zip(others, fetched):
            rows[copy] = observation
        space = self.observation_space(agent)
        field = Field.alone("observation", space, len(rows), lambda i: f"{agent!r} in copy {i}")
        field.writer(0, len(rows))(rows)
        return field.take(copy=False)

    def last(self, observe: bool = True) -> tuple[Any, ...]:
        """Reads all that the selected agent needs for its move.

        Args:
            observe: `False` gives `None` in place of the observations.

        Returns:
            Eight values, each with an entry for each copy: the agent's observations, its rewards
                since its last move, its terminations, its truncations, whether the whole episode is
                terminated, whether it is truncated, whether the copy passes, and the agent's infos.

        Raises:
            OrderError: `reset` has not been called.
        """
        self._require_reset()
        agent = self.agent_selection
        return (
            self.observe(agent) if observe else None,
            self._cumulative_rewards[agent],
            self.terminations[agent],
            self.truncations[agent],
            self.envs_terminations,
            self.envs_truncations,
            np.array([status["agent"] != agent for status in self._statuses]),
            self.infos[agent],
        )

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[Agent]:
        """Gives the selected agent for each pass of your loop, across the ends of episodes.

        Args:
            max_iter: The number of passes.

        Returns:
            An iterator that yields `agent_selection` as it is at each pass.

        Raises:
            OrderError: `reset` has not been called.
        """
        self._require_reset()
        return (self.agent_selection for _ in range(max_iter))

    def close(self) -> None:
        """Closes every copy and ends the workers. A second call does nothing."""
        if "_copies" in vars(self):
            self._copies.close()

    def __enter__(self) -> AECVecEnv:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        arguments = {"aec_env": self._env_fn, "num_envs": self.num_envs, "num_cpus": self._num_cpus}
        return {"format": FORMAT, "arguments": arguments, "spaces": self._spaces}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state["format"], "vector env")
        arguments, self._spaces = state["arguments"], state["spaces"]
        self._env_fn, self._num_cpus = arguments["aec_env"], arguments["num_cpus"]
        self.num_envs = arguments["num_envs"]
        self.possible_agents, self.max_num_agents = list(self._spaces), len(self._spaces)

    def _require_reset(self) -> None:
        if not self._statuses:
            raise OrderError("the games have not begun. Call reset() first.")

    def _collect(self, statuses: tuple[dict[str, Any], ...], first: int) -> None:
        """Sets the public attributes, and selects the next agent that has a turn in some copy.

        The search starts at the index `first` of `possible_agents`, and wraps around.
        """
        self._statuses = statuses
        agents = self.possible_agents
        on_turn = {status["agent"] for status in statuses}
        order = itertools.chain(agents[first:], agents)
        self.agent_selection = next(agent for agent in order if agent in on_turn)

        def by_agent(name: str, default: Any, dtype: Any) -> dict[Agent, Array]:
            return {a: np.array([s[name].get(a, default) for s in statuses], dtype) for a in agents}

        self.rewards = by_agent("rewards", 0, np.float32)
        self._cumulative_rewards = by_agent("_cumulative_rewards", 0, np.float32)
        self.terminations = by_agent("terminations", True, bool)
        self.truncations = by_agent("truncations", True, bool)
        self.infos = {a: [status["infos"].get(a, {}) for status in statuses] for a in agents}
        ended = np.all([self.terminations[a] | self.truncations[a] for a in agents], axis=0)
        cut_short = np.array([any(status["truncations"].values()) for status in statuses])
        self.envs_terminations, self.envs_truncations = ended & ~cut_short, ended & cut_short
