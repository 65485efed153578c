"""What simultaneous and turn-based PettingZoo games have in common."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.plan import Agent
from .._data.spaces import Array, Space, own_copy, sample_legal
from .._data.teams import Teams
from .._errors import AbsentAgentError, ArgumentError, ArgumentTypeError
from .base import Copy, Infos, Rules
from .declared import agent_spaces, reward_shape
from .keys import Keys
from .masks import KEY, absent_observation, allow_all


class MultiAgentCopy(Copy):
    """Splits the agents into learners and opponents, and keeps track of who has left, and why."""

    takes_turns = False

    def __init__(self, env: Any, index: int, rules: Rules) -> None:
        everyone = list(getattr(env, "possible_agents", ()))
        if not everyone or len(set(everyone)) < len(everyone):
            raise ArgumentTypeError(
                f"the game of copy {index} must have a possible_agents attribute that names each "
                f"agent once, but found {everyone}. Set it in the constructor: it fixes the rows."
            )
        teams = Teams.find(everyone, rules.teams, takes_turns=self.takes_turns)
        learners = everyone if rules.learners is None else rules.learners
        agents = teams.among(learners)
        if agents and self.takes_turns and rules.deals_learners:
            agents = [agents[index % len(agents)]]
        chosen = set(agents)
        if not agents:
            raise ArgumentError(
                f"learners={list(learners)} names no agent or team of copy {index}, where {teams}. "
                "Choose among those."
            )
        opponents = [agent for agent in everyone if agent not in chosen]
        seen = agent_spaces(env, "observation_space", agents + opponents, index)
        spaces = list(zip(seen, agent_spaces(env, "action_space", agents + opponents, index)))
        super().__init__(env, index, agents, spaces, opponents)
        self.everyone = everyone
        self.keys = Keys(index, everyone)
        self.reward_shape = reward_shape(env, agents, index)
        self.black_death = rules.black_death
        self.causes: dict[Agent, tuple[bool, bool]] = {}  # terminated, truncated: held to the end
        self.unobserved: list[int] = []  # rows
        self.random_opponents: frozenset[Agent] = frozenset()
        self.opponent_spaces: dict[Agent, Space] = {
            agent: own_copy(pair[1]) for agent, pair in zip(opponents, spaces[len(agents) :])
        }

    def play_randomly(self, opponents: Sequence[Agent]) -> None:
        self.random_opponents = frozenset(opponents)

    def seed_opponents(self, seed: int | None) -> None:
        if seed is not None:
            for number, space in enumerate(self.opponent_spaces.values()):
                # Not the bare seed, or an opponent's draws would mirror the game's own.
                space.seed(int(np.random.SeedSequence([seed, number + 1]).generate_state(1)[0]))

    def final_observations(self) -> list[Any]:
        observations = super().final_observations()
        for row in () if self.black_death else self.unobserved:
            observations[row] = None  # better none than a zero to bootstrap from
        return observations

    def find_mask(self, row: int, observation: Any, info: Any) -> Array | None:
        return self.mask_of(self.agents[row], self.spaces[row][1], observation, info)

    def mask_of(self, agent: Agent, space: Space, observation: Any, info: Any) -> Array | None:
        return self.finder.find(self._places[agent], space, observation, info)

    def random_move(self, opponent: Agent, mask: Array | None) -> Any:
        return sample_legal(self.opponent_spaces[opponent], mask)

    def show(self, observations: list[Any], infos: Sequence[Any], acting: list[bool]) -> Infos:
        """Writes the rows. An observation of None stands for an absent agent."""
        own = self.own_infos(infos)
        self.window.alive[:] = acting
        absent = [row for row, observation in enumerate(observations) if observation is None]
        self.unobserved = absent
        for row in absent:
            observations[row] = self._absent_observations[row]
        self.window.observe(observations)
        self.remember(observations, infos)
        if own and absent:
            mask = next((info[KEY] for info in own if KEY in info), None)
            for row in absent if mask is not None else ():
                if self.spaces[row][1] == self.spaces[0][1]:
                    own[row].setdefault(KEY, allow_all(mask))
        return own

    def show_causes(self, over: bool = True) -> None:
        """Sets each row's flags. As the game ends, a row with no cause counts as terminated."""
        causes = [self.causes.get(agent, (over, False)) for agent in self.agents]
        self.window.terminations[:], self.window.truncations[:] = zip(*causes)

    def refuse_absence(self, agent: Agent, what: str) -> None:
        if not self.black_death:
            raise AbsentAgentError(
                f"agent {agent!r} in copy {self.index} {what}, while the game goes on. Pass "
                "black_death=True to let agents leave and join: an absent agent's row then has a "
                "zero observation, and its action is dropped."
            )

    @functools.cached_property
    def _places(self) -> dict[Agent, int]:
        return {agent: place for place, agent in enumerate(self.everyone)}

    @functools.cached_property
    def _absent_observations(self) -> list[Any]:
        spaces = {id(space): space for space, _ in self.spaces[: self.size]}
        made = {key: absent_observation(space) for key, space in spaces.items()}
        return [made[id(space)] for space, _ in self.spaces[: self.size]]
