"""Warning of scores that mean nothing: those of illegal moves, and of one episode played again."""

from __future__ import annotations

import pickle
from collections.abc import Iterable

import numpy as np

from ..._batch.spaces import Array, mask_width
from ..._errors import warn
from ..._opponents.player import Seats


class Doubts:
    """Watches one series of episodes.

    ``given`` holds the kinds of warning that have been given, and are not repeated. A callback
    passes the same set to each of its evaluations.
    """

    def __init__(self, given: set[str]) -> None:
        self._given = given
        self._all_alike = "alike" not in given  # nothing is compared once two episodes differ
        self._histories: dict[int, int] = {}  # by copy, a hash of what its agents saw and did
        self._finished: set[int] = set()

    def note_moves(self, seats: Seats) -> None:
        """These seats' actions have just been written."""
        group, places, agents, copies = seats
        if "illegal" not in self._given and len(illegal := _illegal(seats)):
            self._given.add("illegal")
            warn(
                f"the policy of {agents[illegal[0]]!r} chose an illegal move, which its action "
                "mask forbids, so the score may show only how the game punishes those. Use "
                "marlvec.sb3.MAPPO, sb3-contrib's MaskablePPO, or a function with the keyword "
                "masks."
            )
        if not self._all_alike:
            return
        columns = *group.observations.columns, *group.actions.columns
        for place, agent, copy in zip(places, agents, copies.tolist()):
            move = pickle.dumps([column.array[place] for column in columns])
            self._histories[copy] = hash((self._histories.get(copy), agent, move))

    def note_step(self, playing: Array) -> None:
        if self._all_alike:
            copies = np.flatnonzero(playing).tolist()
            self._all_alike = len(set(map(self._histories.get, copies))) <= 1

    def note_end(self, copy: int, returns: Iterable[float]) -> None:
        history = self._histories.pop(copy, None)
        if self._all_alike:
            self._finished.add(hash((history, *returns)))
            self._all_alike = len(self._finished) == 1

    def note_lost(self, copy: int) -> None:
        """A restart has cut this copy's episode short."""
        self._histories.pop(copy, None)

    def note_last(self, episodes: int) -> None:
        if self._all_alike and episodes > 1:
            self._given.add("alike")
            warn(
                f"all {episodes} episodes were identical, so the score is that of one episode, "
                "and its standard error means nothing. Pass deterministic=False to let models "
                "sample their moves, or vary how episodes start, with the seed or reset_options."
            )


def _illegal(seats: Seats) -> Array:
    """Which of these seats chose a value that its mask forbids, while it allows another."""
    masks, actions = seats.masks(), seats.group.actions
    if masks.all():
        return np.zeros(0, int)
    counts, choices = [], []  # a mask has a run of entries for each discrete part of an action
    for leaf, column in zip(actions.leaves, actions.columns):
        if width := mask_width(leaf.space):
            chosen = column.array[seats.places] - getattr(leaf.space, "start", 0)
            chosen = chosen.reshape(len(masks), -1)
            each = np.ravel(getattr(leaf.space, "nvec", width // chosen.shape[1]))
            counts.append(np.broadcast_to(each, chosen.shape[1]))
            choices.append(chosen)
    count, choice = np.hstack(counts).astype(int), np.hstack(choices).astype(int)
    firsts = np.cumsum(count) - count
    allowed = np.take_along_axis(masks, firsts + choice % count, 1) & (choice // count == 0)
    return np.flatnonzero((np.logical_or.reduceat(masks, firsts, 1) & ~allowed).any(1))
