"""Logging returns and win rates by team, by agent and by episode."""

from __future__ import annotations

import functools
from collections import defaultdict, deque
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import HumanOutputFormat
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from ..._base.names import Agent
from ..._base.options import read_count
from ..._batch.outcome import Outcome, side_means
from ..._batch.spaces import Array
from ..._errors import ArgumentError
from ..totals import Totals
from .log_names import harmless, log_names
from .team_envs import find_rows

_MOST_AGENTS = 8  # that get a line each
_RATES = {"wins": "win_rate", "draws": "draw_rate", "losses": "loss_rate"}


class AgentStatistics(BaseCallback):
    """Logs returns and win rates by team, as means over the last `window` episodes.

    SB3's own `ep_rew_mean` averages over all rows, which in a zero-sum game is always zero. The
    returns here are those before any `VecNormalize`. Wins follow the env's `winner`, or else the
    higher mean return.

    | key | value |
    |---|---|
    | `teams/<name>/ep_rew_mean` | The mean return of the team's agents, for opponents' teams too. |
    | `teams/<name>/win_rate` | Its share of wins, if there are several teams or a `winner`. |
    | `learners/win_rate`, `draw_rate`, `loss_rate` | Against the opponent, from any seat. |
    | `agents/<name>/ep_rew_mean` | The return of each agent with a row, if a copy has at most 8. |
    | `game/ep_rew_mean` | The sum of the rows' returns in an episode. |
    | `game/best_rew_mean`, `game/worst_rew_mean` | The highest and the lowest of them. |
    | `game/ep_len_mean` | An episode's steps. |
    | `game/count` | The episodes finished so far. |

    An episode that a restart cuts short counts for no team. The logger's printed table is widened
    to fit long names. In a name, `_` stands for each character that would damage `progress.csv`: a
    comma, a double quote or a line break. So the agent `(0, 1)` is logged as `(0_1)`. If two names
    then read the same, one gets a number, such as `_2`.

    Args:
        window: How many of the latest episodes each mean covers.

    Raises:
        ArgumentTypeError: At the start of training, if the model's env is not marlvec's.
        ArgumentError: Likewise, under the `async_eval` of ARS, which never steps that env.

    Example:
        >>> from stable_baselines3 import PPO
        >>> game = marlvec.mpe.simple_spread(max_cycles=4)
        >>> with marlvec.concat_vec_envs(game, 2, base_class="stable_baselines3") as env:
        ...     model = PPO("MlpPolicy", env, n_steps=8, batch_size=48, n_epochs=1)
        ...     model = model.learn(48, marlvec.sb3.AgentStatistics(), log_interval=None)
        >>> model.logger.name_to_value["game/count"]
        4
    """

    def __init__(self, window: int = 100) -> None:
        super().__init__()
        size = read_count("window", window, 1)
        self._recent: dict[str, deque[float]] = defaultdict(functools.partial(deque, maxlen=size))
        self._means: dict[str, float] = {}
        self._count = 0
        self._begun: object = None  # the env, and its count of resets, for which the sums hold

    def __getstate__(self) -> dict[str, Any]:
        """The episodes under way are left out, as they are from a pickled env."""
        return {**vars(self), "_totals": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        count = state.get("_count", state.get("_games"))  # its name in the first release
        vars(self).update(state, _count=count, _begun=None, _means={})
        for key in list(self._recent):  # up to version 0.2.0, names were logged as they were
            self._recent[harmless(key)] = self._recent.pop(key)

    def _on_training_start(self) -> None:
        # A team's env has only some of the rows. Who wins depends on the others too.
        self._all, self._rows = find_rows(self.training_env, "AgentStatistics")
        if self.locals.get("async_eval") is not None:
            raise ArgumentError(
                "AgentStatistics sees only the model's own env, which async_eval never steps. "
                "Leave out one of the two."
            )
        teams = self._all._engine.teams
        self._agent_names, self._team_names = log_names(teams.of), log_names(teams.members)
        self._endings = self._all._rows.endings.copy()
        self._normalizer = unwrap_vec_normalize(self.training_env)
        self._seen = self._all._rows.last_step
        self._forget_unfinished_episodes()

    def _forget_unfinished_episodes(self) -> None:
        """Starts the sums afresh if the env was reset, or is another, since the last step."""
        if self._begun != (begun := (self.training_env.unwrapped, self._all._rows.resets)):
            self._begun = begun
            self._returns, self._lengths = np.zeros((2, len(self._rows)))
            self._totals = Totals(self._all._engine)

    def _on_step(self) -> bool:
        step = self.locals
        if "dones" not in step:  # ARS shows no step, and resets the env for each candidate
            if self._seen is self._all._rows.last_step:
                return True  # it calls back for each row that it scores
            self._seen = self._all._rows.last_step
            step = {key: self._seen[key][self._rows] for key in ("rewards", "dones")}
            self._forget_unfinished_episodes()
        if self._normalizer is None:
            self._returns += step["rewards"]
        else:
            self._returns += self._normalizer.get_original_reward()
        self._lengths += 1
        self._totals.add_step()
        if step["dones"].any():  # but an agent may be flagged and stay, while its episode goes on
            before, self._endings = self._endings, self._all._rows.endings.copy()
            self._record(self._endings > before)
        return True

    def _record(self, ended: Array) -> None:
        """``ended`` says for each row, of any team, whether its episode has just ended."""
        engine, report = self._all._engine, self._all._rows.last_report
        over = ended[self._rows]  # for each of the model's rows
        sums = zip(self._returns[over].tolist(), self._lengths[over].tolist())
        seen = dict(zip(self._rows[over].tolist(), sums))  # by row, as the model's wrappers show it
        self._returns[over] = self._lengths[over] = 0
        for copy, rows, outcome in self._totals.finish(np.flatnonzero(ended), report):
            ours = [(a, *seen[row]) for a, row in zip(outcome.learners, rows) if row in seen]
            if not ours:
                continue  # another team learns in this copy
            agents, returns, lengths = zip(*ours)
            self._record_rows(agents, returns, lengths[0])
            if (judged := engine.opponents.outcomes.get(copy)) is not None:
                self._record_teams(judged, dict(judged.returns))
                result = judged.result(engine.teams)
                for kind, name in _RATES.items():
                    self._recent[f"learners/{name}"].append(kind == result)
            elif not (copy in report.ends and report.ends[copy].lost):
                judged = outcome.judged(engine.options.winner, engine.teams)
                self._record_teams(judged, {**outcome.returns, **dict(zip(agents, returns))})

    def _record_rows(
        self, agents: tuple[Agent, ...], returns: tuple[float, ...], length: float
    ) -> None:
        if len(agents) <= _MOST_AGENTS:
            for agent, value in zip(agents, returns):
                self._recent[f"agents/{self._agent_names[agent]}/ep_rew_mean"].append(value)
        self._recent["game/ep_rew_mean"].append(sum(returns))
        self._recent["game/best_rew_mean"].append(max(returns))
        self._recent["game/worst_rew_mean"].append(min(returns))
        self._recent["game/ep_len_mean"].append(length)
        self._count += 1
        self._means = {}

    def _record_teams(self, outcome: Outcome, returns: dict[Agent, float]) -> None:
        teams = self._all._engine.teams.members
        means = side_means(returns, teams)
        for team, value in means.items():
            self._recent[f"teams/{self._team_names[team]}/ep_rew_mean"].append(value)
        if len(means) > 1 or outcome.named is not None:
            winner = outcome.winning_side(teams)
            for team in means:
                self._recent[f"teams/{self._team_names[team]}/win_rate"].append(team == winner)

    def _on_rollout_end(self) -> None:
        self._means = self._means or {
            key: float(sum(values) / len(values)) for key, values in self._recent.items()
        }
        for key, value in {**self._means, "game/count": self._count}.items():
            self.logger.record(key, value)
        for output in self.logger.output_formats:
            if isinstance(output, HumanOutputFormat):  # it raises if two keys are cut to one text
                output.max_length = max([output.max_length, *map(len, self._means)])
