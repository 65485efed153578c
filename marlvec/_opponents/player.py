"""What chooses moves in the caller's process, and the seats for which it chooses them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .._base.names import Agent
from .._batch.batch import GroupArrays
from .._batch.spaces import Array


@dataclass(eq=False)
class Episode:
    """One play of a copy, from its reset to its end.

    Players keep what they remember in ``notes``, so that it is forgotten when the episode ends.
    """

    seed: int  # for the players' random draws
    notes: dict[Hashable, Any] = field(default_factory=dict)
    # Joins the seed in a pool's draw. ``default_rng([s, 0])`` equals ``default_rng(s)``, so the
    # salt must not be 0 if the game got the seed ``s`` too.
    salt: int = 0


Episodes = Mapping[int, Episode]  # by copy


class Seats(NamedTuple):
    """Places in one group's arrays. They have the same spaces, but may be any agents' and copies'.

    Each array here has an entry for each seat.
    """

    group: GroupArrays
    places: Array
    agents: Array  # of objects, as ``np.array`` would take tuples apart, and turn 1 into "1"
    copies: Array

    def part(self, chosen: Array) -> Seats:
        return Seats(self.group, self.places[chosen], self.agents[chosen], self.copies[chosen])

    def observations(self) -> Any:
        """A batch, nested as Gymnasium would nest it."""
        return self.group.observations.take(self.places)

    def masks(self) -> Array:
        """All True where the game has none."""
        return self.group.masks.array[self.places]

    def put(self, actions: Any) -> None:
        self.group.actions.put(actions, self.places)

    def notes(self, episodes: Episodes) -> list[dict[Hashable, Any]]:
        """The notes of each seat's episode."""
        return [episodes[copy].notes for copy in self.copies.tolist()]


class Player:
    """Chooses moves. :func:`.pool.make_player` makes one of anything that ``opponent`` takes."""

    def check(self, seats: Seats) -> None:
        """Raises if this player is known not to fit these seats' spaces."""

    def play(self, seats: Seats, episodes: Episodes, rng: np.random.Generator) -> None:
        """Writes each seat's action. ``rng`` is for draws that are made for the whole batch."""
        raise NotImplementedError


Seated = list[tuple[Player, Seats]]


def seat_players(
    players: Mapping[Agent, Player], places: Sequence[tuple[Agent, GroupArrays, int, int]]
) -> Seated:
    """Gathers each player's seats in each group, and raises if it does not fit them.

    ``places`` has the agent, group, place and copy of each seat, copy by copy.
    """
    taken = [place for place in places if place[0] in players]
    keys = ((players[agent], group) for agent, group, _, _ in taken)
    seated = []
    for (player, group), indices in rows_by(keys).items():
        agents, _, numbers, copies = zip(*(taken[index] for index in indices))
        seats = Seats(group, np.array(numbers), np.fromiter(agents, object), np.array(copies))
        player.check(seats)
        seated.append((player, seats))
    return seated


def rows_by(keys: Iterable[Hashable]) -> dict[Any, Array]:
    """The indices at which each key occurs, in the order of the keys' first occurrences."""
    rows: dict[Hashable, list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return {key: np.array(indices) for key, indices in rows.items()}
