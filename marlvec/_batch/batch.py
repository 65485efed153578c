"""All the arrays of a vector env, laid out from its plan."""

from __future__ import annotations

import functools
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium import spaces

from .._base.names import Agent
from .field import Column, Field
from .images import ImageRing, Images
from .plan import Plan
from .spaces import Array, mask_width

Payload = dict[int, Any]  # parts of columns, by column number

_ALIGNMENT = 64  # a cache line


class GroupArrays:
    """The observations, actions and masks of one group of seats."""

    def __init__(self, plan: Plan, number: int, seats: Iterable[int]) -> None:
        """``seats`` says how many the group has in each copy."""
        group = plan.groups[number]
        self.for_opponent = group.for_opponent
        self.random_stream = group.random_stream  # see ``Group``
        self.starts = starts = [0, *accumulate(seats)]
        describe = functools.partial(_describe_seat, plan, number, starts)
        self.observations = Field("observation", group.observation_space, starts, describe)
        self.actions = Field("action", group.action_space, starts, describe)
        # Where an array game puts what a same-step reset is about to overwrite.
        self.last_observations = Field("observation", self.observations.space, starts, describe)
        self._plan, self._number = plan, number
        width = mask_width(group.action_space)
        self.masks = Column(self.starts, (width,), bool, active=group.for_opponent)
        self.on_turn = Column(self.starts, (), bool, active=group.for_opponent)

    @functools.cached_property
    def rows(self) -> Array:
        """The row of each seat."""
        groups: list[int] = []  # by row
        for seating in self._plan.seatings:
            groups += seating.groups[: len(seating.agents)]
        return np.flatnonzero(np.equal(groups, self._number))


