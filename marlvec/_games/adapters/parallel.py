"""A copy of a PettingZoo ``ParallelEnv``: the common case, and the one that must be fastest."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..._base.names import Agent
from ..._batch.snapshot import Info, snapshot_infos
from ..._batch.spaces import Array
from ..._errors import GameDataError
from ..quirks import supersuit_wrappers
from .base import OVER, PLAYING, Infos, Rules
from .keys import EVERYONE
from .multi_agent import MultiAgentCopy, takes_back


class ParallelCopy(MultiAgentCopy):
    """Reads each step's results by one of two paths.

    The quick one, in :meth:`step`, is for the usual step: every agent, learner or opponent,
    plays on and gets what its spaces promise. Such a step changes nothing of who acts, so it writes
    only observations, rewards and masks. Anything else goes by :meth:`_read_carefully`.
    """

    def __init__(self, env: Any, index: int, rules: Rules) -> None:
        super().__init__(env, index, rules)
        supersuit_wrappers.observe_by_cycle(env)
        self.warnings += supersuit_wrappers.find_warnings(env)
        self._pick = _picker(self.agents)
        self._pick_opponents = _picker(self.opponents)
        self._headcount = len(self.everyone)
        self._acting: set[Agent] = set()
        self._opponent_masks: dict[Agent, Array | None] = {}  # of those that act
        self._opponents_have_masks = False  # whether any of those is not None
        # Whether the game has given an observation for an absent agent since its last seed.
        self._observes_absent = False
        self._may_be_quick = not rules.shuffle_seats
        self._quick = False  # whether the next step may take the quick path
        self._keys_checked = False  # by the first step, as only a careful one looks at every key
        self._latest_infos: Any = {}  # the game's own, for an agent that leaves without one
        self._no_flags = dict.fromkeys(self.everyone, False)
        self._empty_infos: dict[Agent, Info] = {agent: {} for agent in self.everyone}

    def reset(self, seed: int | None, options: Any) -> Infos:
        self.take_seats(seed)
        self.begin_episode()
        if seed is not None:  # what follows a seed must not depend on what came before it
            self._observes_absent = False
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
        moves = dict(zip(self.agents, actions))
        if self.opponents or not quick:
            moves = self._complete(moves)
        try:
            result = env.step(moves)
        except AttributeError as error:
            self.explain(error)
            raise
        if not quick:
            return self._read_carefully(result)
        try:
            observations, rewards, terminations, truncations, infos = result
            if len(env.agents) == self._headcount == len(rewards) == len(observations) and (
                terminations == self._no_flags == truncations  # the usual case, and quicker
                or not (any(terminations.values()) or any(truncations.values()))
            ):
                pick, window = self._pick, self.window
                window.pack_rewards(*pick(rewards))
                seen = pick(observations)
                window.observe(seen)
                self._latest_infos = infos
                row_infos: Sequence[Any] | None
                if infos == self._empty_infos or not infos:
                    row_infos = None
                elif type(infos) is dict and len(infos) == self.size:  # a defaultdict gains keys
                    row_infos = pick(infos)
                else:
                    row_infos = self.keys.infos(infos, self.agents)
                if self.shows_masks:
                    self.remember(seen, row_infos)
                else:
                    self.seen = seen, row_infos
                shown = snapshot_infos(row_infos) if row_infos else None
                if self.opponents:
                    self._update_opponents(observations, rewards, infos if row_infos else None)
                return shown
        except Exception:
            pass  # the careful path handles it, or finds the same fault and names it
        return self._read_carefully(result)

    def _complete(self, moves: dict[Agent, Any]) -> dict[Agent, Any]:
        """From the rows' moves to those of all the agents that act, in the game's order."""
        answers = None
        for opponent, mask in self._opponent_masks.items():
            if opponent in self.random_opponents:
                moves[opponent] = self.random_players[opponent].move(mask)
            else:
                if answers is None:
                    answers = self.window.opponents.answers()
                moves[opponent] = answers[opponent]
        return {agent: moves[agent] for agent in self.everyone if agent in self._acting}

    def _update_opponents(self, observations: Any, rewards: Any, infos: Any) -> None:
        """The opponents' part of a quick step. ``infos`` is None if all are empty.

        Random opponents are shown too, as ``set_opponent`` may replace them before the next step.
        """
        self._pick_opponents(rewards)  # raises if one is missing
        seen = self._pick_opponents(observations)
        holders = seen  # of masks, perhaps
        if infos:
            holders = (*seen, *self.keys.infos(infos, self.opponents))
        if self._opponents_have_masks or self.finder.may_find_masks(holders):
            self._show_opponents(observations, infos or {})
        else:
            self.window.opponents.observe(seen)
        self.add_to_returns(rewards)  # last, since the careful path would add them again

    def _read_carefully(self, result: Any) -> Infos:
        """Takes in any step: with deaths, arrivals, an episode's end, or faults."""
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
        if flagged:
            self._note_comebacks(listed, over, observations, terminations, truncations)
        if listed and (self.causes or self.last_infos or len(listed) < len(self.everyone)):
            self._keep_last_infos(listed, infos or {})
        self._acting = set() if over else listed
        self.status = OVER if over else PLAYING
        self.window.reward([rewards.get(agent, 0) for agent in self.agents])
        self.add_to_returns(rewards)
        if over or ((flagged or self.causes) and not self.holds_flags):
            self.show_causes(over)
        if over:
            infos = self.end_episode(infos or {})
        return self._show(observations, infos or {})

    def _keep_last_infos(self, listed: set[Agent], infos: Any) -> None:
        for agent in self.everyone:
            if agent not in listed:
                if agent in infos:
                    self.keep_last_info(agent, infos[agent])
                elif agent in self._acting and self._latest_infos:  # it has left in this step
                    self.keep_last_info(agent, self._latest_infos.get(agent))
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

    def _note_comebacks(
        self, listed: set[Agent], over: bool, observations: Any, terminations: Any, truncations: Any
    ) -> None:
        """Gives its new cause to an agent that comes back in the episode's last step.

        The game lists nobody by then, so only an observation shows that the agent is back. Flags
        alone do not, as many games truncate the dead with everyone else. Nor does an observation,
        in a game that has observed an absent agent before, even in an earlier episode.
        """
        if self._observes_absent:
            return
        for agent in self.causes.keys() - self._acting - listed:
            if observations.get(agent) is None:
                continue
            if not over:
                self._observes_absent = True
                return
            cause = bool(terminations.get(agent)), bool(truncations.get(agent))
            if not any(cause):
                cause = bool(terminations.get(EVERYONE)), bool(truncations.get(EVERYONE))
            if any(cause) and takes_back(self.causes[agent], cause):
                self.causes[agent] = cause
                self.last_infos.pop(agent, None)

    def _show(self, observations: Any, infos: Any) -> Infos:
        seen = [observations.get(agent) for agent in self.agents]
        acting = [agent in self._acting for agent in self.agents]
        whole = all(acting) and not any(observation is None for observation in seen)
        if not whole and self.status != OVER:
            for agent, acts, observation in zip(self.agents, acting, seen):
                if not acts:
                    what = "has left" if agent in self.causes else "is not among its agents"
                    self.refuse_absence(agent, what)
                elif observation is None:
                    self.refuse_absence(agent, "has no observation")
        all_play = whole and len(self._acting) == self._headcount and not self.causes
        self._quick = all_play and self._keys_checked and self._may_be_quick
        self._latest_infos = infos
        shown = self.show(seen, self.keys.infos(infos, self.agents), acting)
        if self.opponents:
            self._show_opponents(observations, infos)
        return shown

    def _show_opponents(self, observations: Any, infos: Any) -> None:
        self.finder.forget()
        acting = [agent for agent in self.opposing if agent in self._acting]
        seen = [observations.get(agent) for agent in acting]
        masks = [
            self.opponent_mask(agent, observation, info)
            for agent, observation, info in zip(acting, seen, self.keys.infos(infos, acting))
        ]
        self._opponent_masks = dict(zip(acting, masks))
        self._opponents_have_masks = any(mask is not None for mask in masks)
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


def _picker(agents: Sequence[Agent]) -> Callable[[Any], tuple[Any, ...]]:
    """A function that takes these agents' values out of a dict."""
    if len(agents) > 1:
        return operator.itemgetter(*agents)
    if not agents:
        return lambda values: ()
    only = agents[0]
    return lambda values: (values[only],)
