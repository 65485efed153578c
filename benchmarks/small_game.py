"""A game of the kind that users write themselves: small, in plain Python, and quick to step."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

SIZE, LENGTH = 9, 50
MOVES = [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0)]


class CoinRace(ParallelEnv):
    """Two teams of two race over a grid to a coin, which then turns up somewhere else."""

    metadata = {"name": "coin_race", "render_modes": []}
    render_mode = None
    possible_agents = ["red_0", "red_1", "blue_0", "blue_1"]

    def __init__(self):
        self._observation_space = spaces.Box(-1, 1, (10,), np.float32)
        self._action_space = spaces.Discrete(len(MOVES))
        self.rng = np.random.default_rng()

    def observation_space(self, agent):
        return self._observation_space

    def action_space(self, agent):
        return self._action_space

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.steps = list(self.possible_agents), 0
        self.places = {agent: self._random_place() for agent in self.agents}
        self.coin = self._random_place()
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        agents = self.agents
        rewards = dict.fromkeys(agents, 0.0)
        for agent in agents:
            (x, y), (right, up) = self.places[agent], MOVES[actions[agent]]
            self.places[agent] = (x + right) % SIZE, (y + up) % SIZE
            if self.places[agent] == self.coin:
                rewards[agent] = 1.0
                self.coin = self._random_place()
        self.steps += 1
        is_over = self.steps == LENGTH
        if is_over:
            self.agents = []
        terminations, truncations = dict.fromkeys(agents, False), dict.fromkeys(agents, is_over)
        return self._observe(), rewards, terminations, truncations, {agent: {} for agent in agents}

    def _random_place(self):
        return tuple(self.rng.integers(SIZE, size=2).tolist())

    def _observe(self):
        """Each agent sees where the agents and the coin lie from its own place."""
        everything = np.array([*self.places.values(), self.coin], np.float32)
        return {
            agent: ((everything - everything[index]) / SIZE).ravel()
            for index, agent in enumerate(self.possible_agents)
        }
