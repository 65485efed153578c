"""What an agent or a landmark is like, and the forces with which solid ones push each other."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_STIFFNESS = 100.0
_SOFTNESS = 1e-3  # the distance over which a contact fades in
_UNDERFLOW = -746.0  # below this, exp() is exactly 0, and slow to find that out


class Body(NamedTuple):
    radius: float
    colour: tuple[float, float, float]  # from 0 to 1; agents observe that of a goal
    solid: bool = False  # solid bodies push each other away
    thrust: float = 0.0  # the force of an agent's move; 0 if it cannot move
    speaks: bool = False


class Contacts:
    """Computes each pair's force once, and adds up each agent's forces in the order of the bodies.

    The force between distant bodies is tiny, but it changes the last bits of a velocity, so it
    counts until it is exactly 0. The agents come first among `bodies`, and must all be solid.
    """

    def __init__(self, bodies: Sequence[Body], agents: int) -> None:
        solid = np.flatnonzero([body.solid for body in bodies])
        radii = np.array([body.radius for body in bodies])
        # Each pair is an agent and a later solid body, by its place in `solid`.
        first, second = np.triu_indices(agents, 1, len(solid))
        self._pairs = first * len(bodies) + solid[second]
        self._reach = (radii[first] + radii[solid[second]])[:, None]
        # The stack holds the agents' own forces, each pair's force, and each pair's opposite force.
        self._parts = agents, agents + len(first), agents + 2 * len(first)
        # A column for each agent, with the rows of the stack that it adds up: its own force, and
        # then one for each other solid body.
        self._terms = np.empty((len(solid), agents), np.intp)
        self._terms[0] = np.arange(agents)
        rows = np.arange(agents, self._parts[1])
        self._terms[second, first] = rows
        is_agent = second < agents
        self._terms[first[is_agent] + 1, second[is_agent]] = rows[is_agent] + len(rows)

    def allocate(self, copies: int) -> None:
        """Arrays this large, if made at each step, cost more in page faults than in arithmetic."""
        self._stack = np.zeros((2, self._parts[-1], copies))
        self._sorted = np.zeros((2, *self._terms.shape, copies))

    def add(self, forces: Floats, offsets: Floats, distances: Floats) -> Floats:
        """The agents' `forces`, plus those of all their contacts."""
        copies, (first, middle, _) = forces.shape[-1], self._parts
        distances = distances.reshape(-1, copies).take(self._pairs, axis=0)
        depths = (self._reach - distances) / _SOFTNESS
        overlaps = np.logaddexp(0.0, depths, out=np.zeros(depths.shape), where=depths > _UNDERFLOW)
        overlaps *= _SOFTNESS
        # These point towards the other body, so they are subtracted.
        towards = offsets.reshape(2, -1, copies).take(self._pairs, axis=1)
        towards *= _STIFFNESS
        towards /= distances
        towards *= overlaps
        self._stack[:, :first] = forces
        self._stack[:, first:middle] = towards
        np.negative(towards, out=self._stack[:, middle:])
        self._stack.take(self._terms, axis=1, out=self._sorted, mode="clip")  # "raise" would buffer
        total: Floats = np.subtract.reduce(self._sorted, axis=1)
        return total
