"""What a player is asked, and what it must answer."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._base.names import Agent
from .._batch.field import Field
from .._batch.spaces import Array, Space, assemble, leaves


@dataclass(eq=False)
class Episode:
    """One game, from its reset to its end. What players remember is kept here, and ends with it."""

    seed: int  # for the players' draws
    notes: dict[Hashable, Any] = field(default_factory=dict)
    salt: int = 0  # NumPy takes [seed, 0] for seed, so not 0 if the game was reset with this seed


@dataclass(frozen=True)
class Turn:
    """Agents with like spaces that are to move. The arrays have an entry for each observation."""

    observation_space: Space
    action_space: Space
    observations: Any  # batched, as Gymnasium would nest it
    masks: Array  # all True where the game has none
    agents: Array  # of objects: see :func:`names`
    copies: Array
    games: Mapping[int, Episode]  # by copy
    rng: np.random.Generator  # for the draws that cannot be made game by game

    def __len__(self) -> int:
        return len(self.copies)

    def seats(self) -> list[tuple[Episode, Agent]]:
        return [(self.games[c], a) for c, a in zip(self.copies.tolist(), self.agents.tolist())]

    def part(self, rows: Array) -> Turn:
        space = self.observation_space
        wholes = [leaf.pick(self.observations) for leaf in leaves(space)]
        parts = (
            x[rows] if isinstance(x, np.ndarray) else tuple(x[i] for i in rows) for x in wholes
        )
        return replace(
            self,
            observations=assemble(space, parts),
            masks=self.masks[rows],
            agents=self.agents[rows],
            copies=self.copies[rows],
        )

    def answers(self) -> Field:
        """A place to put together the actions for the parts of this turn."""
        return Field.alone(
            "action",
            self.action_space,
            len(self),
            lambda row: f"agent {self.agents[row]!r} in copy {self.copies[row]}",
        )


class Player:
    """Chooses moves. :func:`.players.make_player` makes one of anything that ``opponent`` takes."""

    def check(self, agent: Agent, observation_space: Space, action_space: Space) -> None:
        """Raises if it is known not to fit an agent with these spaces."""

    def play(self, turn: Turn) -> Any:
        """An action for each observation, in any form that ``Field.put`` takes."""
        raise NotImplementedError


def names(agents: Iterable[Agent]) -> Array:
    """An array of agents. ``np.array`` would take tuples apart, and turn 1 into "1"."""
    return np.fromiter(agents, object)


def rows_by(keys: Iterable[Hashable]) -> dict[Any, Array]:
    """Where each key occurs."""
    rows: dict[Hashable, list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return {key: np.array(own) for key, own in rows.items()}
