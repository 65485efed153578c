"""One small game with deaths, masks, infos and a state, written twice: as arrays, and plainly."""

import os

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

import marlvec


class Rules:
    """Each agent burns the fuel that it chooses, at least 1, and dies when it has none."""

    metadata = {"name": "burn", "render_fps": 5}

    def __init__(self, length=6, least_fuel=2, render_mode=None):
        self.possible_agents = ["red_0", "red_1", "blue_0", "blue_1"]
        self.length, self.least_fuel, self.render_mode = length, least_fuel, render_mode
        self.state_space = spaces.Box(-9, 999, (5,), np.float32)
        self._seen = spaces.Box(-9, 999, (3,), np.float32)
        self._moves = spaces.Discrete(3, start=1)

    def observation_space(self, agent):
        return self._seen

    def action_space(self, agent):
        return self._moves

    def draw(self, rng, options):
        return self.least_fuel + rng.integers(0, 12, 4) + (options or {}).get("extra", 0)

    def pid(self):
        return os.getpid()


class Burn(Rules, ParallelEnv):
    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.fuel = dict(zip(self.possible_agents, self.draw(self.rng, options).tolist()))
        self.t, self.agents = 0, list(self.possible_agents)
        return self.seen(self.agents)

    def seen(self, agents):
        number = self.possible_agents.index
        return (
            {a: np.float32([self.fuel[a], self.t, number(a)]) for a in agents},
            {a: {"fuel": self.fuel[a], "pair": np.array([self.t, number(a)])} for a in agents},
        )

    def step(self, actions):
        agents, self.t = self.agents, self.t + 1
        for agent in agents:
            self.fuel[agent] -= int(actions[agent])
        over = self.t == self.length
        self.agents = [] if over else [a for a in agents if self.fuel[a] > 0]
        observations, infos = self.seen(agents)
        rewards = {a: actions[a] / 10 for a in agents}
        dead = {a: self.fuel[a] <= 0 for a in agents}
        return observations, rewards, dead, dict.fromkeys(agents, over), infos

    def action_masks(self, agent):
        return np.arange(1, 4) <= self.fuel[agent]

    def state(self):
        return np.float32([*self.fuel.values(), self.t])


class ArrayBurn(Rules, marlvec.ArrayGame):
    """It reuses its arrays, and refuses an illegal move and a second step after an episode's end.

    `hook(game, method)` runs at the start of each reset and step.
    """

    def __init__(self, hook=None, **kwargs):
        super().__init__(**kwargs)
        self.hook, self.calls = hook, []

    def allocate(self, copies):
        assert not hasattr(self, "fuel")
        self.fuel, self.t = np.zeros((4, copies), int), np.zeros(copies, int)
        self.rewards, self.late = np.zeros((4, copies)), np.zeros(copies, int)

    def by_agent(self, values):
        return dict(zip(self.possible_agents, values))

    def reset(self, copies, generators, options):
        if self.hook:
            self.hook(self, "reset")
        self.calls.append((copies.tolist(), options))
        self.fuel[:, copies] = np.transpose([self.draw(rng, options) for rng in generators])
        self.t[copies] = self.late[copies] = self.rewards[:, copies] = 0

    def step(self, actions):
        if self.hook:
            self.hook(self, "step")
        moves, alive = np.array([actions[a] for a in self.possible_agents]), self.fuel > 0
        assert ((moves >= 1) & (moves <= np.where(alive, self.fuel, 3))).all()
        self.late += (self.t >= self.length) | ~alive.any(0)
        assert self.late.max() <= 1
        self.fuel -= moves * alive
        self.rewards[:] = moves * alive / 10
        self.t += 1
        return self.by_agent(self.rewards), np.zeros(len(self.t), bool), self.t == self.length

    def observe(self):
        return self.by_agent(np.c_[f, self.t, self.t * 0 + i] for i, f in enumerate(self.fuel))

    def alive(self):
        return self.by_agent(self.fuel > 0)

    def action_masks(self):
        return self.by_agent(np.arange(1, 4) <= self.fuel[..., None])

    def infos(self):
        pairs = (np.c_[self.t, self.t * 0 + i] for i in range(4))
        return self.by_agent({"fuel": f, "pair": pair} for f, pair in zip(self.fuel, pairs))

    def state(self):
        return np.c_[self.fuel.T, self.t]

    def render(self, copy):
        return np.full((16, 16, 3), self.fuel[0, copy], np.uint8)
