"""How far each copy's episode has come, and which of its agents are in play."""

from __future__ import annotations

import numpy as np

from ..._batch.field import Index
from ..._batch.spaces import Array


class Standing:
    """The state that the parts of an array shard share. Its arrays are only changed in place."""

    def __init__(self, agents: int, copies: int) -> None:
        # For each copy.
        self.steps = np.zeros(copies, int)  # in its episode
        self.over = np.zeros(copies, bool)  # its episode has ended, and it is not reset yet
        self.seeds = np.zeros(copies, np.uint64)  # of its episode's random moves
        # For each agent in each copy. In a game without ``alive()`` these never change.
        self.alive = np.ones((agents, copies), bool)
        self.died = np.zeros((agents, copies), bool)  # in this episode, and has not come back
        self.present = self.alive.copy()  # alive before the last step or after it, and so shown

    def out_of_play(self) -> Array:
        """For each agent in each copy, whether it sits the next step out."""
        resting: Array = ~self.alive | self.over
        return resting

    def note_alive(self, alive: Array, copies: Index) -> None:
        """Takes who is alive, after these copies have been stepped or reset."""
        before, after = self.alive[:, copies], alive[:, copies]
        self.present[:, copies] = before | after
        self.died[:, copies] = (self.died[:, copies] | before) & ~after
        self.alive[:, copies] = after
