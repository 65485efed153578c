"""Where each agent of an array game lies in the batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._base.names import Agent
from ..._batch.batch import Batch, GroupArrays
from ..._batch.field import ALL, Column, Index
from ..._batch.spaces import Array

_NOBODY = -1  # in an opponent's slot, when a learner has been dealt that opponent's agent


class Place(NamedTuple):
    """The seats that one agent has in one group."""

    agent: int  # by its index in ``possible_agents``
    group: GroupArrays
    copies: Index  # as the game counts them
    seats: Index  # one for each of those copies


class AgentRows(NamedTuple):
    """The rows that some agents have, and for each row where to find its values."""

    rows: Array  # in ascending order
    copies: Array
    in_matrix: Array  # the index into a flattened matrix of all agents
    in_joined: Array  # the index into these agents' arrays, joined end to end


class Placement:
    """Translates between the game's arrays, which go by agent, and the batch, which goes by copy.

    Each copy has the same *slots* in the batch: its rows, and then its opponents' seats. Usually an
    agent has the same slot in every copy, so its values are a strided slice of the batch.

    Under ``shuffle_seats`` an agent has a row in some copies and an opponent's seat in others. Its
    places are then index arrays, which :meth:`update` works out again after each deal.
    """

    def __init__(self, batch: Batch, span: range, everyone: Sequence[Agent]) -> None:
        self._first, self._count = span.start - batch.plan.first, len(span)
        self._slots = batch.seats(span.start)
        self._numbers = {agent: number for number, agent in enumerate(everyone)}
        self._width = width = len(batch.rows(span.start))
        usual_agents = [self._numbers[agent] for agent, _, _ in self._slots]
        self._slot_agents = np.tile(usual_agents, (len(span), 1))  # by copy, then by slot
        # The rows as the caller numbers them. On Ray this batch holds only the shard's own.
        self.rows = np.arange(span.start * width, span.stop * width).reshape(len(span), width)
        self.places = [
            Place(self._numbers[agent], group, ALL, self._seats(group, seat))
            for agent, group, seat in self._slots
        ]
        self.places.sort(key=lambda place: place.agent)  # in the agents' order, until a deal
        self._index_rows()

    def deal(self, copy: int, seats: dict[Agent, Agent]) -> tuple[Agent, ...]:
        """Takes the seat that each agent is dealt in a copy, and returns what its rows play."""
        playing = tuple(seats[agent] for agent, _, _ in self._slots[: self._width])
        numbers = [self._numbers[agent] for agent in playing]
        for agent, _, _ in self._slots[self._width :]:
            numbers.append(_NOBODY if agent in playing else self._numbers[agent])
        self._slot_agents[copy] = numbers
        return playing

    def update(self) -> None:
        self.places = []
        for agents, (_, group, seat) in zip(self._slot_agents.T, self._slots):
            seats = np.arange(group.starts[-1])[self._seats(group, seat)]
            for agent in np.unique(agents[agents != _NOBODY]).tolist():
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

    def rows_of(self, agents: tuple[int, ...]) -> AgentRows:
        if agents not in self._agent_rows:
            copies, slots = np.nonzero(np.isin(self.row_agents, agents))
            numbers = self.row_agents[copies, slots]
            self._agent_rows[agents] = AgentRows(
                rows=self.rows[copies, slots],
                copies=copies,
                in_matrix=numbers * self._count + copies,
                in_joined=np.searchsorted(agents, numbers) * self._count + copies,
            )
        return self._agent_rows[agents]

    def _index_rows(self) -> None:
        self.row_agents = self._slot_agents[:, : self._width]
        self._gather = self.row_agents * self._count + np.arange(self._count)[:, None]
        self._agent_rows: dict[tuple[int, ...], AgentRows] = {}

    def _seats(self, group: GroupArrays, first_seat: int) -> slice:
        start, following = group.starts[self._first : self._first + 2]
        return slice(first_seat, group.starts[self._first + self._count], following - start)
