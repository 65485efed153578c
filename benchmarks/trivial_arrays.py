"""Array games that do almost no work, so that nearly all of a step's time is marlvec's."""

import numpy as np
from gymnasium import spaces

import marlvec

LENGTH = 500


class Counter(marlvec.ArrayGame):
    """Two agents, who see how many steps their episode has had."""

    possible_agents = ["left", "right"]

    def observation_space(self, agent):
        return spaces.Box(0, LENGTH, (1,), np.float32)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def allocate(self, copies):
        self.steps = np.zeros(copies, np.int64)

    def reset(self, copies, generators, options):
        self.steps[copies] = 0

    def step(self, actions):
        self.steps += 1
        return actions, np.zeros(len(self.steps), bool), self.steps == LENGTH

    def observe(self):
        return dict.fromkeys(self.possible_agents, self.steps[:, None])


class CounterWithInfos(Counter):
    def infos(self):
        info = {"steps": self.steps, "progress": self.steps / LENGTH}
        return dict.fromkeys(self.possible_agents, info)
