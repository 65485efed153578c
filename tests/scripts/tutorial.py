"""Run as a script with no main guard, and cell by cell as a notebook."""

# ruff: noqa: E402

# %%
import functools
import sys

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv

SIGNS = ["rock", "paper", "scissors"]
ROUNDS = 8


@functools.cache
def beats(mine, theirs):
    return (mine - theirs) % len(SIGNS) == 1


class Showdown(ParallelEnv):
    """Each player is shown a sign, and scores by beating it."""

    metadata = {"name": "showdown_v0", "render_modes": []}

    def __init__(self):
        self.possible_agents = ["player_0", "player_1"]
        self.render_mode = None
        self.rng = np.random.default_rng()

    @functools.lru_cache(maxsize=None)  # noqa: B019, UP033
    def observation_space(self, agent):
        return Discrete(len(SIGNS))

    @functools.lru_cache(maxsize=None)  # noqa: B019, UP033
    def action_space(self, agent):
        return Discrete(len(SIGNS))

    def deal(self):
        self.shown = {agent: self.rng.integers(len(SIGNS)) for agent in self.agents}
        return self.shown, {agent: {} for agent in self.agents}

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.round = self.possible_agents[:], 0
        return self.deal()

    def step(self, actions):
        rewards = {a: float(beats(int(actions[a]), int(self.shown[a]))) for a in self.agents}
        self.round += 1
        observations, infos = self.deal()
        over = dict.fromkeys(self.agents, self.round == ROUNDS)
        if self.round == ROUNDS:
            self.agents = []
        return observations, rewards, dict.fromkeys(over, False), over, infos

    def has_torch(self):
        return "torch" in sys.modules


# %%
import supersuit as ss
import torch
from stable_baselines3 import PPO

import marlvec

print("top level")
torch.set_num_threads(1)
game = ss.pettingzoo_env_to_vec_env_v1(Showdown())
env = marlvec.concat_vec_envs_v1(game, 4, num_cpus=2, base_class="stable_baselines3")
model = PPO("MlpPolicy", env, n_steps=32, n_epochs=4, learning_rate=0.01, seed=0).learn(2048)
print("replies:", model.predict(np.arange(3), deterministic=True)[0].tolist())
print("workers:", len(env.worker_pids), "with torch:", any(env.env_method("has_torch")))
env.close()


# %%
def play(env):
    steps = [env.reset(seed=1)[0].tolist()]
    for step in range(2 * ROUNDS):
        steps.append([part.tolist() for part in env.step(np.arange(step, step + 8) % 3)[:4]])
    env.close()
    return steps


ours = play(marlvec.concat_vec_envs_v1(lambda: Showdown(), 4, num_cpus=2))
print("as in-process:", ours == play(marlvec.concat_vec_envs_v1(game, 4)))
