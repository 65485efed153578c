"""The actions for an array game's step: those in the batch, and random ones for the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._base.names import Agent
from ..._batch.spaces import Array
from .calls import CheckedGame
from .chance import random_actions, scramble
from .placement import Placement
from .standing import Standing

_Parts = list[list[Array]]  # for each agent, an array for each leaf of its action space


class ActionReader:
    def __init__(
        self, game: CheckedGame, placement: Placement, standing: Standing, *, shuffled: bool
    ) -> None:
        self._game, self._placement, self._standing = game, placement, standing
        self._shuffled = shuffled
        self.random_opponents: set[int] = set()  # the agents whose moves are drawn here

    def read(self, *, some_are_over: bool) -> dict[Agent, Any]:
        """What the game's ``step`` takes, in arrays that the game may keep."""
        if self._shuffled:
            parts = self._gather_from_several_places()
        else:
            parts = []
            for _, group, _, seats in self._placement.places:
                parts.append([column.array[seats].copy() for column in group.actions.columns])
        if self._game.has_deaths or self.random_opponents or some_are_over:
            self._draw_the_unchosen(parts)
        return self._game.nest_actions(parts)

    def _gather_from_several_places(self) -> _Parts:
        copies = self._game.copies
        parts = [
            [np.empty((copies, *leaf.shape), leaf.dtype) for leaf in leaves]
            for leaves in self._game.action_leaves
        ]
        for place in self._placement.places:
            for part, column in zip(parts[place.agent], place.group.actions.columns):
                part[place.copies] = column.array[place.seats]
        return parts

    def _draw_the_unchosen(self, parts: _Parts) -> None:
        """Gives a random legal action to each agent that is out of play or a random opponent."""
        game, standing = self._game, self._standing
        unchosen = standing.out_of_play()
        for agent, group, copies, _ in self._placement.places:
            if group.for_opponent and agent in self.random_opponents:
                unchosen[agent, copies] = True
        for agent in np.flatnonzero(unchosen.any(1)).tolist():
            copies = unchosen[agent].nonzero()[0]
            masks = game.masks()[agent]
            if masks is not None:
                masks = masks[copies]
            move_numbers = standing.steps[copies] * len(game.agents) + agent
            keys = scramble(standing.seeds[copies], move_numbers)
            drawn = random_actions(game.action_spaces[agent], masks, keys)
            for part, values in zip(parts[agent], drawn):
                part[copies] = values
