"""Which rows exist, and which of them share arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import gymnasium

from .._base.names import Agent
from .._base.running_statistics import RunningStatistics
from .._errors import UnlikeSpacesError
from .spaces import Kinds, Space, alike, for_pickle, leaves


class _WithSpaces:
    """The base of a class that is sent to other processes, and has spaces among its fields."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: for_pickle(value) if isinstance(value, gymnasium.Space) else value
            for name, value in vars(self).items()
        }


@dataclass(frozen=True)
class CopySpec(_WithSpaces):
    """What a built copy says about itself."""

    agents: tuple[Agent, ...]  # one for each row
    opponents: tuple[Agent, ...]  # played by the opponent
    spaces: tuple[tuple[Space, Space], ...]  # observation and action: agents, then opponents
    state_space: Space | None
    metadata: dict[str, Any]
    render_mode: str | None
    games: int = 1  # how many seeds it uses up
    takes_turns: bool = False
    resets_itself: bool = False
    warnings: tuple[str, ...] = ()  # for the caller to give
    reward_shape: tuple[int, ...] = ()  # of one row's: (k,) for k objectives
    is_array: bool = False  # it is one of the copies that an ``ArrayGame`` holds
    everyone: tuple[Agent, ...] = ()  # agents and opponents, in the game's order
    running_statistics: RunningStatistics | None = None  # by which the game scales observations
    takes_wrappers: bool = False  # SuperSuit's or, for an array game, marlvec's

    @functools.cached_property
    def action_owners(self) -> tuple[int, ...]:
        """For each seat, the first seat to which the game gave the same action space object."""
        owners: dict[int, int] = {}
        return tuple(
            owners.setdefault(id(action_space), seat)
            for seat, (_, action_space) in enumerate(self.spaces)
        )

    def __getstate__(self) -> dict[str, Any]:
        """Equal spaces are sent as one object, so ``action_owners`` is worked out before that."""
        kinds = Kinds()
        sent: dict[object, Space] = {}

        def stand_in(space: Space) -> Space:
            # Dict spaces are equal in any order of their keys, but the order decides their draws.
            key = kinds.number(space), *(leaf.path for leaf in leaves(space))
            if key not in sent:
                sent[key] = for_pickle(space)
            return sent[key]

        spaces = tuple(tuple(map(stand_in, pair)) for pair in self.spaces)
        return {**super().__getstate__(), "spaces": spaces, "action_owners": self.action_owners}


@dataclass(frozen=True)
class Group(_WithSpaces):
    """Seats with the same spaces, whose observations and actions share arrays.

    A seat is an agent's place in the batch: a learner's row, or an opponent's place.
    """

    observation_space: Space
    action_space: Space
    for_opponent: bool  # such a group has no rows
    # Random play in the caller draws from one stream for all groups with the same value here. It
    # is the copy and the seat that own the action space object of the group's first seat.
    random_stream: tuple[int, int]


@dataclass(frozen=True)
class Seating:
    """Who sits in one copy, and in which groups."""

    agents: tuple[Agent, ...]
    opponents: tuple[Agent, ...]
    groups: tuple[int, ...]  # agents, then opponents


@dataclass(frozen=True)
class Plan(_WithSpaces):
    groups: tuple[Group, ...]
    seatings: tuple[Seating, ...]
    state_space: Space | None
    first: int = 0  # the index of the first copy
    gives_images_away: bool = False  # see :mod:`.images`
    reward_shape: tuple[int, ...] = ()
    is_array: bool = False

    def section(self, copies: range) -> Plan:
        """The plan of a batch that holds only these copies."""
        seatings = self.seatings[copies.start - self.first : copies.stop - self.first]
        return replace(self, seatings=seatings, first=copies.start)


class _Seat(NamedTuple):
    copy: int
    agent: Agent
    spaces: tuple[Space, Space]


def make_plan(
    specs: Sequence[CopySpec], *, by_agent: bool, cures: Callable[[CopySpec], str] = lambda _: ""
) -> Plan:
    """Seats every agent. Unless ``by_agent``, all rows must have the same spaces.

    ``cures`` gives the advice for a copy whose rows differ from each other.
    """
    groups: list[Group] = []
    kinds = Kinds()
    numbers: dict[object, int] = {}  # of the groups. Seats with like spaces share one.
    founders: dict[Any, tuple[int, _Seat]] = {}  # a group, and the first seat that it got
    seatings: dict[Seating, Seating] = {}  # equal ones become one object, which pickles once
    order: list[Seating] = []
    for copy, spec in enumerate(specs):
        if copy and spec is specs[copy - 1]:  # an array game's copies share one
            order.append(order[-1])
            continue
        if by_agent and len(set(spec.agents)) < len(spec.agents):
            raise UnlikeSpacesError(
                f"the rows of copy {copy} have no agent names of their own, so they cannot be "
                "keyed by agent. Pass the PettingZoo game itself, not a vector env around it."
            )
        if spec.reward_shape != specs[0].reward_shape:
            raise UnlikeSpacesError(
                f"reward spaces not consistent: a reward has shape {specs[0].reward_shape} in copy "
                f"0, but {spec.reward_shape} in copy {copy}. Give every copy the same objectives."
            )
        seats, checked = [], None
        for seat, (agent, pair) in enumerate(zip(spec.agents + spec.opponents, spec.spaces)):
            opponent = seat >= len(spec.agents)
            key = None  # the rows of all agents must be alike
            if opponent or by_agent:
                key = opponent, agent
            if key not in founders:
                kind = opponent, *map(kinds.number, pair)
                if numbers.setdefault(kind, len(groups)) == len(groups):
                    groups.append(Group(*pair, opponent, (copy, spec.action_owners[seat])))
                founders[key] = numbers[kind], _Seat(copy, agent, pair)
            number, founder = founders[key]
            if (ids := (number, id(pair[0]), id(pair[1]))) != checked:  # agents often share spaces
                _check_alike(founder, _Seat(copy, agent, pair), spec, cures)
                checked = ids
            seats.append(number)
        seating = Seating(spec.agents, spec.opponents, tuple(seats))
        order.append(seatings.setdefault(seating, seating))
    first = specs[0]
    same_states = all(alike(first.state_space, spec.state_space) for spec in specs)
    return Plan(
        tuple(groups),
        tuple(order),
        first.state_space if same_states else None,
        reward_shape=first.reward_shape,
        is_array=first.is_array,
    )


def _check_alike(
    first: _Seat, other: _Seat, spec: CopySpec, cures: Callable[[CopySpec], str]
) -> None:
    for kind, expected, found in zip(("observation", "action"), first.spaces, other.spaces):
        if alike(expected, found):
            continue
        if first.copy == other.copy:
            cure = cures(spec)
        else:
            cure = "Give every copy the same spaces, or make a vector env for each kind."
        raise UnlikeSpacesError(
            f"{kind} spaces not consistent: agent {first.agent!r} of copy {first.copy} has "
            f"{expected}, but agent {other.agent!r} of copy {other.copy} has {found}.\n{cure}"
        )
