"""What the stored pickles name, beside `games`. Nothing here may be renamed or removed."""

import functools

import gymnasium
import numpy as np
from games import Game
from gymnasium import spaces


def always_two(agent, observations):
    return [2] * len(observations)


def p1_wins(returns, infos):
    return "p1"


def rollout(env):
    """All observations and rewards of a few seeded steps of a PettingZoo-shaped env, in one row."""
    seen = [env.reset(seed=0)[0]]
    for _ in range(5):
        actions = {}
        for agent in env.possible_agents:
            space = env.action_space(agent)
            actions[agent] = np.ones((env.num_copies, *space.shape), space.dtype)
        seen += env.step(actions)[:2]
    return np.concatenate([values.ravel() for by_agent in seen for values in by_agent.values()])


class Weighted(Game):
    """Its reward for each action comes from a tensor."""

    def __init__(self, weights):
        super().__init__()
        self.weights = weights

    def reward(self, action):
        return float(self.weights[action])


class Pair(gymnasium.Env):
    """Two agents in one Gymnasium env. Each observes its action, and gets it as its reward."""

    observation_space = action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def reset(self, *, seed=None, options=None):
        return (0, 0), {}

    def step(self, actions):
        return tuple(actions), list(actions), False, False, {}


def _converted(convert, make):
    return convert(make())


def as_vector(marlvec):
    """A factory whose pickle names the function, as that of a script's lambda would."""
    return functools.partial(_converted, marlvec.pettingzoo_env_to_vec_env_v1, Game)


def with_agents(marlvec):
    return functools.partial(_converted, marlvec.tuple_env_to_parallel, Pair)
