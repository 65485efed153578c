"""Games that put several agents into one Gymnasium env, as rware and lbforaging do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from pettingzoo import ParallelEnv

from ..._batch.spaces import Space, is_list
from ..._errors import ArgumentTypeError, GameDataError
from .. import attributes

ADVICE = "If each part of its Tuple spaces is an agent, pass marlvec.tuple_env_to_parallel(env)."

_ByAgent = dict[str, Any]


def tuple_env_to_parallel(env: Any) -> ParallelEnv[str, Any, Any]:
    """Makes a PettingZoo game of a Gymnasium env that holds several agents, such as rware.

    Args:
        env: A Gymnasium env whose observation and action spaces are `Tuple`s with a part for each
            agent, and whose `step` returns a list of rewards. Its flags and its info may be lists
            too, or one value for all agents.

    Returns:
        A `ParallelEnv` with the agents `agent_0`, `agent_1` and so on. They all stay in `agents`
        until every one of them is terminated or truncated.

    Raises:
        ArgumentTypeError: If the spaces are not two `Tuple`s of the same length.

    Example:
        >>> import gymnasium
        >>> from gymnasium.spaces import Discrete, Tuple
        >>> class Pair(gymnasium.Env):
        ...     observation_space = action_space = Tuple([Discrete(2), Discrete(2)])
        ...
        ...     def reset(self, seed=None, options=None):
        ...         return (0, 0), {}
        ...
        ...     def step(self, actions):
        ...         return actions, [1.0, -1.0], False, False, {}
        >>> with marlvec.concat_vec_envs(marlvec.tuple_env_to_parallel(Pair()), 2) as env:
        ...     env.row_agents
        ['agent_0', 'agent_1', 'agent_0', 'agent_1']
    """
    if not count_parts(env):
        found = [getattr(env, name, None) for name in ("observation_space", "action_space")]
        raise ArgumentTypeError(
            "tuple_env_to_parallel takes a Gymnasium env whose observation and action spaces are "
            f"Tuples with a part for each agent, but this {type(env).__name__} has "
            f"{found[0]!r:.200} and {found[1]!r:.200}. Pass any other game to concat_vec_envs "
            "as it is."
        )
    return TupleGame(env)


def count_parts(env: Any) -> int:
    """How many agents the spaces of ``env`` could stand for; 0 if they are no such Tuples."""
    seen, done = getattr(env, "observation_space", None), getattr(env, "action_space", None)
    if isinstance(seen, spaces.Tuple) and isinstance(done, spaces.Tuple) and len(seen) == len(done):
        return len(seen)
    return 0


class TupleGame(ParallelEnv[str, Any, Any]):  # type: ignore[misc,unused-ignore]
    """The env takes an action for every agent, so all stay in ``agents`` until all are flagged."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.possible_agents = [f"agent_{i}" for i in range(count_parts(env))]
        self.agents: list[str] = []
        agents = self.possible_agents
        self.observation_spaces: dict[str, Space] = dict(zip(agents, env.observation_space))
        self.action_spaces: dict[str, Space] = dict(zip(agents, env.action_space))
        self.metadata = {"name": type(attributes.layers(env)[-1]).__name__}
        self.metadata.update(getattr(env, "metadata", None) or {})

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple_env_to_parallel, (self.env,), vars(self)

    @property
    def render_mode(self) -> Any:
        return getattr(self.env, "render_mode", None)

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[_ByAgent, _ByAgent]:
        observations, info = self.env.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        return self._each("observations", observations), self._infos(info)

    def step(self, actions: _ByAgent) -> tuple[_ByAgent, _ByAgent, _ByAgent, _ByAgent, _ByAgent]:
        moves = tuple(map(actions.__getitem__, self.possible_agents))
        observations, rewards, terminated, truncated, info = self.env.step(moves)
        if terminated is truncated is False:  # as in most steps
            terminations = dict.fromkeys(self.possible_agents, False)
            truncations = terminations.copy()
        else:
            terminations = self._flags("terminations", terminated)
            truncations = self._flags("truncations", truncated)
            if all(terminations[agent] or truncations[agent] for agent in self.agents):
                self.agents = []
        observations = self._each("observations", observations)
        rewards = self._each("rewards", rewards)
        return observations, rewards, terminations, truncations, self._infos(info)

    def state(self) -> Any:
        state = attributes.find(self.env, "state", None)
        return state() if callable(state) else super().state()

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _each(self, name: str, values: Any) -> _ByAgent:
        agents = self.possible_agents
        if not is_list(values) or len(values) != len(agents):
            raise GameDataError(
                f"the game's spaces have {len(agents)} parts, so tuple_env_to_parallel needs a "
                f"list of {len(agents)} {name}, one for each agent, but found {values!r:.100}.",
                kind="keys",
            )
        return dict(zip(agents, values))

    def _flags(self, name: str, flags: Any) -> _ByAgent:
        if is_list(flags):
            return {agent: bool(flag) for agent, flag in self._each(name, flags).items()}
        return dict.fromkeys(self.possible_agents, bool(flags))

    def _infos(self, info: Any) -> _ByAgent:
        if info is None or isinstance(info, (dict, Mapping)):
            return {agent: dict(info or {}) for agent in self.possible_agents}
        return self._each("infos", info)
