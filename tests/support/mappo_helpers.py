"""Small MAPPO models and ways to look inside."""

import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback

from marlvec.sb3 import MAPPO

SB3 = {"base_class": "stable_baselines3"}


def small(env, kind=MAPPO, policy=None, n_steps=6, **kwargs):
    """A model that makes one gradient step for each rollout, unless told otherwise."""
    if policy is None:
        is_dict = isinstance(env.observation_space, spaces.Dict)
        policy = "MultiInputPolicy" if is_dict else "MlpPolicy"
    settings = {
        "batch_size": n_steps * env.num_envs,
        "n_epochs": 1,
        "policy_kwargs": {"net_arch": [8]},
        "device": "cpu",
        "seed": 0,
    }
    return kind(policy, env, n_steps=n_steps, **settings | kwargs)


def learn(model, rollouts=1, callback=None, **kwargs):
    return model.learn(rollouts * model.n_steps * model.n_envs, callback, **kwargs)


def weights(model):
    """Every weight that the model saves, the critic's too."""
    saved = [part for name, part in model.get_parameters().items() if "optimizer" not in name]
    tensors = [value for part in saved for value in part.values() if torch.is_tensor(value)]
    return torch.cat([tensor.flatten() for tensor in tensors]).numpy()


class Keep(BaseCallback):
    """Keeps each step's variables, and the last rollout's arrays, which are by step and row."""

    def __init__(self):
        super().__init__()
        self.steps = []

    def _on_step(self):
        self.steps.append(dict(self.locals))
        return True

    def _on_rollout_end(self):
        for name in ("observations", "actions", "values", "advantages", "returns"):
            setattr(self, name, getattr(self.model.rollout_buffer, name).copy())
