"""Logging returns by agent and by game."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict, deque
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from .._errors import ArgumentTypeError
from .._interfaces.sb3 import SB3VecEnv
from .._options import read_count
from .team_envs import TeamEnv


class AgentStatistics(BaseCallback):
    """Logs returns by agent and by game, as means over the last ``window`` games.

    SB3's own ``ep_rew_mean`` averages over all rows, which in a zero-sum game is always zero.

    - ``agents/<name>/ep_rew_mean``: the agent's return.
    - ``game/ep_rew_mean``, ``game/best_rew_mean``, ``game/worst_rew_mean``: the sum, the highest
      and the lowest of the returns in a game.
    - ``game/ep_len_mean`` and ``game/count``: its steps, and the games finished so far.
    """

    def __init__(self, window: int = 100) -> None:
        super().__init__()
        size = read_count("window", window, 1)
        self._recent: dict[str, deque[float]] = defaultdict(functools.partial(deque, maxlen=size))
        self._means: dict[str, float] = {}
        self._games = 0
        self._returns = self._lengths = np.zeros(0)

    def _on_training_start(self) -> None:
        env = self.training_env.unwrapped
        if not isinstance(env, SB3VecEnv | TeamEnv):
            raise ArgumentTypeError(
                f"AgentStatistics needs a marlvec env, but the model has a {type(env).__name__}. "
                'Use marlvec.concat_vec_envs(..., base_class="stable_baselines3").'
            )
        self._agents = env.row_agents
        starts = np.searchsorted(env.row_copies, np.arange(env.num_copies + 1)).tolist()
        self._copies = list(itertools.pairwise(starts))
        self._normalizer = unwrap_vec_normalize(self.training_env)
        if self.locals.get("reset_num_timesteps", True) or len(self._returns) != env.num_envs:
            self._returns, self._lengths = np.zeros((2, env.num_envs))

    def _on_step(self) -> bool:
        normalizer, dones = self._normalizer, self.locals["dones"]
        self._returns += normalizer.get_original_reward() if normalizer else self.locals["rewards"]
        self._lengths += 1
        for start, stop in self._copies if dones.any() else ():
            if len(rows := start + np.flatnonzero(dones[start:stop])):
                self._record(rows)
        return True

    def _record(self, rows: Any) -> None:
        returns = self._returns[rows]
        for row, value in zip(rows, returns):
            self._recent[f"agents/{self._agents[row]}/ep_rew_mean"].append(value)
        self._recent["game/ep_rew_mean"].append(returns.sum())
        self._recent["game/best_rew_mean"].append(returns.max())
        self._recent["game/worst_rew_mean"].append(returns.min())
        self._recent["game/ep_len_mean"].append(self._lengths[rows[0]])
        self._returns[rows] = self._lengths[rows] = 0
        self._games += 1
        self._means = {}

    def _on_rollout_end(self) -> None:
        self._means = self._means or {
            key: float(sum(values) / len(values)) for key, values in self._recent.items()
        }
        for key, value in {**self._means, "game/count": self._games}.items():
            self.logger.record(key, value)
