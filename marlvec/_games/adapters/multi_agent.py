"""What simultaneous and turn-based PettingZoo games have in common."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._base.names import Agent
from ..._batch.outcome import Outcome, as_number
from ..._batch.snapshot import Info, snapshot
from ..._batch.spaces import Array, Space, own_copy
from ..._batch.teams import Teams
from ..._errors import AbsentAgentError, ArgumentError, ArgumentTypeError
from .base import OVER, Copy, Infos, Rules
from .declared import agent_spaces, reward_shape
from .keys import Keys
from .masks import KEY, absent_observation, allow_all
from .seats import Dealer, draw_episode_seed, random_opponent_seed, seat_generator


class MultiAgentCopy(Copy):
    """Splits the agents into learners and opponents, and keeps track of who has left, and why."""

    def __init__(self, env: Any, index: int, rules: Rules) -> None:
        everyone = list(getattr(env, "possible_agents", ()))
        if not everyone or len(set(everyone)) < len(everyone):
            raise ArgumentTypeError(
                f"the game of copy {index} must have a possible_agents attribute that names each "
                f"agent once, but found {everyone}. Set it in the constructor: it fixes the rows."
            )
        agents, teams = everyone, None
        if rules.learners is not None or rules.shuffle_seats:
            teams = Teams.find(everyone, rules.teams, takes_turns=self.takes_turns)
            agents = teams.among(everyone if rules.learners is None else rules.learners)
        if not agents:
            raise ArgumentError(
                f"learners={list(rules.learners or ())} names no agent or team of copy {index}, "
                f"where {teams}. Choose among those."
            )
        if self.takes_turns and rules.deals_learners:
            agents = [agents[index % len(agents)]]
        chosen = set(agents)
        seen = agent_spaces(env, "observation_space", everyone, index)
        spaces = dict(zip(everyone, zip(seen, agent_spaces(env, "action_space", everyone, index))))
        opponents = [agent for agent in everyone if agent not in chosen]
        self._dealer = None
        if teams is not None and rules.shuffle_seats:
            self._dealer = Dealer(teams, list(spaces.values()))
            opponents = self._dealer.may_be_left(agents)
        super().__init__(env, index, agents, [spaces[a] for a in agents + opponents], opponents)
        self.opposing = opponents  # those that no learner plays in this episode
        self._own_seats = self.agents  # the rows' own agents, whichever seats they are dealt
        self._wants_last_infos = rules.wants_last_infos
        self._same_step = rules.same_step_reset
        self.last_infos: dict[Agent, Info] = {}  # of the agents that have left this episode
        self._returns: dict[Agent, float] = {}
        self._sizes: dict[Agent, float] = {}
        self._shown_causes: dict[Agent, tuple[bool, bool]] | None = None
        self.everyone = everyone
        self.keys = Keys(index, everyone)
        self.reward_shape = reward_shape(env, agents, index)
        self.black_death = rules.black_death
        self.holds_flags = rules.black_death and rules.holds_flags  # until the episode ends
        # For each agent that the game has flagged: whether it was terminated, and truncated.
        self.causes: dict[Agent, tuple[bool, bool]] = {}
        self.unobserved: list[int] = []  # the rows for which the game last gave no observation
        self.opponent_spaces = {agent: own_copy(spaces[agent][1]) for agent in opponents}

    def take_seats(self, seed: int | None) -> None:
        """Seeds the opponents and deals the seats, before each episode."""
        if seed is not None and (self.opponents or self._dealer):
            self._rng = seat_generator(seed)
            for number, space in enumerate(self.opponent_spaces.values()):
                space.seed(random_opponent_seed(seed, number))
        if self._dealer is not None:
            seats = self._dealer.deal(self._rng)
            self.agents = tuple(seats[agent] for agent in self._own_seats)
            taken = set(self.agents)
            self.opposing = [agent for agent in self.opponents if agent not in taken]

    def begin_episode(self) -> None:
        """Forgets the last episode, and shows the caller that its opponents are in a new one."""
        self.causes.clear()
        self.last_infos.clear()
        if self.opponents:
            self.window.opponents.rest()
            self.window.opponents.episode_seed[0] = draw_episode_seed(self._rng)
            self._returns = dict.fromkeys(self.everyone, 0.0)
            self._sizes = dict(self._returns)

    def add_to_returns(self, rewards: Mapping[Agent, Any]) -> None:
        """Sums everyone's rewards, if there are opponents: the rows alone cannot say who won."""
        returns = self._returns
        for agent, reward in rewards.items() if returns else ():
            if agent in returns:
                returns[agent] += (number := as_number(reward))
                self._sizes[agent] += abs(number)

    def keep_last_info(self, agent: Agent, info: Any) -> None:
        """Copies the info of an agent that has left, to show it again when the episode ends."""
        if isinstance(info, Mapping) and info and (self._wants_last_infos or agent in self.agents):
            # Its mask would say nothing of the row by then, and may allow no action at all.
            self.last_infos[agent] = snapshot({k: v for k, v in info.items() if k != KEY})

    def end_episode(self, infos: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """Records the outcome. Returns the game's ``infos``, with those of the agents that left."""
        kept = {agent: info for agent, info in self.last_infos.items() if not infos.get(agent)}
        infos = {**infos, **kept} if kept else infos
        if self.opponents:
            agents = self.everyone if self._wants_last_infos else ()
            last = {a: dict(info or ()) for a, info in zip(agents, self.keys.infos(infos, agents))}
            self.outcome = Outcome(self._returns, self._sizes, self.agents, last and snapshot(last))
        return infos

    def final_observations(self) -> list[Any]:
        observations = super().final_observations()
        for row in () if self.black_death else self.unobserved:
            observations[row] = None  # better none than a zero to bootstrap from
        return observations

    def find_mask(self, row: int, observation: Any, info: Any) -> Array | None:
        return self.mask_of(self.agents[row], self.spaces[row][1], observation, info)

    def mask_of(self, agent: Agent, space: Space, observation: Any, info: Any) -> Array | None:
        return self.finder.find(self._places[agent], space, observation, info)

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
        if self._dealer is not None:
            own = [{**info, "seat": a} for info, a in zip(own or [{}] * self.size, self.agents)]
        # Only a restart reads these, and not those of an episode whose reset comes in this step.
        if self.causes != self._shown_causes and not (self.status == OVER and self._same_step):
            self._shown_causes = dict(self.causes)
            flags = [flag for a in self.agents for flag in self.causes.get(a, (False, False))]
            self.window.causes.flat[:] = flags  # quicker than a list of pairs
        return own

    def show_causes(self, over: bool = True) -> None:
        """Sets each row's flags. At an episode's end, a row with no cause counts as terminated."""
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
    def _rng(self) -> np.random.Generator:
        """For the seats, and for the seeds of opponents in the caller. Most copies need none."""
        return seat_generator(None)

    @functools.cached_property
    def _places(self) -> dict[Agent, int]:
        return {agent: place for place, agent in enumerate(self.everyone)}

    @functools.cached_property
    def _absent_observations(self) -> list[Any]:
        spaces = {id(space): space for space, _ in self.spaces[: self.size]}
        made = {key: absent_observation(space) for key, space in spaces.items()}
        return [made[id(space)] for space, _ in self.spaces[: self.size]]
