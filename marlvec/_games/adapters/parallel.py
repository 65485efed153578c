"""A copy of a PettingZoo ``ParallelEnv``: the common case, and the one that must be fastest."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

from ..._base.names import Agent
from ..._batch.snapshot import Info, snapshot_infos
from ..._batch.spaces import Array, sample_legal
from ..._errors import GameDataError
from ..quirks import supersuit_wrappers
from .base import OVER, PLAYING, Infos, Rules
from .keys import EVERYONE
from .multi_agent import MultiAgentCopy


class ParallelCopy(MultiAgentCopy):
    """Reads each step's results by one of two paths.

    The quick one, in :meth:`step`, is for the usual step: every agent has a row, plays on, and gets
    what its spaces promise. Anything else goes by :meth:`_read_carefully`.
    """

    def __init__(self, env: Any, index: int, rules: Rules) -> None:
        super().__init__(env, index, rules)
        supersuit_wrappers.observe_by_cycle(env)
        self.warnings += supersuit_wrappers.find_warnings(env)
        only = self.agents[0]
        self._pick: Callable[[Any], tuple[Any, ...]] = (
            operator.itemgetter(*self.agents) if self.size > 1 else lambda values: (values[only],)
        )
        self._acting: set[Agent] = set()
        self._opponent_masks: dict[Agent, Array | None] = {}
        self._may_be_quick = not (self.opponents or rules.shuffle_seats)
        self._quick = False  # whether the next step may take the quick path
        self._keys_checked = False  # by the first step, as only a careful one looks at every key
        self._latest_infos: Any = {}  # the game's own, for an agent that leaves without one
        self._no_flags = dict.fromkeys(self.agents, False)
        self._empty_infos: dict[Agent, Info] = {agent: {} for agent in self.agents}

    def reset(self, seed: int | None, options: Any) -> Infos:
        self.take_seats(seed)
        self.begin_episode()
        observations, infos = self.unpack(self.env.reset(seed=seed, options=options), 2, "reset")
        self._acting = self._listed()
        if not self._acting:
            raise GameDataError(
                f"copy {self.index} has no agents after reset(). Set self.agents there, to "
                "list(self.possible_agents) if all play.",
                kind="agents",
            )
        self.keys.check("reset", self._acting, observations=observations, infos=infos or {})
        self.status = PLAYING
        return self._show(observations, infos or {})

    def step(self, actions: Iterator[Any]) -> Infos:
        env, quick = self.env, self._quick
        moves = dict(zip(self.agents, actions)) if quick else self._moves(actions)
        try:
            result = env.step(moves)
        except AttributeError as error:
            self.explain(error)
            raise
        if not quick:
            return self._read_carefully(result)
        try:
            observations, rewards, terminations, truncations, infos = result
            if len(env.agents) == self.size == len(rewards) == len(observations) and (
                terminations == self._no_flags == truncations  # the usual case, and quicker
                or not (any(terminations.values()) or any(truncations.values()))
            ):
                pick, window = self._pick, self.window
                window.pack_rewards(*pick(rewards))
                observations = pick(observations)
                window.observe(observations)
                self._latest_infos = infos
                if infos == self._empty_infos or not infos:
                    infos = None
                elif type(infos) is dict and len(infos) == self.size:  # a defaultdict gains keys
                    infos = pick(infos)
                else:
                    infos = self.keys.infos(infos, self.agents)
                if self.shows_masks:
                    self.remember(observations, infos)
                else:
                    self.seen = observations, infos
                return infos and snapshot_infos(infos)
        except Exception:
            pass  # the careful path handles it, or finds the same fault and names it
        return self._read_carefully(result)

    def _moves(self, actions: Iterator[Any]) -> dict[Agent, Any]:
        moves = dict(zip(self.agents, actions))
        answers = self.window.opponents.answers() if self.opponents else {}
        for opponent, mask in self._opponent_masks.items():
            if opponent in self.random_opponents:
                moves[opponent] = sample_legal(self.opponent_spaces[opponent], mask)
            else:
                moves[opponent] = answers[opponent]
        return {agent: moves[agent] for agent in self.everyone if agent in self._acting}

    def _read_carefully(self, result: Any) -> Infos:
        """Takes in any step: with deaths, arrivals, opponents, an episode's end, or faults."""
        observations, rewards, terminations, truncations, infos = self.unpack(result, 5, "step")
        listed = self._listed()
        if not self.keys.are_plain(*result):
            self.keys.check("step", listed, observations=observations, infos=infos or {})
            flags = {"terminations": terminations, "truncations": truncations}
            self.keys.check("step", self._acting, rewards=rewards, **flags)
            if hasattr(rewards, "__missing__") and not self._acting.issubset(rewards):
                self._may_be_quick = False  # a defaultdict would hide wrong keys from that path
        self._keys_checked = True
        flagged = bool(self.causes)
        over = self._note_causes(listed, observations, terminations, truncations)
        if listed and (self.causes or self.last_infos or len(listed) < len(self.everyone)):
            self._keep_last_infos(listed, infos or {})
        self._acting = set() if over else listed
        self.status = OVER if over else PLAYING
        self.window.reward([rewards.get(agent, 0) for agent in self.agents])
        self.add_to_returns(rewards)
        if over or ((flagged or self.causes) and not self.holds_flags):
            self.show_causes(over)
        return self._show(observations, self.end_episode(infos or {}) if over else infos or {})

    def _keep_last_infos(self, listed: set[Agent], infos: Any) -> None:
        for agent in self.everyone:
            if agent not in listed:
                earlier = self._latest_infos if agent in self._acting else None
                self.keep_last_info(agent, infos.get(agent, earlier and earlier.get(agent)))
            elif self.black_death and agent in self.causes:  # dead, but the game still lists it
                self.keep_last_info(agent, infos.get(agent))
            else:
                self.last_infos.pop(agent, None)  # in case it has come back

    def _note_causes(
        self, listed: set[Agent], observations: Any, terminations: Any, truncations: Any
    ) -> bool:
        """Keeps each agent's flags, and says whether the episode is over."""
        present = self._acting | listed
        playing = reported = False
        for agent in self.everyone:
            cause = bool(terminations.get(agent)), bool(truncations.get(agent))
            if cause[0] or cause[1]:
                reported = True
                if agent in present or agent not in self.causes:
                    self.causes[agent] = cause
            elif agent in listed and (agent in observations or agent in terminations):
                playing = True
                self.causes.pop(agent, None)
        cause = bool(terminations.get(EVERYONE)), bool(truncations.get(EVERYONE))
        if cause[0] or cause[1]:
            self.causes = {**dict.fromkeys(present, cause), **self.causes}
            return True
        goes_on = playing or (EVERYONE in terminations and EVERYONE in truncations)
        return not listed or (reported and not goes_on)

    def _show(self, observations: Any, infos: Any) -> Infos:
        seen = [observations.get(agent) for agent in self.agents]
        acting = [agent in self._acting for agent in self.agents]
        whole = all(acting) and not any(observation is None for observation in seen)
        if not whole and self.status != OVER:
            for agent, acts, observation in zip(self.agents, acting, seen):
                if not acts:
                    left = agent in self.causes
                    self.refuse_absence(agent, "has left" if left else "is not among its agents")
                elif observation is None:
                    self.refuse_absence(agent, "has no observation")
        self._quick = whole and self._keys_checked and self._may_be_quick and not self.causes
        self._latest_infos = infos
        own = self.show(seen, self.keys.infos(infos, self.agents), acting)
        if self.opponents:
            self._show_opponents(observations, infos)
        return own

    def _show_opponents(self, observations: Any, infos: Any) -> None:
        self.finder.forget()
        acting = [agent for agent in self.opposing if agent in self._acting]
        seen = [observations.get(agent) for agent in acting]
        masks = [
            self.mask_of(agent, self.opponent_spaces[agent], observation, info)
            for agent, observation, info in zip(acting, seen, self.keys.infos(infos, acting))
        ]
        self._opponent_masks = dict(zip(acting, masks))
        self.window.opponents.ask(acting, seen, masks)

    def _listed(self) -> set[Agent]:
        """The game's ``agents``."""
        listed = set(self.env.agents)
        if not listed.issubset(self._places):
            raise GameDataError(
                f"copy {self.index} has the agents {sorted(map(repr, listed - set(self._places)))}"
                f", which are not in its possible_agents {self.everyone}. List there every agent "
                "that can ever play: it fixes the rows.",
                kind="agents",
            )
        return listed
