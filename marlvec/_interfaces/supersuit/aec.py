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

_TABLES = ("rewards", "_cumulative_rewards", "terminations", "truncations", "infos")


class _Table(gymnasium.Env[Any, Any]):
    """One AEC game behind Gymnasium's API, so that it runs in a shard like any other.

    Its action is ``(agent, action)``, and its observation is all that the caller may ask about.
    """

    def __init__(self, env_fn: EnvFn) -> None:
        self.env = env_fn()
        self.observation_space = self.action_space = _Anything()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        return self._view(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        env, (agent, move) = self.env, action
        if all(env.terminations[a] or env.truncations[a] for a in env.agents):
            env.reset()
        elif env.agent_selection == agent:
            env.step(None if env.terminations[agent] or env.truncations[agent] else move)
        return self._view(), 0.0, False, False, {}

    def look(self, agent: Agent) -> Any:
        env = self.env
        return env.observe(agent) if agent in env.agents else zero(env.observation_space(agent))

    def close(self) -> None:
        self.env.close()

    def _view(self) -> dict[str, Any]:
        env = self.env
        view: dict[str, Any] = {name: dict(getattr(env, name)) for name in _TABLES}
        return {**view, "agent": env.agent_selection, "sight": self.look(env.agent_selection)}


class _Anything(gymnasium.Space[Any]):
    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Anything)


class AECVecEnv:
    """What :func:`marlvec.vectorize_aec_env_v0` returns.

    One agent is selected at a time. A copy in which another agent is on turn passes. A copy whose
    game has ended is reset by the next ``step``, which drops its action.
    """

    rewards: dict[Agent, Array]
    terminations: dict[Agent, Array]
    truncations: dict[Agent, Array]
    infos: dict[Agent, list[Any]]
    _views: tuple[dict[str, Any], ...] = ()
    _tables: SuperSuitShape

    def __init__(self, aec_env: Any, num_envs: int, num_cpus: int = 0) -> None:
        self.num_envs = read_count("num_envs", num_envs, 1)
        self.possible_agents = agents = list(aec_env.possible_agents)
        self.max_num_agents = len(agents)
        self._spaces: dict[Agent, tuple[Space, Space]] = snapshot(
            {a: (aec_env.observation_space(a), aec_env.action_space(a)) for a in agents}
        )
        self._env_fn = EnvFn(aec_env)
        self._num_cpus = read_count("num_cpus", num_cpus, 0)
        self._tables = self._start()

    def _start(self) -> SuperSuitShape:
        factory = functools.partial(_Table, self._env_fn)
        recipe = make_recipe(factory, self.num_envs, self._num_cpus, SuperSuitShape._needs, {})
        return SuperSuitShape._around(start_engine(recipe))

    def observation_space(self, agent: Agent) -> Space:
        return self._spaces[agent][0]

    def action_space(self, agent: Agent) -> Space:
        return self._spaces[agent][1]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        if "_tables" not in vars(self):  # loaded from a pickle
            self._tables = self._start()
        self._collect(self._tables.reset(seed, options)[0], first=0)

    def step(self, actions: Any, observe: bool = True) -> None:
        """Plays the selected agent in the copies where it is on turn."""
        self._require_games()
        if len(actions) != self.num_envs:
            raise ArgumentError(f"expected {self.num_envs} actions, but found {len(actions)}.")
        agent = self.agent_selection
        views = self._tables.step([(agent, action) for action in actions])[0]
        self._collect(views, first=self.possible_agents.index(agent) + 1)

    def observe(self, agent: Agent) -> Any:
        """The agent's observations, with zeros where it is out of play."""
        self._require_games()
        others = [copy for copy, view in enumerate(self._views) if view["agent"] != agent]
        fetched = dict(zip(others, self._tables.env_method("look", agent, indices=others)))
        sights = [fetched.get(copy, view["sight"]) for copy, view in enumerate(self._views)]
        space = self.observation_space(agent)
        field = Field.alone("observation", space, len(sights), lambda i: f"{agent!r} in copy {i}")
        field.writer(0, len(sights))(sights)
        return field.take(copy=False)

    def last(self, observe: bool = True) -> tuple[Any, ...]:
        """For the selected agent: observations, rewards, terminations and truncations; then
        whether each whole game is terminated, or truncated; then passes and infos.
        """
        self._require_games()
        agent = self.agent_selection
        return (
            self.observe(agent) if observe else None,
            self._cumulative_rewards[agent],
            self.terminations[agent],
            self.truncations[agent],
            self.envs_terminations,
            self.envs_truncations,
            np.array([view["agent"] != agent for view in self._views]),
            self.infos[agent],
        )

    def agent_iter(self, max_iter: int = 2**63) -> Iterator[Agent]:
        """Yields the selected agent ``max_iter`` times. Games reset themselves on the way."""
        self._require_games()
        return (self.agent_selection for _ in range(max_iter))

    def close(self) -> None:
        if "_tables" in vars(self):
            self._tables.close()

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

    def _require_games(self) -> None:
        if not self._views:
            raise OrderError("the games have not begun. Call reset() first.")

    def _collect(self, views: tuple[dict[str, Any], ...], first: int) -> None:
        self._views = views
        agents = self.possible_agents
        on_turn = {view["agent"] for view in views}
        order = itertools.chain(agents[first:], agents)
        self.agent_selection = next(agent for agent in order if agent in on_turn)

        def table(name: str, default: Any, dtype: Any) -> dict[Agent, Array]:
            return {a: np.array([v[name].get(a, default) for v in views], dtype) for a in agents}

        self.rewards = table("rewards", 0, np.float32)
        self._cumulative_rewards = table("_cumulative_rewards", 0, np.float32)
        self.terminations = table("terminations", True, bool)
        self.truncations = table("truncations", True, bool)
        self.infos = {a: [view["infos"].get(a, {}) for view in views] for a in agents}
        ended = np.all([self.terminations[a] | self.truncations[a] for a in agents], axis=0)
        cut_short = np.array([any(view["truncations"].values()) for view in views])
        self.envs_terminations, self.envs_truncations = ended & ~cut_short, ended & cut_short
