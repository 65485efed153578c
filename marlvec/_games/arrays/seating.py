"""Where each agent of an array game lies in the batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._base.names import Agent
from ..._batch.batch import Batch, GroupArrays
from ..._batch.field import ALL, Column, Index
from ..._batch.spaces import Array


class Place(NamedTuple):
    """The seats that one agent has in one group."""

    agent: int  # by its index in ``possible_agents``
    group: GroupArrays
    copies: Index  # as the game counts them
    seats: Index  # one for each of those copies


class Seating:
    """An agent has the same seat in each copy, so its values are a strided slice of the batch.

    Under ``shuffle_seats`` it has a row in some copies and an opponent's seat in others, and its
    places are index arrays, which :meth:`update` works out again after each deal.
    """

    def __init__(self, batch: Batch, span: range, everyone: Sequence[Agent]) -> None:
        self._first, self._count = span.start - batch.plan.first, len(span)
        self._slots = batch.seats(span.start)  # of the first copy: its rows, then its opponents
        self._numbers = {agent: number for number, agent in enumerate(everyone)}
        self._width = width = len(batch.rows(span.start))
        # Which agent is in each slot of each copy. -1: a learner has taken that opponent's seat.
        self._agents = np.tile([self._numbers[slot[0]] for slot in self._slots], (len(span), 1))
        # The rows as the caller numbers them. On Ray this batch holds only the shard's own.
        self.rows = np.arange(span.start * width, span.stop * width).reshape(len(span), width)
        slots = sorted(self._slots, key=lambda slot: self._numbers[slot[0]])
        self.places = [  # in the agents' order, until a deal
            Place(self._numbers[agent], group, ALL, self._seats(group, seat))
            for agent, group, seat in slots
        ]
        self._index_rows()

    def deal(self, copy: int, seats: dict[Agent, Agent]) -> tuple[Agent, ...]:
        """Takes the seat that each agent is dealt in a copy, and returns what its rows play."""
        playing = tuple(seats[slot[0]] for slot in self._slots[: self._width])
        opposing = [None if slot[0] in playing else slot[0] for slot in self._slots[self._width :]]
        self._agents[copy] = [self._numbers.get(agent, -1) for agent in (*playing, *opposing)]
        return playing

    def update(self) -> None:
        self.places = []
        for agents, (_, group, seat) in zip(self._agents.T, self._slots):
            seats = np.arange(group.starts[-1])[self._seats(group, seat)]
            for agent in np.unique(agents[agents >= 0]).tolist():
                copies = np.flatnonzero(agents == agent)
                self.places.append(Place(agent, group, copies, seats[copies]))
        self._index_rows()

    def by_row(self, matrix: Array) -> Array:
        """From the shape ``(agents, copies)`` to ``(copies, rows of a copy)``."""
        taken: Array = matrix.take(self._gather)
        return taken

    def by_copy(self, column: Column) -> Array:
        """A view of the shard's part of a column, whose first axis is the game's copies."""
        part = column.array[column.starts[self._first] : column.starts[self._first + self._count]]
        return part.reshape(self._count, len(part) // self._count, *column.shape[1:])

    def _index_rows(self) -> None:
        self.row_agents = self._agents[:, : self._width]
        self._gather = self.row_agents * self._count + np.arange(self._count)[:, None]

    def _seats(self, group: GroupArrays, first_seat: int) -> slice:
        start, following = group.starts[self._first : self._first + 2]
        return slice(first_seat, group.starts[self._first + self._count], following - start)
