"""What simultaneous and turn-based PettingZoo games have in common."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._base.names import Agent
from ..._batch.outcome import Outcome, as_number
from ..._batch.snapshot import Info, snapshot
from ..._batch.spaces import Array
from ..._errors import AbsentAgentError
from .base import OVER, Copy, Infos, Rules
from .declared import reward_shape
from .keys import Keys
from .lineup import read_lineup
from .masks import KEY, absent_observation, allow_all
from .random_opponent import RandomOpponent
from .seats import draw_episode_seed, random_opponent_seed, seat_generator

Cause = tuple[bool, bool]  # whether an agent was terminated, and whether it was truncated


def takes_back(earlier: Cause, later: Cause) -> bool:
    """Whether the game no longer gives the cause for which it once flagged an agent."""
    return not (earlier[0] and later[0]) and not (earlier[1] and later[1])


class MultiAgentCopy(Copy):
    """Seats the learners and the opponents, and keeps track of who has left, and why."""

    def __init__(self, env: Any, index: int, rules: Rules) -> None:
        lineup = read_lineup(env, index, rules, takes_turns=self.takes_turns)
        super().__init__(env, index, lineup.agents, lineup.spaces, lineup.opponents)
        self._dealer = lineup.dealer
        self.opposing = list(self.opponents)  # those that no learner plays in this episode
        self._learners = self.agents  # the rows' agents before any deal
        self._wants_last_infos = rules.wants_last_infos
        self._same_step = rules.same_step_reset
        self.last_infos: dict[Agent, Info] = {}  # of the agents that have left this episode
        self._returns: dict[Agent, float] = {}
        self._sizes: dict[Agent, float] = {}
        self._shown_causes: dict[Agent, Cause] | None = None
        self.everyone = list(lineup.everyone)
        self.keys = Keys(index, self.everyone)
        self.reward_shape = reward_shape(env, self.agents, index)
        self.black_death = rules.black_death
        self.holds_flags = rules.black_death and rules.holds_flags  # until the episode ends
        self.causes: dict[Agent, Cause] = {}  # of the agents that the game has flagged
        self.unobserved: list[int] = []  # the rows for which the game last gave no observation
        self.random_players = {  # one for each opponent, whether or not it is played at random
            agent: RandomOpponent(action_space)
            for agent, (_, action_space) in zip(self.opponents, self.spaces[self.size :])
        }

    def sampled_spaces(self) -> list[Any]:
        return [self.spaces, [player.space for player in self.random_players.values()]]

    def take_seats(self, seed: int | None) -> None:
        """Seeds the opponents and deals the seats, before each episode."""
        if seed is not None and (self.opponents or self._dealer):
            self._rng = seat_generator(seed)
            for number, player in enumerate(self.random_players.values()):
                player.seed(random_opponent_seed(seed, number))
        if self._dealer is not None:
            seats = self._dealer.deal(self._rng)
            self.agents = tuple(seats[agent] for agent in self._learners)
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
        returns, sizes = self._returns, self._sizes
        if not returns:
            return
        for agent, reward in rewards.items():
            if agent in returns:
                number = reward if type(reward) is float else as_number(reward)
                returns[agent] += number
                sizes[agent] += abs(number)

    def keep_last_info(self, agent: Agent, info: Any) -> None:
        """Copies the info of an agent that has left, to show it again when the episode ends."""
        if isinstance(info, Mapping) and info and (self._wants_last_infos or agent in self.agents):
            # Its mask would say nothing of the row by then, and may allow no action at all.
            self.last_infos[agent] = snapshot({k: v for k, v in info.items() if k != KEY})

    def end_episode(self, infos: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """Records the outcome. Returns the game's ``infos``, with those of the agents that left."""
        kept = {agent: info for agent, info in self.last_infos.items() if not infos.get(agent)}
        if kept:
            infos = {**infos, **kept}
        if self.opponents:
            last_infos = {}
            if self._wants_last_infos:
                pairs = zip(self.everyone, self.keys.infos(infos, self.everyone))
                last_infos = snapshot({agent: dict(info or ()) for agent, info in pairs})
            self.outcome = Outcome(self._returns, self._sizes, self.agents, last_infos)
        return infos

    def final_observations(self) -> list[Any]:
        observations = super().final_observations()
        if not self.black_death:
            for row in self.unobserved:
                observations[row] = None  # better none than a zero to bootstrap from
        return observations

    def find_mask(self, row: int, observation: Any, info: Any) -> Array | None:
        place = self._places[self.agents[row]]
        return self.finder.find(place, self.spaces[row][1], observation, info)

    def opponent_mask(self, agent: Agent, observation: Any, info: Any) -> Array | None:
        space = self.random_players[agent].space
        return self.finder.find(self._places[agent], space, observation, info)

    def show(self, observations: list[Any], infos: Sequence[Any], acting: list[bool]) -> Infos:
        """Writes the rows. An observation of None stands for an absent agent."""
        shown = self.copy_infos(infos)
        self.window.alive[:] = acting
        absent = [row for row, observation in enumerate(observations) if observation is None]
        self.unobserved = absent
        for row in absent:
            observations[row] = self._absent_observations[row]
        self.window.observe(observations)
        self.remember(observations, infos)
        if shown and absent:
            self._give_free_masks(shown, absent)
        if self._dealer is not None:
            pairs = zip(shown or [{}] * self.size, self.agents)
            shown = [{**info, "seat": agent} for info, agent in pairs]
        # Only a restart reads these, and not those of an episode whose reset comes in this step.
        if self.causes != self._shown_causes and not (self.status == OVER and self._same_step):
            self._shown_causes = dict(self.causes)
            flags = [flag for a in self.agents for flag in self.causes.get(a, (False, False))]
            self.window.causes.flat[:] = flags  # quicker than a list of pairs
        return shown

    def _give_free_masks(self, infos: list[Info], absent: list[int]) -> None:
        """If the infos hold masks, the absent rows' infos get masks that allow every action."""
        mask = next((info[KEY] for info in infos if KEY in info), None)
        if mask is None:
            return
        for row in absent:
            if self.spaces[row][1] == self.spaces[0][1]:
                infos[row].setdefault(KEY, allow_all(mask))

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
