"""Dicts keyed by agent, each value batched over copies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base.names import Agent
from .._base.needs import Needs
from .._batch.batch import GroupArrays
from .._batch.field import ALL, Field, Index
from .._batch.spaces import Array, Space, own_copy
from .._errors import ArgumentError, ArgumentTypeError
from .._games.adapters.masks import absent_observation
from .._games.report import Report
from .base import BaseVecEnv, Seed
from .exclusive import exclusive

ByAgent = dict[Any, Any]
StepResult = tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]


class _Places(NamedTuple):
    """Where one agent is in each copy: -1 in a copy that does not have it."""

    group: GroupArrays
    seats: Array
    rows: Array


class PettingZooVecEnv(BaseVecEnv):
    """What `concat_vec_envs(..., base_class="pettingzoo")` returns: dicts keyed by agent.

    Each value is batched over copies, and `infos[agent]` is a list over copies. Agents may have
    different spaces. Every dict has every agent at every step: an absent agent has zeros, and
    `alive` says so.

    Attributes:
        possible_agents: The agents that have rows.

    Example:
        >>> game = marlvec.mpe.simple_speaker_listener()
        >>> with marlvec.concat_vec_envs(game, 4, base_class="pettingzoo") as env:
        ...     observations, infos = env.reset(seed=0)
        >>> {agent: seen.shape for agent, seen in observations.items()}
        {'speaker_0': (4, 3), 'listener_0': (4, 11)}
    """

    _needs = Needs(
        "pettingzoo",
        ("SameStep", "NextStep", "Disabled"),
        black_death=True,
        by_agent=True,
        resets_in_part=True,
    )

    def _describe(self) -> None:
        super()._describe()
        batch = self._engine.batch
        self._places: dict[Agent, _Places] = {}
        for index in self._engine.copies:
            for row, (agent, group, seat) in zip(batch.rows(index), batch.seats(index)):
                if agent not in self._places:
                    self._places[agent] = _Places(group, *np.full((2, self.num_copies), -1))
                self._places[agent].seats[index], self._places[agent].rows[index] = seat, row
        self._complete = len(self._places) * self.num_copies == self._rows.count
        # For a step of all copies: evenly spaced places become slices, which are quicker.
        self._everywhere: dict[Agent, tuple[GroupArrays, Index, Index]] = dict(self._places)
        if self._complete:
            for agent, (group, seats, rows) in self._places.items():
                self._everywhere[agent] = group, _as_slice(seats), _as_slice(rows)
        seen = {group: own_copy(group.observations.space) for group in batch.row_groups}
        self.possible_agents = list(self._places)
        self.observation_spaces = {a: seen[p.group] for a, p in self._places.items()}
        self.action_spaces = {a: own_copy(p.group.actions.space) for a, p in self._places.items()}
        self.autoreset_mode = self.metadata["autoreset_mode"] = self._engine.options.autoreset_mode

    def observation_space(self, agent: Agent) -> Space:
        """Describes what an agent sees.

        Args:
            agent: One of `possible_agents`.

        Returns:
            Its observation space in one copy.
        """
        return self.observation_spaces[agent]

    def action_space(self, agent: Agent) -> Space:
        """Describes what an agent may do.

        Args:
            agent: One of `possible_agents`.

        Returns:
            Its action space in one copy.
        """
        return self.action_spaces[agent]

    @property
    def unwrapped(self) -> PettingZooVecEnv:
        """This vector env itself."""
        return self

    @property
    def agents(self) -> list[Agent]:
        """The agents that act next in at least one copy."""
        return [agent for agent, alive in self.by_agent(self.alive).items() if alive.any()]

    def by_agent(self, values: Any) -> ByAgent:
        """Regroups values by agent.

        Args:
            values: One for each row, as `alive` and `action_masks()` have.

        Returns:
            For each agent, an array over copies.

        Raises:
            ArgumentError: There is not one value for each row.
        """
        self._running()
        if len(values) != (count := self._rows.count):
            raise ArgumentError(f"expected {count} values, one a row, not {len(values)}.")
        if isinstance(values, np.ndarray):
            return {agent: _pick(values, rows) for agent, (_, _, rows) in self._everywhere.items()}
        grouped = {}
        for agent, places in self._places.items():
            nothing = np.zeros_like(values[places.rows.max()])
            grouped[agent] = np.array([values[row] if row >= 0 else nothing for row in places.rows])
        return grouped

    def reset(
        self, seed: Seed = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, ByAgent]:
        """Starts new episodes.

        Args:
            seed: Copy `i` gets `seed + i`. A list has a seed for each copy, or for each row.
            options: Passed to each game's `reset`. With `"reset_mask"`, a bool array over copies or
                rows, only those copies are reset.

        Returns:
            `(observations, infos)`, each a dict by agent.
        """
        return self._reset(self._requests(seed, options))

    @exclusive
    def step(self, actions: Mapping[Any, Any]) -> StepResult:
        """Steps every copy.

        Args:
            actions: For each agent, a batch over copies. One that acts in no copy may be left out.

        Returns:
            `(observations, rewards, terminations, truncations, infos)`, each a dict by agent.
        """
        self._send(actions)
        return self._receive()

    @exclusive
    def step_wait(self) -> StepResult:
        """Waits for the step that `step_async` started.

        Returns:
            What `step` returns.
        """
        return self._receive()

    def render(self) -> tuple[Any, ...]:
        """Draws each copy.

        Returns:
            A frame for each copy.
        """
        return tuple(self._frames(self._engine.copies))

    def _copies_in(self, rows: Index) -> Index:
        if isinstance(rows, slice):
            return ALL
        return np.array(list(dict.fromkeys(self._rows.copies[rows].tolist())))

    def _put(self, actions: Any, rows: Index) -> None:
        if not isinstance(actions, Mapping):
            raise ArgumentTypeError(
                f"actions must be a dict keyed by agent, but found a {type(actions).__name__}."
            )
        if unknown := [agent for agent in actions if agent not in self._places]:
            raise ArgumentError(
                f"there are actions for {unknown}, but the agents are {self.possible_agents}."
            )
        for agent, (group, seats, agent_rows) in self._places_in(rows).items():
            if agent not in actions:
                if _pick(self._engine.batch.alive.array, agent_rows).any():
                    raise ArgumentError(f"agent {agent!r} is to act, but has no actions. Add them.")
            elif self._complete:
                group.actions.put(actions[agent], seats)
            else:
                padded, present = _padded(group.actions, agent, len(seats)), seats >= 0
                padded.put(actions[agent])
                group.actions.put(padded.take(np.flatnonzero(present)), seats[present])

    def _places_in(self, rows: Index) -> Mapping[Agent, tuple[GroupArrays, Any, Any]]:
        """Each agent's group, seats and rows in the copies of these rows."""
        if rows is ALL:
            return self._everywhere
        copies = self._copies_in(rows)
        return {
            agent: (places.group, places.seats[copies], places.rows[copies])
            for agent, places in self._places.items()
        }

    def _results(self, report: Report, rows: Index = ALL) -> StepResult:
        results: StepResult = {}, {}, {}, {}, {}
        observations, rewards, terminations, truncations, infos = results
        row_infos = self._rows.infos(report)
        earned, terminated, truncated = self._rows.outcome(ALL, self._reward_dtype, False)
        for agent, (group, seats, agent_rows) in self._places_in(rows).items():
            observations[agent] = self._observe(agent, group.observations, seats)
            rewards[agent] = _pick(earned, agent_rows)
            terminations[agent] = _pick(terminated, agent_rows)
            truncations[agent] = _pick(truncated, agent_rows)
            if isinstance(agent_rows, slice):
                infos[agent] = row_infos[agent_rows]
                continue
            infos[agent] = [row_infos[row] if row >= 0 else {} for row in agent_rows.tolist()]
            if not self._complete:  # an agent that a copy does not have ends with that copy
                firsts = self._engine.batch.starts[:-1]
                ended = np.logical_and.reduceat(terminated | truncated, firsts)
                terminations[agent] |= ended[self._copies_in(rows)] & (agent_rows < 0)
        return results

    def _observe(self, agent: Agent, field: Field, seats: Any) -> Any:
        if self._complete:
            return field.take(seats, copy=self._copy)
        padded = _padded(field, agent, len(seats))
        nothing = absent_observation(field.space)
        rows = [field.split(seat, seat + 1)[0] if seat >= 0 else nothing for seat in seats.tolist()]
        padded.writer(0, len(seats))(rows)
        return padded.take(copy=False)


def _pick(values: Array, rows: Index) -> Array:
    """A copy of these rows' values, with zeros for row -1."""
    if isinstance(rows, slice):
        return values[rows].copy()
    picked = values[rows]
    picked[rows < 0] = 0
    return picked


def _padded(field: Field, agent: Agent, count: int) -> Field:
    """A field like this one with a seat for every copy, even those that lack the agent."""
    return Field.alone(field.name, field.space, count, lambda i: f"agent {agent!r} at index {i}")


def _as_slice(seats: Array) -> Index:
    """Evenly spaced seats can be viewed in place."""
    steps = set(np.diff(seats).tolist()) or {1}
    if len(steps) > 1 or min(steps) < 1:
        return seats
    return slice(int(seats[0]), int(seats[-1]) + 1, steps.pop())
