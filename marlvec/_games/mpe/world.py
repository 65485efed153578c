"""What all the particle games share: discs on a plane, stepped in every copy at once.

Results must equal mpe2's bit for bit, and floating-point arithmetic depends on its order. So the
state is float64, and each formula keeps mpe2's order of operations. Sums of several terms use
`np.subtract.reduce`, which takes them one by one; `np.sum` may add them in pairs.

With few copies the time goes on calling NumPy, and with many on short inner loops. So each
operation covers all agents, and copies are the last axis of every array. Where an array holds
points or vectors, its first axis is (x, y).
"""

from __future__ import annotations

import itertools
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from ..._base.options import read_count
from ..._errors import ArgumentError, ArgumentTypeError
from ..arrays.game import ArrayGame
from .bodies import Body, Contacts, Floats
from .controls import ContinuousControls, DiscreteControls
from .picture import draw

_TIME_STEP = 0.1
_SPEED_KEPT = 0.75  # of the velocity, at each step

Rows = NDArray[np.intp]


class Settings(NamedTuple):
    """The keywords that every game takes."""

    max_cycles: int
    continuous_actions: bool
    render_mode: str | None
    unsupported: Mapping[str, object]


class Features(NamedTuple):
    """Everything that an agent might observe, as row numbers in one table with a column per copy.

    A game lists the rows that each agent sees, and one `take` then builds all observations.
    """

    velocity: Rows  # [agent, axis]
    position: Rows  # [body, axis]
    offset: Rows  # [agent, body, axis]: where the body is, seen from the agent
    message: Rows  # [agent, word]
    goal_colour: Rows  # [goal, channel]


