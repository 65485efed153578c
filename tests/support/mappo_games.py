"""Games for MAPPO's tests. Workers import this file, so it does not import torch."""

import os

import numpy as np
from games import Game, Sides
from gymnasium import spaces

IMAGE = spaces.Box(0, 255, (36, 36, 3), np.uint8)
VECTOR = spaces.Box(-1, 1, (3,), np.float32)


class Shaped(Game):
    """A game with any spaces, whose observations and states are random. It may have no state."""

    def __init__(self, seen=VECTOR, moves=None, state=VECTOR, **kwargs):
        super().__init__(**kwargs)
        self._observation_space, self.state_space = seen, state
        if moves is not None:
            self._action_space = moves
        if state is None:
            del self.state_space

    def observe(self, agent, action=0):
        return self.draw(self._observation_space)

    def state(self):
        self.state_space.seed(self.t)
        return self.state_space.sample()

    def draw(self, space):
        space.seed(int(self.rng.integers(1 << 30)))
        return space.sample()

    def reward(self, action):
        return float(np.sum(action))


class Flat(Sides):
    """Every reward is 1, and the state is the copy's seed and the step."""

    def reward(self, action):
        return 1.0


class BadState(Game):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def state(self):
        if isinstance(self.fault, Exception):
            raise self.fault
        return self.fault


def fail():
    raise ConnectionError


def die():
    os._exit(1)
