"""Opponents that play in the caller's process, on the observations of all copies at once.

Playing here keeps torch out of the workers, lets a live model be its own opponent, and gives the
same moves for any layout. ``"random"`` needs none of that, so each copy plays it itself.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._data.batch import Batch, GroupArrays
from .._data.plan import Agent, CopySpec
from .._data.teams import Teams
from .._errors import ArgumentError
from .players import is_random, make_player
from .turn import Game, Player, Turn, names


class Opponents:
    def __init__(self, batch: Batch, specs: Sequence[CopySpec], teams: Teams) -> None:
        self._teams = teams
        self._games = {copy: Game(copy) for copy in range(len(specs))}
        self._groups: dict[Agent, GroupArrays] = {}
        for copy, spec in enumerate(specs):
            if not self._groups.keys() >= set(spec.opponents):
                seats = batch.seats(copy)[len(spec.agents) :]
                self._groups.update((agent, group) for agent, group, _ in seats)
        self._copy_of = {
            agent: np.repeat(np.arange(len(specs)), np.diff(group.starts))
            for agent, group in self._groups.items()
        }
        self._takes_turns = np.array([spec.takes_turns for spec in specs])
        self._players: dict[Agent, Player] = {}
        self._turn_players: dict[Agent, Player] = {}
        self._rng = np.random.default_rng()
        self.in_caller = False
        self.given: Any = None  # the opponent as the user last gave it

    def assign(self, opponent: Any) -> list[Agent]:
        """Returns the opponents that play at random."""
        opponents = list(self._groups)
        if not opponents:
            if opponent is not None:
                raise ArgumentError(
                    "there is nobody for the opponent to play, since every agent is a learner. "
                    "Pass learners=[...] with fewer agents, or leave the opponent out."
                )
            return []
        chosen = opponent if isinstance(opponent, Mapping) else dict.fromkeys(opponents, opponent)
        keys = self._teams.by_agent(chosen, "opponent")
        used = {keys.get(agent) for agent in opponents}
        if unknown := [key for key in chosen if key not in used]:
            raise ArgumentError(
                f"opponent has entries for {unknown}, but the agents that are not learners are "
                f"{opponents}. Give an entry for each of those, and no others."
            )
        chosen = {agent: chosen[key] for agent, key in keys.items()}
        if missing := [agent for agent in opponents if chosen.get(agent) is None]:
            raise ArgumentError(
                f'nobody plays {missing}, who are not learners. Pass opponent="random", a '
                "function (agent, observations) -> actions, an SB3 model, or a dict of these."
            )
        random = [a for a in opponents if is_random(chosen[a])]
        self._players = {a: make_player(chosen[a]) for a in opponents if a not in random}
        # A copy may be waiting for a move from a player that has just been relieved.
        self._turn_players.update(self._players if self._takes_turns.any() else {})
        self.in_caller = bool(self._players or self._turn_players)
        self.given = opponent
        return random

    def seed(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, 0])

    def move(self, copies: range, *, mid_step: bool, skip: set[int]) -> set[int]:
        """Writes the actions of the opponents that are on turn, and returns their copies.

        They move before the step of a simultaneous game, and during that of a turn-based one.
        """
        moved: set[int] = set()
        for agent, player in (self._turn_players if mid_step else self._players).items():
            group, copy_of = self._groups[agent], self._copy_of[agent]
            start, stop = group.starts[copies.start], group.starts[copies.stop]
            seats = start + np.flatnonzero(group.on_turn.array[start:stop])
            seats = seats[self._takes_turns[copy_of[seats]] == mid_step]
            if skip:
                seats = seats[~np.isin(copy_of[seats], list(skip))]
            if len(seats):
                spaces = group.observations.space, group.actions.space
                seen = group.observations.take(seats), group.masks.array[seats]
                who = names([agent] * len(seats)), copy_of[seats]
                group.actions.put(
                    player.play(Turn(*spaces, *seen, *who, self._games, self._rng)), seats
                )
                moved.update(copy_of[seats].tolist())
        return moved
