"""AgileRL's ``PettingZooVecEnv``, in place of its ``AsyncPettingZooVecEnv``."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from agilerl.vector.pz_vec_env import PettingZooVecEnv as AgileRLBase
from gymnasium.vector.utils import batch_space

from .._base.names import Agent
from .._base.needs import Needs
from .._batch.field import ALL, Index
from .._batch.snapshot import Info
from .._batch.spaces import Array, Space, assemble, leaves
from .._errors import ArgumentError
from .._games.adapters.masks import KEY
from .._games.report import Report
from .batched_infos import batch_infos
from .by_copy import ByCopy
from .exclusive import exclusive
from .game_access import Indices
from .pettingzoo import ByAgent, StepResult

_FORCED = "env_defined_actions"  # in an info: the game's own choice for the agent, or None


class AgileRLVecEnv(ByCopy, AgileRLBase):  # type: ignore[misc]
    """What `concat_vec_envs(..., base_class="agilerl")` returns, for AgileRL's trainers.

    It stands in for AgileRL's `AsyncPettingZooVecEnv`, so `num_envs` and indices count copies, and
    masks are in the infos. As there, `step` and `step_async` also take a list with a dict of
    actions for each copy.
    """

    _needs = Needs(
        "agilerl",
        black_death=True,
        by_agent=True,
        holds_flags=False,
        resets_in_part=True,
        keeps_observations=True,
        one_objective=True,
    )
    _final_keys = True
    _reward_dtype = np.dtype(np.float64)

    def __init__(self) -> None:
        raise TypeError('use marlvec.concat_vec_envs(..., base_class="agilerl")')

    def _describe(self) -> None:
        super()._describe()
        self.num_agents = len(self.possible_agents)
        self._batched_spaces: dict[tuple[str, Agent], Space] = {}
        self._leaves = {agent: leaves(space) for agent, space in self.observation_spaces.items()}

    @property
    def agents(self) -> list[Agent]:
        """Every agent, as AgileRL builds its networks from this before any reset."""
        return list(self.possible_agents)

    def single_observation_space(self, agent: Agent) -> Space:
        """Describes what an agent sees.

        Args:
            agent: One of `possible_agents`.

        Returns:
            Its observation space in one copy.
        """
        return self.observation_spaces[agent]

    def single_action_space(self, agent: Agent) -> Space:
        """Describes what an agent may do.

        Args:
            agent: One of `possible_agents`.

        Returns:
            Its action space in one copy.
        """
        return self.action_spaces[agent]

    def observation_space(self, agent: Agent) -> Space:
        """Describes what an agent sees.

        Args:
            agent: One of `possible_agents`.

        Returns:
            Its observation space, batched over copies.
        """
        return self._batched("observation", agent, self.observation_spaces[agent])

    def action_space(self, agent: Agent) -> Space:
        """Describes what an agent may do.

        Args:
            agent: One of `possible_agents`.

        Returns:
            Its action space, batched over copies.
        """
        return self._batched("action", agent, self.action_spaces[agent])

    def _batched(self, kind: str, agent: Agent, space: Space) -> Space:
        """Made on first use, since the bounds of images are large, and kept, for its seed."""
        if (kind, agent) not in self._batched_spaces:
            self._batched_spaces[kind, agent] = batch_space(space, self.num_copies)
        return self._batched_spaces[kind, agent]

    def _send(self, actions: Any) -> None:
        self._torch_threads.begin_step(super()._send, actions)

    def get_attr(self, name: str, indices: Indices = None) -> tuple[Any, ...]:
        """Reads an attribute of the games, through their wrappers.

        Args:
            name: Its name, which may have dots.
            indices: The copies to read it from. By default, all.

        Returns:
            A tuple with its value in each of those copies.
        """
        return tuple(super().get_attr(name, indices))

    @exclusive
    def set_attr(self, name: str, values: Any, indices: Indices = None) -> None:
        """Sets an attribute of the games, on the wrapper or game where it lives.

        Args:
            name: Its name, which may have dots.
            values: Its value. As in AgileRL, a list or tuple without `indices` holds one for each
                copy.
            indices: The copies that get it. By default, all.
        """
        if indices is not None or not isinstance(values, list | tuple):
            return super().set_attr(name, values, indices)
        self._check_count(values, "values")
        self._access.put(name, [([copy], value) for copy, value in enumerate(values)])

    def _check_count(self, values: Sequence[Any], name: str) -> None:
        if len(values) != self.num_copies:
            raise ArgumentError(
                f"a list of {name} needs an entry for each of the {self.num_copies} copies, but "
                f"it has {len(values)}."
            )

    def _put(self, actions: Any, rows: Index) -> None:
        if rows is ALL and isinstance(actions, list) and all(type(a) is dict for a in actions):
            self._check_count(actions, "actions")
            for copy, moves in enumerate(actions):
                self._put({agent: [move] for agent, move in moves.items()}, self._rows.of([copy]))
            return
        if isinstance(actions, Mapping):
            spaces = self.action_spaces
            actions = {a: _reshaped(batch, spaces.get(a)) for a, batch in actions.items()}
        super()._put(actions, rows)

    def _results(self, report: Report, rows: Index = ALL) -> StepResult:
        self._torch_threads.step_ended()
        observations, rewards, terminations, truncations, infos = super()._results(report, rows)
        copies = self._copies_in(rows)
        self._hide_false_endings(terminations, truncations, infos)
        masks = self.by_agent(self._access.masks()) if self._masked else {}
        every_info = chain.from_iterable(infos.values())
        forces = any(report) and any(_FORCED in info for info in every_info)
        for agent, by_copy in infos.items():
            observations[agent] = self._shape(agent, observations[agent], batched=True)
            if forces or any(by_copy):
                infos[agent] = self._batch_infos(agent, by_copy, forces)
            else:
                infos[agent] = {}
            if agent in masks and masks[agent].size:
                infos[agent][KEY] = masks[agent][copies].astype(np.int8)
                infos[agent][f"_{KEY}"] = np.ones(len(by_copy), bool)
        return observations, rewards, terminations, truncations, infos

    def _hide_false_endings(
        self, terminations: ByAgent, truncations: ByAgent, infos: ByAgent
    ) -> None:
        """AgileRL ends an episode when all agents are flagged, but opponents may play on."""
        if any(flags.any() for flags in (*terminations.values(), *truncations.values())):
            flagged = np.all([terminations[a] | truncations[a] for a in terminations], axis=0)
            for index in np.flatnonzero(flagged).tolist():
                if not any("final_info" in by_copy[index] for by_copy in infos.values()):
                    for flags in (*terminations.values(), *truncations.values()):
                        flags[index] = False

    def _shape(self, agent: Agent, observation: Any, *, batched: bool) -> Any:
        """Leaves the mask out. In AgileRL's batches a single number has an axis of its own."""
        parts = []
        for leaf in self._leaves[agent]:
            part = leaf.pick(observation)
            if batched and leaf.fixed and not leaf.shape:
                part = part[:, None]
            parts.append(part)
        return assemble(self.observation_spaces[agent], iter(parts))

    def _batch_infos(self, agent: Agent, infos: list[Info], forces: bool) -> Info:
        shape = self.action_spaces[agent].shape or ()
        for index, info in enumerate(infos):
            if forces:  # first, as AgileRL gives up looking for it at the first dict
                action = info.pop(_FORCED, None)
                action = np.full(shape, np.nan) if action is None else np.reshape(action, shape)
                info = infos[index] = {_FORCED: action.astype(float), **info}
            if "final_obs" in info:
                info["final_obs"] = self._shape(agent, info["final_obs"], batched=False)
        return batch_infos(infos)


def _reshaped(actions: Any, space: Space | None) -> Any:
    """AgileRL adds and drops axes of length 1. Any other misfit is left for the batch to name."""
    if space is None or space.shape is None or not hasattr(actions, "__len__"):
        return actions
    try:
        array: Array = np.asarray(actions)
    except (ValueError, TypeError, RuntimeError):
        return actions
    if [n for n in array.shape[1:] if n != 1] != [n for n in space.shape if n != 1]:
        return actions
    return array.reshape(len(array), *space.shape)
