"""A copy of a turn-based PettingZoo game, seen from the learners' seats."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import Any

from ..._base.names import Agent
from ..._batch.snapshot import snapshot
from ..._batch.spaces import Array
from ..._errors import GameDataError, add_note
from ..quirks.pettingzoo_wrappers import beneath_checks
from .base import OVER, PLAYING, WAITING, Infos, Rules
from .multi_agent import Cause, MultiAgentCopy, takes_back

_MAX_DEALS = 1000
# What a game may raise if it takes the None of a finished agent for a move.
_NONE_AS_A_MOVE = (TypeError, ValueError, LookupError, AttributeError, AssertionError)

_Play = Generator[None, None, Infos]  # yields when it needs a move from the caller


class TurnCopy(MultiAgentCopy):
    """A step makes one learner's move and plays on until a learner is next."""

    takes_turns = moves_alone = True

    def __init__(self, env: Any, index: int, rules: Rules) -> None:
        super().__init__(env, index, rules)
        self._game = env  # the layer from which ``agents``, ``rewards`` and the like are read
        self._earned: list[float | Array] = [0.0] * self.size  # by each row, in this step
        self._no_rewards = dict.fromkeys(self.everyone, 0)
        self._leaving: dict[Agent, tuple[Any, Any]] = {}  # a learner's last observation and info

    def reset(self, seed: int | None, options: Any) -> Infos:
        self.take_seats(seed)
        self._play = self._start(seed, options)
        return self.resume()

    def step(self, actions: Iterator[Any]) -> Infos:
        self._play = self._take_turn(dict(zip(self.agents, actions)))
        return self.resume()

    def resume(self) -> Infos:
        try:
            next(self._play)
        except StopIteration as done:
            infos: Infos = done.value
            return infos
        self.status = WAITING
        return None

    def _start(self, seed: int | None, options: Any) -> _Play:
        """Plays up to a learner's first turn. If an episode ends before that, another begins."""
        for _ in range(_MAX_DEALS):
            self.begin_episode()
            self.env.reset(seed=seed, options=snapshot(options))  # the game may edit them
            self._game = beneath_checks(self.env)
            self._leaving.clear()
            self._earned = [0.0] * self.size
            if (yield from self._play_opponents()):
                return self._show(over=False)
            seed = None
        raise GameDataError(
            f"copy {self.index} played {_MAX_DEALS} episodes in which none of {list(self.agents)} "
            "got a turn. Choose other learners, or another opponent.",
            kind="agents",
        )

    def _take_turn(self, actions: dict[Agent, Any]) -> _Play:
        flagged = bool(self.causes)
        self._move(actions[self._game.agent_selection])
        over = not (yield from self._play_opponents())
        self.window.reward(self._earned)
        self._earned = [0.0] * self.size
        if over or ((flagged or self.causes) and not self.holds_flags):
            self.show_causes(over)
        return self._show(over)

    def _play_opponents(self) -> Generator[None, None, bool]:
        """Plays until a learner is next (True) or the episode ends (False)."""
        env = self._game
        dismissed: set[Agent] = set()  # given their step(None) since the last move
        while env.agents:
            done, agent = self._note_causes(), env.agent_selection
            if agent in done and agent not in dismissed:
                dismissed.add(agent)
                if not self._dismiss(agent, at_the_end=len(done) == len(env.agents)):
                    break
            elif len(done) == len(env.agents):
                break  # some games never empty their agents
            elif agent in done:
                raise GameDataError(
                    f"agent {agent!r} in copy {self.index} is terminated or truncated, but is "
                    "selected again after its step(None). Call self._was_dead_step(action) there.",
                    kind="agents",
                )
            else:
                self.last_infos.pop(agent, None)  # in case it has come back
                if agent in self.agents:
                    return True
                dismissed.clear()
                self._move((yield from self._opponent_move(agent)))
        self._note_causes()
        return False

    def _note_causes(self) -> set[Agent]:
        """Keeps the learners' flags, and returns the agents that are flagged but still listed."""
        env = self._game
        listed, terminations, truncations = env.agents, env.terminations, env.truncations
        if not (self.causes or any(terminations.values()) or any(truncations.values())):
            return set()
        done = {agent for agent in listed if terminations[agent] or truncations[agent]}
        for agent in done:  # now, as the game may clear an info before that agent's turn
            if env.infos.get(agent):
                self.keep_last_info(agent, env.infos[agent])
        for agent in self.agents:
            cause = bool(terminations.get(agent)), bool(truncations.get(agent))
            if not any(cause):
                if agent in listed:
                    self.causes.pop(agent, None)
            elif agent not in self.causes or self._is_back(agent, cause, done):
                self.causes[agent] = cause
                if agent in done and agent != env.agent_selection:  # in case its turn never comes
                    self._leaving[agent] = snapshot(self._observe(agent))
        return done

    def _is_back(self, agent: Agent, cause: Cause, done: set[Agent]) -> bool:
        """Whether an agent that had left is listed again, and already flagged for another cause."""
        return agent in done and takes_back(self.causes[agent], cause)

    def _dismiss(self, agent: Agent, *, at_the_end: bool) -> bool:
        """Gives a finished agent its ``step(None)``. Some wrappers update its observation only now.

        Returns False if the game takes None for a move, which does no harm ``at_the_end``, when
        every agent has finished.
        """
        if agent in self.agents:
            self._leaving[agent] = snapshot(self._observe(agent))
        try:
            self.env.step(None)
        except Exception as error:
            if at_the_end and isinstance(error, _NONE_AS_A_MOVE):
                return False
            add_note(
                error,
                f"This was the step(None) of {agent!r}, who is terminated or truncated. An AEC "
                "game answers it with self._was_dead_step(action).",
            )
            raise
        return True

    def _opponent_move(self, opponent: Agent) -> Generator[None, None, Any]:
        observation, info = self._observe(opponent)
        self.finder.forget()
        mask = self.opponent_mask(opponent, observation, info)
        if opponent in self.random_opponents:
            return self.random_players[opponent].move(mask)
        seats = self.window.opponents
        seats.ask([opponent], [observation], [mask])
        yield
        seats.rest()
        return seats.answers()[opponent]

    def _move(self, action: Any) -> None:
        try:
            self.env.step(action)
        except AttributeError as error:
            self.explain(error)
            raise
        rewards = self._game.rewards
        try:
            if rewards == self._no_rewards:  # as after most moves
                return
        except (ValueError, RuntimeError):  # arrays have no single answer
            pass
        self.keys.check("step", self._game.agents, rewards=rewards)
        self.add_to_returns(rewards)
        for row, agent in enumerate(self.agents):
            self._earned[row] += self.window.as_reward(rewards.get(agent, 0), agent)

    def _observe(self, agent: Agent) -> tuple[Any, Any]:
        """The agent's observation and info."""
        return self.env.observe(agent), self.keys.infos(self._game.infos, [agent])[0]

    def _show(self, over: bool) -> Infos:
        env = self._game
        self.status = OVER if over else PLAYING
        observations, infos, acting = [], [], []
        for agent in self.agents:
            if agent in env.agents and agent not in self.causes:
                observation, info = self._observe(agent)
                if self.size > 1:  # the next observe() may reuse the arrays
                    observation, info = snapshot((observation, info))
            else:
                if not over:
                    self.refuse_absence(agent, "is out of play")
                observation, info = self._leaving.pop(agent, (None, None))
            observations.append(observation)
            infos.append(info)
            acting.append(not over and agent == env.agent_selection)
        if over:
            last = self.keys.infos(self.end_episode(env.infos), self.agents)
            infos = [info or kept for info, kept in zip(infos, last)]
        return self.show(observations, infos, acting)
