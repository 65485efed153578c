"""Games for both libraries' tests. Workers import this module, so it stays light."""

import numpy as np
from games import Comings, Game
from gymnasium import spaces


def spread(**kwargs):
    from mpe2 import simple_spread_v4

    return simple_spread_v4.parallel_env(max_cycles=5, **kwargs)


def tag(**kwargs):
    """Two teams, whose spaces differ."""
    from mpe2 import simple_tag_v4

    return simple_tag_v4.parallel_env(max_cycles=5, **kwargs)


def named(game):
    """Gives a game's agents the names that make them one team."""
    game.possible_agents = [f"p_{i}" for i in range(len(game.possible_agents))]
    return game


class Informed(Game):
    """Its infos have the step, and an array of it."""

    def info(self, agent):
        return {"t": self.t, "pair": np.full(2, self.t / 2)}


class Choice(Game):
    """Shows which of three actions earns 1. Any other earns nothing."""

    def __init__(self, names=("p_0", "p_1")):
        super().__init__(length=4)
        self.possible_agents = list(names)
        self._observation_space = spaces.Box(0, 1, (3,), np.float32)
        self.right = {}

    def observe(self, agent, action=0):
        self.right[agent] = int(self.rng.integers(3))
        return np.eye(3, dtype=np.float32)[self.right[agent]]

    def step(self, actions):
        rewards = {agent: float(actions[agent] == self.right[agent]) for agent in self.agents}
        observations, _, *rest = super().step(actions)
        return observations, rewards, *rest


class Outlived(Comings):
    """p0 terminates at step 2, and p1 is truncated at step 5."""

    def __init__(self):
        super().__init__(joins=False)
        self.possible_agents = ["p0", "p1"]


class Unlike(Game):
    def action_space(self, agent):
        return spaces.Discrete(2 + self.possible_agents.index(agent))


class TwoObjectives(Game):
    def reward_space(self, agent):
        return spaces.Box(0, 9, (2,))

    def reward(self, action):
        return np.array([action, 7.0])


def floats(game):
    """AgileRL's rewards have the type of the game's."""
    game.reward = lambda action: action + 1.0
    return game
