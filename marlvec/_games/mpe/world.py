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
from ..arrays.game import ArrayGame
from ..arrays.misuse import refuses_pettingzoo_call
from .arguments import GameArguments
from .bodies import Body, Contacts, Floats
from .controls import ContinuousControls, DiscreteControls
from .picture import draw
from .size import Size

_TIME_STEP = 0.1
_SPEED_KEPT = 0.75  # of the velocity, at each step

Rows = NDArray[np.intp]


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

    # Whether a reset has moved bodies since the last `_measure`. Measuring covers all copies, so it
    # waits until it is needed. Otherwise a `reset` for each copy would take quadratic time.
    _unmeasured = False

    def __init__(
        self,
        name: str,
        agents: Mapping[str, Body],
        landmarks: Sequence[Body],
        arguments: GameArguments,
        goals: int = 0,
        words: int = 0,
    ) -> None:
        arguments.check(name)
        self.metadata = {"name": name, "render_modes": ["rgb_array"], "render_fps": 10}
        self.render_mode = arguments.render_mode
        self.max_cycles = read_count("max_cycles", arguments.max_cycles, 1)
        self.possible_agents = list(agents)
        self._bodies = [*agents.values(), *landmarks]
        self._num_agents, self._num_goals, self._num_words = len(agents), goals, words
        self._landmarks = slice(len(agents), len(self._bodies))
        self._goals = slice(len(self._bodies), len(self._bodies) + goals)
        self._landmark_colours = np.array([body.colour for body in landmarks]).T
        self._contacts = None
        if self._bodies[0].solid:
            self._contacts = Contacts(self._bodies, len(agents))
        kind = ContinuousControls if arguments.continuous_actions else DiscreteControls
        self._controls = kind(agents, words)

        self._make_arrays(0)
        self._seen, sizes = self._find_seen_rows()
        ends = itertools.accumulate(sizes)
        self._spans = {a: slice(end - size, end) for a, size, end in zip(agents, sizes, ends)}
        self.observation_spaces = {a: _unbounded(size) for a, size in zip(agents, sizes)}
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
        solid = sum(body.solid for body in self._bodies)
        size = Size(self._num_agents, self._goals.stop, solid, len(self._seen))
        size.check_copies(copies)
        self._make_arrays(copies)

    def _make_arrays(self, copies: int) -> None:
        self._velocities = np.zeros((2, self._num_agents, copies))
        self._positions = np.zeros((2, self._goals.stop, copies))
        self._messages = np.zeros((self._num_words, self._num_agents, copies))
        self._goal_colours = np.zeros((3, self._num_goals, copies))
        self._steps = np.zeros(copies, np.int64)
        self._never = np.zeros(copies, bool)
        if self._contacts:
            self._contacts.allocate(copies)
        self._measure()

    @refuses_pettingzoo_call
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
        self._unmeasured = True

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Floats], NDArray[np.bool_], NDArray[np.bool_]]:
        forces = self._controls.read(actions, self._messages)
        if self._unmeasured:
            self._measure()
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
        if self._unmeasured:
            self._measure()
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
        self._unmeasured = False

    def _features(self) -> tuple[Floats, ...]:
        """The arrays that make up the table of `Features`, in its order."""
        return self._velocities, self._positions, self._offsets, self._messages, self._goal_colours

    def _find_seen_rows(self) -> tuple[Rows, list[int]]:
        """The rows that the agents see, one agent after another, and how many each agent sees."""
        features, agents = self._number_features(), range(self._num_agents)
        seen = [np.concatenate(self._sees(agent, features), axis=None) for agent in agents]
        return np.concatenate(seen), list(map(len, seen))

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
