"""Logging returns by team, by agent and by game."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict, deque
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from ..._base.options import read_count
from ..._batch.field import ALL
from ..._batch.outcome import alone_ahead, by_team
from ..._errors import ArgumentError, ArgumentTypeError
from ..._interfaces.sb3 import SB3VecEnv
from .team_envs import TeamEnv

_MOST_AGENTS = 8  # that get a line each
_RATES = {"wins": "win_rate", "draws": "draw_rate", "losses": "loss_rate"}


class AgentStatistics(BaseCallback):
    """Logs returns and win rates by team, as means over the last ``window`` games.

    SB3's own ``ep_rew_mean`` averages over all rows, which in a zero-sum game is always zero.

    - ``teams/<name>/ep_rew_mean``: the mean return of the team's agents, opponents' teams too.
    - ``teams/<name>/win_rate``: the share of games in which that alone was the highest.
    - ``learners/win_rate``, ``draw_rate`` and ``loss_rate``: against the opponent, from any seat.
    - ``agents/<name>/ep_rew_mean``: each learner's return, if a game has at most 8.
    - ``game/ep_rew_mean``, ``game/best_rew_mean``, ``game/worst_rew_mean``: the sum, the highest
      and the lowest of the learners' returns in a game.
    - ``game/ep_len_mean`` and ``game/count``: its steps, and the games finished so far.
    """

    def __init__(self, window: int = 100) -> None:
        super().__init__()
        size = read_count("window", window, 1)
        self._recent: dict[str, deque[float]] = defaultdict(functools.partial(deque, maxlen=size))
        self._means: dict[str, float] = {}
        self._count = 0
        self._begun: object = None
        self._returns = self._lengths = np.zeros(0)

    def _on_training_start(self) -> None:
        env = self.training_env.unwrapped
        if not isinstance(env, SB3VecEnv | TeamEnv):
            raise ArgumentTypeError(
                f"AgentStatistics needs a marlvec env, but the model has a {type(env).__name__}. "
                'Use marlvec.concat_vec_envs(..., base_class="stable_baselines3").'
            )
        if self.locals.get("async_eval") is not None:
            raise ArgumentError(
                "AgentStatistics sees only the model's own env, which async_eval never steps. "
                "Leave out one of the two."
            )
        self._env = env
        # A team's env has only some of the games' rows. Who wins depends on the others too.
        self._games: SB3VecEnv = env._games if isinstance(env, TeamEnv) else env
        self._rows: list[int] | slice = env._rows if isinstance(env, TeamEnv) else ALL
        self._endings = np.array(self._games._rows.endings)[self._rows]
        starts = np.searchsorted(env.row_copies, np.arange(env.num_copies + 1)).tolist()
        self._copies = list(itertools.pairwise(starts))
        self._normalizer = unwrap_vec_normalize(self.training_env)
        self._seen = self._games._rows.last_step
        self._forget_cut_games()

    def _forget_cut_games(self) -> None:
        if self._begun != (begun := (self._env, self._games._rows.resets)):  # or else they go on
            self._begun = begun
            self._returns, self._lengths = np.zeros((2, self._env.num_envs))
            self._all_returns = np.zeros(self._games.num_envs)

    def _on_step(self) -> bool:
        if "dones" in self.locals:
            self._step = self.locals
        elif self._seen is self._games._rows.last_step:
            return True  # ARS calls back for each row that it scores
        else:  # it shows no step, and resets the env for each candidate
            self._seen = self._games._rows.last_step
            self._step = {key: np.asarray(part)[self._rows] for key, part in self._seen.items()}
            self._forget_cut_games()
        normalizer, dones = self._normalizer, self._step["dones"]
        self._returns += normalizer.get_original_reward() if normalizer else self._step["rewards"]
        self._lengths += 1
        if self._rows is not ALL:
            self._all_returns += self._games._engine.batch.rewards.array
        if dones.any():  # but an agent may be flagged and stay, while its game goes on
            before, self._endings = self._endings, np.array(self._games._rows.endings)[self._rows]
            ended = (self._endings > before) & dones
            for copy, (start, stop) in enumerate(self._copies):
                if len(rows := start + np.flatnonzero(ended[start:stop])):
                    self._record(copy, rows)
        return True

    def _record(self, copy: int, rows: Any) -> None:
        engine, returns = self._games._engine, self._returns[rows]
        agents = [self._env.row_agents[row] for row in rows]
        if engine.options.shuffle_seats:
            agents = [self._step["infos"][row].get("seat", a) for row, a in zip(rows, agents)]
        for agent, value in zip(agents, returns) if len(rows) <= _MOST_AGENTS else ():
            self._recent[f"agents/{agent}/ep_rew_mean"].append(value)
        if (outcome := engine.opponents.outcomes.get(copy)) is not None:
            self._record_teams(by_team(outcome.returns, engine.teams))
            result = outcome.result(engine.teams)
            for kind, name in _RATES.items():
                self._recent[f"learners/{name}"].append(kind == result)
        elif not engine.opponents.exist:  # or else the game was lost with its worker
            everyone = dict(zip(agents, returns))
            for row in engine.batch.rows(copy) if self._rows is not ALL else ():
                everyone[self._games.row_agents[row]] = self._all_returns[row]
                self._all_returns[row] = 0
            self._record_teams(by_team(everyone, engine.teams))
        self._recent["game/ep_rew_mean"].append(returns.sum())
        self._recent["game/best_rew_mean"].append(returns.max())
        self._recent["game/worst_rew_mean"].append(returns.min())
        self._recent["game/ep_len_mean"].append(self._lengths[rows[0]])
        self._returns[rows] = self._lengths[rows] = 0
        self._count += 1
        self._means = {}

    def _record_teams(self, returns: dict[Any, float]) -> None:
        winner = alone_ahead(returns)
        for team, value in returns.items():
            self._recent[f"teams/{team}/ep_rew_mean"].append(value)
            if len(returns) > 1:
                self._recent[f"teams/{team}/win_rate"].append(team == winner)

    def _on_rollout_end(self) -> None:
        self._means = self._means or {
            key: float(sum(values) / len(values)) for key, values in self._recent.items()
        }
        for key, value in {**self._means, "game/count": self._count}.items():
            self.logger.record(key, value)
