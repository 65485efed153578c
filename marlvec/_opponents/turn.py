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
    """One play of a copy, from its reset to its end.

    Players keep what they remember in ``notes``, so that it is forgotten when the episode ends.
    """

    seed: int  # for the players' random draws
    notes: dict[Hashable, Any] = field(default_factory=dict)
    # Joins the seed in a pool's draw. ``default_rng([s, 0])`` equals ``default_rng(s)``, so the
    # salt must not be 0 if the game got the seed ``s`` too.
    salt: int = 0


@dataclass(frozen=True)
class Turn:
    """A batch of observations for which one player must choose actions.

    All have the same spaces, but they may be of several agents and copies. Each array has an entry
    for each observation.
    """

    observation_space: Space
    action_space: Space
    observations: Any  # batched, as Gymnasium would nest it
    masks: Array  # all True where the game has none
    agents: Array  # of objects: see :func:`names`
    copies: Array
    episodes: Mapping[int, Episode]  # by copy
    rng: np.random.Generator  # for draws that are made for the whole batch, as a model's are

    def __len__(self) -> int:
        return len(self.copies)

    def seats(self) -> list[tuple[Episode, Agent]]:
        """The episode and the agent of each observation."""
        return list(zip(map(self.episodes.__getitem__, self.copies.tolist()), self.agents.tolist()))

    def part(self, rows: Array) -> Turn:
        """The turn of only these observations."""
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
        """An empty batch of actions, in which to collect those for the parts of this turn."""
        return Field.alone(
            "action",
            self.action_space,
            len(self),
            lambda row: f"agent {self.agents[row]!r} in copy {self.copies[row]}",
        )


class Player:
    """Chooses moves. :func:`.players.make_player` makes one of anything that ``opponent`` takes."""

    uses_masks = False  # whether it is given the masks

    def check(self, agent: Agent, observation_space: Space, action_space: Space) -> None:
        """Raises if this player is known not to fit an agent with these spaces."""

    def play(self, turn: Turn) -> Any:
        """An action for each observation, in any form that ``Field.put`` takes."""
        raise NotImplementedError


def names(agents: Iterable[Agent]) -> Array:
    """An array of agents. ``np.array`` would take tuples apart, and turn 1 into "1"."""
    return np.fromiter(agents, object)


def rows_by(keys: Iterable[Hashable]) -> dict[Any, Array]:
    """The indices at which each key occurs, in the order of the keys' first occurrences."""
    rows: dict[Hashable, list[int]] = {}
    for row, key in enumerate(keys):
        rows.setdefault(key, []).append(row)
    return {key: np.array(own) for key, own in rows.items()}
