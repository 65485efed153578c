"""The rules of the five games: their bodies, observations and rewards.

A reward is negated as `0.0 - x`, since `-x` can be -0.0, which mpe2 never returns.
"""

from __future__ import annotations

import numbers
from collections.abc import Sequence

import numpy as np

from ..._base.options import read_count
from ..._errors import ArgumentError
from .arguments import GameArguments
from .bodies import Body, Floats
from .size import Size
from .world import Features, Rows, World, draw_positions

_THRUST = 5.0
_BLUE, _ORANGE, _GREY = (0.2, 0.5, 0.8), (0.9, 0.5, 0.1), (0.4, 0.4, 0.4)


class Spread(World):
    def __init__(self, count: int, local_ratio: float, arguments: GameArguments) -> None:
        count = read_count("N", count, 1)
        self.local_ratio = _read_local_ratio(local_ratio)
        size = Size(agents=count, bodies=2 * count, solid=count, observed=6 * count**2)
        size.check_game("simple_spread")
        agents = _named("agent", count, Body(0.15, _BLUE, solid=True, thrust=_THRUST))
        # Agents never speak here, but each observes two silent words from every other.
        super().__init__("simple_spread", agents, [Body(0.05, _GREY)] * count, arguments, words=2)

    def _sees(self, agent: int, features: Features) -> list[Rows]:
        others = _others(agent, 0, self._num_agents)
        return [
            features.velocity[agent],
            features.position[agent],
            features.offset[agent, self._landmarks],
            features.offset[agent, others],
            features.message[others],
        ]

    def _rewards(self) -> Floats:
        nearest = np.minimum.reduce(self._distances[:, self._landmarks])
        shared = np.subtract.reduce(nearest, initial=0.0)
        touching = self._distances[:, : self._num_agents] < 2 * self._bodies[0].radius
        local = 1.0 - np.add.reduce(touching, dtype=np.float64)  # each agent touches itself
        return _mix(shared, local, self.local_ratio)


class Tag(World):
    def __init__(
        self, good: int, adversaries: int, obstacles: int, arguments: GameArguments
    ) -> None:
        self._num_predators = read_count("num_adversaries", adversaries, 0)
        good = read_count("num_good", good, 0 if adversaries else 1)
        obstacles = read_count("num_obstacles", obstacles, 0)
        players = self._num_predators + good
        bodies = players + obstacles
        observed = 2 * players * (bodies + 1) + 2 * (players - 1) * good
        Size(agents=players, bodies=bodies, solid=bodies, observed=observed).check_game(
            "simple_tag"
        )
        predator = Body(0.075, _ORANGE, solid=True, thrust=3.0)
        prey = Body(0.05, _BLUE, solid=True, thrust=4.0)
        agents = _named("adversary", self._num_predators, predator) | _named("agent", good, prey)
        landmarks = [Body(0.2, _GREY, solid=True)] * obstacles
        self._reach = predator.radius + prey.radius
        self._top_speeds = np.array([[1.0]] * self._num_predators + [[1.3]] * good)
        super().__init__("simple_tag", agents, landmarks, arguments)

    def _sees(self, agent: int, features: Features) -> list[Rows]:
        return [
            features.velocity[agent],
            features.position[agent],
            features.offset[agent, self._landmarks],
            features.offset[agent, _others(agent, 0, self._num_agents)],
            features.velocity[_others(agent, self._num_predators, self._num_agents)],
        ]

    def _scatter(self, generators: Sequence[np.random.Generator]) -> Floats:
        agents = draw_positions(generators, self._num_agents)
        # Scaling `random` by hand could round otherwise than `uniform`, where that uses a fused
        # multiply-add. The agents' factor of 2 is exact either way.
        size = 2 * (len(self._bodies) - self._num_agents)
        obstacles = np.array([generator.uniform(-0.9, 0.9, size) for generator in generators])
        return np.concatenate((agents, obstacles), axis=1)

    def _limit_speed(self, velocities: Floats) -> Floats:
        squares = np.square(velocities)
        speeds = np.sqrt(squares[0] + squares[1])
        limited = velocities / np.maximum(speeds, self._top_speeds) * self._top_speeds
        return np.where(speeds > self._top_speeds, limited, velocities)

    def _rewards(self) -> list[Floats]:
        prey = slice(self._num_predators, self._num_agents)
        touching = self._distances[: self._num_predators, prey] < self._reach
        catches = np.add.reduce(touching, dtype=np.float64) * 10.0  # by prey
        # Prey pay for straying on each axis: nothing up to 0.9, then more and more, up to 10.
        out = np.abs(self._positions[:, prey])
        near, far = np.maximum((out - 0.9) * 10.0, 0.0), np.minimum(np.exp(2.0 * out - 2.0), 10.0)
        fines = np.where(out < 1.0, near, far)
        of_predators = [np.add.reduce(catches)] * self._num_predators
        of_prey = 0.0 - catches - fines[0] - fines[1]
        return [*of_predators, *of_prey]