class Batch:
    """The arrays that copies write and the caller reads, and the actions that go the other way.

    Every process lays the same plan out in the same way. Columns of a fixed size can live in one
    shared block; what is not shared travels as :data:`Payload`.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        count_seats = functools.cache(Counter[int])
        counts = [count_seats(seating.groups) for seating in plan.seatings]
        self.groups = [
            GroupArrays(plan, number, (count[number] for count in counts))
            for number in range(len(plan.groups))
        ]
        self.row_groups = [group for group in self.groups if not group.for_opponent]
        self.starts = [0, *accumulate(len(seating.agents) for seating in plan.seatings)]
        self.num_rows = self.starts[-1]
        self.rewards = Column(self.starts, plan.reward_shape, np.float64)
        self.terminations = Column(self.starts, (), bool)
        self.truncations = Column(self.starts, (), bool)
        self.alive = Column(self.starts, (), bool)
        # Whether each row's agent has been terminated, and truncated, though its flags may be held.
        self.causes = Column(self.starts, (2,), bool)
        opposed = len(self.row_groups) < len(self.groups)
        # What follows from each copy's seed, for its opponents' draws in the game under way.
        self.episode_seeds = Column(range(len(plan.seatings) + 1), (), np.int64, active=opposed)
        self.states = _state_field(plan)
        self.last_states = _state_field(plan)  # as ``last_observations`` are
        self.inputs = [column for group in self.groups for column in group.actions.columns]
        self.outputs = [self.rewards, self.terminations, self.truncations, self.alive, self.causes]
        for group in self.groups:
            self.outputs += [*group.observations.columns, group.masks, group.on_turn]
        self.outputs += [self.episode_seeds, *self.states.columns]
        self.shown = list(self.outputs)  # what the rows show until the next step
        if plan.is_array:
            kept = [self.last_states, *(group.last_observations for group in self.row_groups)]
            self.outputs += [column for field in kept for column in field.columns]
        self._columns = self.inputs + self.outputs
        self.tracked: set[str] = set()  # which of "masks" and "state" the shards write
        self._note_activity()
        self.images: Images | None = None
        self._image_columns: list[Column] = []
        if plan.gives_images_away:
            self._image_columns = self.row_groups[0].observations.images

    @property
    def block_size(self) -> int:
        fixed = [column for column in self._columns if not column.dtype.hasobject]
        return ImageRing.size(self._image_columns) + sum(map(_padded, fixed))

    @property
    def bytes_in_use(self) -> int:
        """Pages of a column that nobody asked for are never touched, and so cost nothing."""
        return sum(column.nbytes for column in self._columns if column.active)

    def allocate(self, block: Any = None) -> None:
        """Gives every column its array: inside ``block``, or else in private memory."""
        offset = ImageRing.size(self._image_columns)
        if block is None and self._image_columns:
            self.images = Images(self._image_columns)
        elif offset:
            self.images = ImageRing(self._image_columns, block)
        for column in self._columns:
            if block is None or column.dtype.hasobject:
                column.allocate()
            else:
                column.array = column.home = np.ndarray(column.shape, column.dtype, block, offset)
                offset += _padded(column)

    def release(self) -> None:
        self.images = None
        for column in self._columns:
            vars(column).pop("array", None)
            vars(column).pop("home", None)

    def track(self, what: str, active: bool = True) -> None:
        """Says whether the ``"masks"`` or the ``"state"`` are wanted."""
        if active:
            self.tracked.add(what)
        else:
            self.tracked.discard(what)
        if what == "state":
            columns = self.states.columns + self.last_states.columns
        else:
            columns = [group.masks for group in self.row_groups]
        for column in columns:
            column.active = active
        self._note_activity()

    def last_values(self) -> list[tuple[Field, Field]]:
        """Each field whose last values of an episode an array game keeps, with where they go."""
        pairs = [(group.observations, group.last_observations) for group in self.row_groups]
        if "state" in self.tracked:
            pairs.append((self.states, self.last_states))
        return pairs

    def _note_activity(self) -> None:
        self.all_fixed = not any(c.active and c.dtype.hasobject for c in self.outputs)

    def pack(self, columns: Sequence[Column], copies: range, *, shared: bool) -> Payload:
        """The parts of these copies that the other side cannot see for itself."""
        return {
            number: column.array[self._span(column, copies)]
            for number, column in enumerate(columns)
            if column.active and (column.dtype.hasobject or not shared)
        }

    def unpack(self, columns: Sequence[Column], copies: range, payload: Payload) -> None:
        for number, part in payload.items():
            columns[number].array[self._span(columns[number], copies)] = part

    def rows(self, copy: int) -> range:
        return range(self.starts[copy - self.plan.first], self.starts[copy - self.plan.first + 1])

    def rows_of(self, copies: Collection[int]) -> Array:
        """The rows of these copies, in ascending order."""
        return self.flag_rows(copies).nonzero()[0]

    def flag_rows(self, copies: Collection[int]) -> Array:
        """For each row, whether it is in one of these copies."""
        chosen = np.zeros(len(self.plan.seatings), bool)
        chosen[np.fromiter(copies, int, len(copies)) - self.plan.first] = True
        return chosen[self.row_copies]

    @functools.cached_property
    def row_copies(self) -> Array:
        """Each row's copy, counted from this batch's first."""
        return np.repeat(np.arange(len(self.plan.seatings)), np.diff(self.starts))

    def seats(self, copy: int) -> list[tuple[Agent, GroupArrays, int]]:
        """Each agent of a copy, opponents last, with its group and its place there."""
        seating = self.plan.seatings[copy - self.plan.first]
        following = [group.starts[copy - self.plan.first] for group in self.groups]
        seats = []
        for agent, number in zip(seating.agents + seating.opponents, seating.groups):
            seats.append((agent, self.groups[number], following[number]))
            following[number] += 1
        return seats

    def seen(self, copy: int, *, last: bool = False) -> tuple[list[Any], Any]:
        """A copy's observation for each row, and its state if tracked; or the ``last`` ones."""
        observations = []
        for _, group, seat in self.seats(copy)[: len(self.rows(copy))]:
            field = group.last_observations if last else group.observations
            observations.append(field.split(seat, seat + 1)[0])
        if "state" not in self.tracked:
            return observations, None
        states = self.last_states if last else self.states
        place = copy - self.plan.first
        return observations, states.split(place, place + 1)[0]

    def _span(self, column: Column, copies: range) -> slice:
        first = self.plan.first
        return slice(column.starts[copies.start - first], column.starts[copies.stop - first])


def _state_field(plan: Plan) -> Field:
    space = spaces.Space[Any]() if plan.state_space is None else plan.state_space
    copies = range(len(plan.seatings) + 1)
    field = Field("state", space, copies, lambda index: f"copy {plan.first + index}")
    for column in field.columns:
        column.active = False
    return field


def _padded(column: Column) -> int:
    return column.nbytes + _ALIGNMENT - column.nbytes % _ALIGNMENT


def _describe_seat(plan: Plan, group: int, starts: list[int], seat: int) -> str:
    index = bisect_right(starts, seat) - 1
    seating = plan.seatings[index]
    names = [a for a, g in zip(seating.agents + seating.opponents, seating.groups) if g == group]
    return f"agent {names[seat - starts[index]]!r} in copy {plan.first + index}"
