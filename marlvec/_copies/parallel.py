"""A copy of a PettingZoo ``ParallelEnv``: the common case, and the one that must be fastest."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from .._data.plan import Agent, CopySpec
from .._data.snapshot import snapshot_infos
from .._data.spaces import Array
from .._data.window import Window
from .._errors import GameDataError
from . import attributes
from .base import OVER, PLAYING, Infos, Rules
from .multi_agent import MultiAgentCopy


class ParallelCopy(MultiAgentCopy):
    def __init__(self, env: Any, index: int, rules: Rules) -> None:
        super().__init__(env, index, rules)
        only = self.agents[0]
        self._pick: Callable[[Any], tuple[Any, ...]] = (
            operator.itemgetter(*self.agents) if self.size > 1 else lambda values: (values[only],)
        )
        self._acting: set[Agent] = set()
        self._opponent_masks: dict[Agent, Array | None] = {}
        self._unobserved: list[int] = []
        self._ordinary = False  # every agent has a row, acts next, and holds no flag

    def spec(self) -> CopySpec:
        spec = super().spec()
        if any(type(layer).__name__ == "black_death_par" for layer in attributes.layers(self.env)):
            warning = (
                "the game is wrapped in SuperSuit's black_death_v3, which ends episodes a step "
                "late, with both terminated and truncated set. Remove the wrapper and pass "
                "black_death=True instead."
            )
            return replace(spec, warnings=(*spec.warnings, warning))
        return spec

    def attach(self, window: Window) -> None:
        super().attach(window)
        self._observe = window.observe
        self._pack_rewards = window.pack_rewards

    def reset(self, seed: int | None, options: Any) -> Infos:
        self.seed_opponents(seed)
        observations, infos = self.unpack(self.env.reset(seed=seed, options=options), 2, "reset")
        self._check_dicts("reset", observations=observations, infos=infos or {})
        self.causes.clear()
        self._acting = self._listed()
        if not self._acting:
            raise GameDataError(
                f"copy {self.index} has no agents after reset(). Set self.agents there, to "
                "list(self.possible_agents) if all play."
            )
        self.status = PLAYING
        return self._show(self._acting, observations, infos or {})

    def step(self, actions: Iterator[Any]) -> Infos:
        env, ordinary = self.env, self._ordinary
        moves = dict(zip(self.agents, actions)) if ordinary else self._moves(actions)
        result = env.step(moves)
        if not ordinary:
            return self._absorb(result)
        try:
            observations, rewards, terminations, truncations, infos = result
            if len(env.agents) == self.size <= len(rewards) and not (
                any(terminations.values()) or any(truncations.values())
            ):
                pick = self._pick
                self._pack_rewards(*pick(rewards))
                observations = pick(observations)
                self._observe(observations)
                if not any(infos.values()):
                    self.seen = observations, None
                    return None
                whole = len(infos) >= self.size  # else a defaultdict would gain keys
                infos = pick(infos if whole else self._filled(infos))
                self.seen = observations, infos
                return snapshot_infos(infos)
        except Exception:
            pass  # the careful path handles it, or finds the same fault and names it
        return self._absorb(result)

    def final_observations(self) -> list[Any]:
        observations = super().final_observations()
        for row in () if self.black_death else self._unobserved:
            observations[row] = None  # better none than a zero to bootstrap from
        return observations

    def _filled(self, infos: Mapping[Agent, Any]) -> dict[Agent, Any]:
        return {**dict.fromkeys(self.agents, _NO_INFO), **infos}

    def _moves(self, actions: Iterator[Any]) -> dict[Agent, Any]:
        moves = dict(zip(self.agents, actions))
        for opponent, mask in self._opponent_masks.items():
            if opponent in self.random_opponents:
                moves[opponent] = self.random_move(opponent, mask)
            else:
                moves[opponent] = self.window.opponents[opponent].answer()
        return {agent: moves[agent] for agent in self.everyone if agent in self._acting}

    def _absorb(self, result: Any) -> Infos:
        """Takes in any step: with deaths, arrivals, opponents, the end of the game, or faults."""
        observations, rewards, terminations, truncations, infos = self.unpack(result, 5, "step")
        self._check_dicts(
            "step",
            observations=observations,
            rewards=rewards,
            terminations=terminations,
            truncations=truncations,
            infos=infos or {},
        )
        listed = self._listed()
        present = self._acting | listed
        playing = reported = False
        for agent in self.everyone:
            cause = bool(terminations.get(agent)), bool(truncations.get(agent))
            if cause[0] or cause[1]:
                reported = True
                if agent in present or agent not in self.causes:
                    self.causes[agent] = cause
                    present.add(agent)
            elif agent in listed and (agent in observations or agent in terminations):
                playing = True
                self.causes.pop(agent, None)
        over = not listed or (reported and not playing)
        self._acting = set() if over else listed
        self.status = OVER if over else PLAYING
        self.window.reward([rewards.get(a, 0) if a in present else 0 for a in self.agents])
        if over:
            self.show_causes()
        return self._show(present, observations, infos or {})

    def _show(self, present: set[Agent], observations: Any, infos: Any) -> Infos:
        seen = [observations.get(agent) if agent in present else None for agent in self.agents]
        acting = [agent in self._acting for agent in self.agents]
        self._unobserved = [row for row, observation in enumerate(seen) if observation is None]
        whole = all(acting) and not self._unobserved and not self.causes
        if not whole and self.status != OVER:
            for agent, acts, observation in zip(self.agents, acting, seen):
                if agent in self.causes:
                    self.refuse_absence(agent, "is terminated or truncated")
                elif not acts:
                    self.refuse_absence(agent, "is not among the game's agents")
                elif observation is None:
                    self.refuse_absence(agent, "has no observation")
        self._ordinary = whole and not self.opponents
        if self.opponents:
            self._show_opponents(observations, infos)
        return self.show(seen, [infos.get(agent) for agent in self.agents], acting)

    def _show_opponents(self, observations: Any, infos: Any) -> None:
        self.finder.forget()
        self._opponent_masks.clear()
        for opponent, seat in self.window.opponents.items():
            if opponent in self._acting:
                observation = observations.get(opponent)
                mask = self.mask_of(
                    opponent, self.opponent_spaces[opponent], observation, infos.get(opponent)
                )
                self._opponent_masks[opponent] = mask
                seat.ask(observation, mask)
            else:
                seat.rest()

    def _listed(self) -> set[Agent]:
        listed = set(self.env.agents)
        if not listed.issubset(self._places):
            raise GameDataError(
                f"copy {self.index} has the agents {sorted(map(repr, listed - set(self._places)))}"
                f", which are not in its possible_agents {self.everyone}. List there every agent "
                "that can ever play: it fixes the rows."
            )
        return listed

    def _check_dicts(self, call: str, **values: Any) -> None:
        for name, value in values.items():
            if type(value) is not dict and not isinstance(value, Mapping):
                raise GameDataError(
                    f"the {name} from {call}() of copy {self.index} must be a dict keyed by "
                    f"agent, but found a {type(value).__name__}: {value!r:.100}"
                )


_NO_INFO: dict[str, Any] = {}