class Adversary(World):
    def __init__(self, count: int, arguments: GameArguments) -> None:
        count = read_count("N", count, 1)
        observed = 4 * count * (count + 1) + 2 * count
        size = Size(agents=count + 1, bodies=2 * count + 2, solid=0, observed=observed)
        size.check_game("simple_adversary")
        agents = _named("adversary", 1, Body(0.15, _ORANGE, thrust=_THRUST))
        agents |= _named("agent", count, Body(0.15, _BLUE, thrust=_THRUST))
        landmarks = [Body(0.08, _GREY)] * count
        super().__init__("simple_adversary", agents, landmarks, arguments, goals=1)

    def _sees(self, agent: int, features: Features) -> list[Rows]:
        offset = features.offset[agent]
        public = [offset[self._landmarks], offset[_others(agent, 0, self._num_agents)]]
        if agent == 0:  # the adversary
            return public
        return [offset[self._goals], *public]

    def _rewards(self) -> list[Floats]:
        to_goal = self._distances[:, self._goals.start]
        lead = to_goal[0] - np.minimum.reduce(to_goal[1:])
        return [0.0 - to_goal[0]] + [lead] * (self._num_agents - 1)


class Reference(World):
    """Agent `i` sees the colour of goal `i`, and is rewarded if the other agent goes there."""

    def __init__(self, local_ratio: float, arguments: GameArguments) -> None:
        self.local_ratio = _read_local_ratio(local_ratio)
        agents = _named("agent", 2, Body(0.05, _GREY, thrust=_THRUST, speaks=True))
        landmarks = _red_green_blue(0.05, bright=0.75, dim=0.25)
        super().__init__("simple_reference", agents, landmarks, arguments, goals=2, words=10)

    def _sees(self, agent: int, features: Features) -> list[Rows]:
        return [
            features.velocity[agent],
            features.offset[agent, self._landmarks],
            features.goal_colour[agent],
            features.message[1 - agent],
        ]

    def _rewards(self) -> Floats:
        local = 0.0 - self._distances[::-1, self._goals].diagonal().T
        return _mix((local[0] + local[1]) / 2.0, local, self.local_ratio)


class SpeakerListener(World):
    def __init__(self, arguments: GameArguments) -> None:
        agents = _named("speaker", 1, Body(0.075, _GREY, speaks=True))
        agents |= _named("listener", 1, Body(0.075, _ORANGE, thrust=_THRUST))
        landmarks = _red_green_blue(0.04, bright=0.65, dim=0.15)
        super().__init__("simple_speaker_listener", agents, landmarks, arguments, goals=1, words=3)

    def _sees(self, agent: int, features: Features) -> list[Rows]:
        if agent == 0:
            return [features.goal_colour[0]]
        return [features.velocity[1], features.offset[1, self._landmarks], features.message[0]]

    def _rewards(self) -> list[Floats]:
        return [0.0 - self._squared_distances[1, self._goals.start]] * 2


def _named(team: str, count: int, body: Body) -> dict[str, Body]:
    return {f"{team}_{index}": body for index in range(count)}


def _others(agent: int, start: int, stop: int) -> Rows:
    agents = np.arange(start, stop)
    others: Rows = agents[agents != agent]
    return others


def _red_green_blue(radius: float, bright: float, dim: float) -> list[Body]:
    colours = (bright, dim, dim), (dim, bright, dim), (dim, dim, bright)
    return [Body(radius, colour) for colour in colours]


def _read_local_ratio(ratio: float) -> float:
    if not isinstance(ratio, numbers.Real) or not 0 <= ratio <= 1:
        raise ArgumentError(f"local_ratio must be a number from 0 to 1, but it is {ratio!r}.")
    return float(ratio)


def _mix(shared: Floats, local: Floats, local_ratio: float) -> Floats:
    return shared * (1 - local_ratio) + local * local_ratio