class World(ArrayGame):
    """The base of the particle games. A subclass says what agents see, and what they earn.

    The bodies are the agents, then the landmarks, then the goals. A goal is an invisible body that
    each reset puts on a random landmark, so the way to it is computed like that to any other.
    """

    def __init__(
        self,
        name: str,
        agents: Mapping[str, Body],
        landmarks: Sequence[Body],
        settings: Settings,
        goals: int = 0,
        words: int = 0,
    ) -> None:
        if settings.unsupported:
            raise ArgumentTypeError(
                f"marlvec.mpe.{name}() does not take {', '.join(settings.unsupported)}. For mpe2's "
                "other keywords, use mpe2: pass its own parallel_env(...) to marlvec instead."
            )
        if settings.render_mode not in (None, "rgb_array"):
            raise ArgumentError(
                f'render_mode must be "rgb_array" or None, but it is {settings.render_mode!r}. '
                "For a window, use mpe2's own game."
            )
        self.metadata = {"name": name, "render_modes": ["rgb_array"], "render_fps": 10}
        self.render_mode = settings.render_mode
        self.max_cycles = read_count("max_cycles", settings.max_cycles, 1)
        self.possible_agents = list(agents)
        self._bodies = [*agents.values(), *landmarks]
        self._num_agents, self._num_goals, self._num_words = len(agents), goals, words
        self._landmarks = slice(len(agents), len(self._bodies))
        self._goals = slice(len(self._bodies), len(self._bodies) + goals)
        self._landmark_colours = np.array([body.colour for body in landmarks]).T
        self._contacts = Contacts(self._bodies, len(agents)) if self._bodies[0].solid else None
        kind = ContinuousControls if settings.continuous_actions else DiscreteControls
        self._controls = kind(agents, words)

        self.allocate(0)
        features = self._number_features()
        seen = [np.concatenate(self._sees(i, features), axis=None) for i in range(len(agents))]
        ends = list(itertools.accumulate(map(len, seen)))
        self._seen = np.concatenate(seen)
        self._spans = {a: slice(end - len(rows), end) for a, rows, end in zip(agents, seen, ends)}
        self.observation_spaces = {a: _unbounded(len(rows)) for a, rows in zip(agents, seen)}
        self.action_spaces = self._controls.spaces
        self.state_space = _unbounded(len(self._seen))

    @abstractmethod
    def _sees(self, agent: int, features: Features) -> list[Rows]:
        """The parts of an agent's observation, in order."""

    @abstractmethod
    def _rewards(self) -> Sequence[Floats] | Floats:
        """Each agent's reward in each copy, for the step that has just been taken."""

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def allocate(self, copies: int) -> None:
        self._velocities = np.zeros((2, self._num_agents, copies))
        self._positions = np.zeros((2, self._goals.stop, copies))
        self._messages = np.zeros((self._num_words, self._num_agents, copies))
        self._goal_colours = np.zeros((3, self._num_goals, copies))
        self._steps = np.zeros(copies, np.int64)
        self._never = np.zeros(copies, bool)
        if self._contacts:
            self._contacts.allocate(copies)
        self._measure()

    def reset(
        self, copies: NDArray[np.intp], generators: Sequence[np.random.Generator], options: Any
    ) -> None:
        # mpe2 draws the goals first, and then the positions.
        choices = len(self._bodies) - self._num_agents
        goals = [[g.integers(choices) for g in generators] for _ in range(self._num_goals)]
        places = self._scatter(generators).reshape(len(copies), len(self._bodies), 2)
        self._positions[:, : len(self._bodies), copies] = places.T
        if goals:
            chosen = np.array(goals, np.intp)
            landmarks = self._positions[:, self._landmarks]
            self._positions[:, self._goals, copies] = landmarks[:, chosen, copies]
            self._goal_colours[..., copies] = self._landmark_colours[:, chosen]
        self._velocities[..., copies] = 0
        self._messages[..., copies] = 0
        self._steps[copies] = 0
        self._measure()

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Floats], NDArray[np.bool_], NDArray[np.bool_]]:
        forces = self._controls.read(actions, self._messages)
        if self._contacts:
            forces = self._contacts.add(forces, self._offsets, self._distances)
        self._positions[:, : self._num_agents] += self._velocities * _TIME_STEP
        self._velocities = self._limit_speed(self._velocities * _SPEED_KEPT + forces * _TIME_STEP)
        self._measure()
        self._steps += 1
        rewards = dict(zip(self.possible_agents, self._rewards()))
        return rewards, self._never, self._steps >= self.max_cycles

    def observe(self) -> dict[str, NDArray[np.float32]]:
        state = self.state()
        return {agent: state[:, span] for agent, span in self._spans.items()}

    def state(self) -> NDArray[np.float32]:
        table = np.concatenate(self._features(), axis=None, dtype=np.float32)
        return table.reshape(-1, len(self._steps)).take(self._seen, axis=0).T

    def render(self, copy: int) -> NDArray[np.uint8]:
        positions = self._positions[..., copy].T
        return draw(self._bodies, positions[: len(self._bodies)], positions[self._goals])

    def _scatter(self, generators: Sequence[np.random.Generator]) -> Floats:
        """For each generator, the x and y of each agent and landmark in turn."""
        return draw_positions(generators, len(self._bodies))

    def _limit_speed(self, velocities: Floats) -> Floats:
        return velocities

    def _measure(self) -> None:
        """Finds the offset and the distance from each agent to each body, after any move."""
        self._offsets = self._positions[:, None] - self._positions[:, : self._num_agents, None]
        squares = np.square(self._offsets)
        self._squared_distances = squares[0] + squares[1]
        self._distances = np.sqrt(self._squared_distances)

    def _features(self) -> tuple[Floats, ...]:
        """The arrays that make up the table of `Features`, in its order."""
        return self._velocities, self._positions, self._offsets, self._messages, self._goal_colours

    def _number_features(self) -> Features:
        numbered, start = [], 0
        for part in self._features():
            rows = np.arange(start, start + np.prod(part.shape[:-1])).reshape(part.shape[:-1])
            numbered.append(np.moveaxis(rows, 0, -1))
            start += rows.size
        return Features(*numbered)


def draw_positions(generators: Sequence[np.random.Generator], bodies: int) -> Floats:
    """The same numbers as `uniform(-1, 1, 2)` for each body, in one call that costs far less."""
    return np.array([generator.random(2 * bodies) for generator in generators]) * 2 - 1


def _unbounded(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)
