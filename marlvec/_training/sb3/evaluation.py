"""Scoring a model on whole episodes while it trains, and keeping the best."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, EventCallback

from ..._base.names import Agent
from ..._base.options import read_count
from ..._batch.outcome import side_means
from ..._batch.spaces import Array
from ..._errors import ArgumentError, warn
from ..._games.adapters.seats import Dealer
from ..._opponents.player import Seated
from ..._runtime.recipe import Cpus
from ..evaluation.arena import Arena, open_arena
from ..evaluation.evaluate import ResetOptions, check_deterministic, read_starts
from . import records
from .team_envs import TeamEnv, find_rows

Folder = str | os.PathLike[str] | None

_MOST_SEATINGS = 16


class GameEvalCallback(EventCallback):
    """SB3's `EvalCallback`, counting whole episodes where that one counts rows.

    The model plays the agents that it trains, with the same seeds each time. The callback logs
    `eval/mean_reward`, the mean return of those agents, and `eval/mean_ep_length`. Against an
    opponent, or with a `winner`, it also logs `eval/win_rate` and `eval/draw_rate`, which count as
    an [`OpponentPool`][marlvec.OpponentPool]'s results do. The best model is the one with the
    highest mean reward.

    | the model trains | `opponent=None` | an `opponent` |
    |---|---|---|
    | some agents | The training env's opponent plays the others. | It plays the others. |
    | some, with `shuffle_seats` | Likewise, and the model takes each seat in turn. | Likewise. |
    | every agent | The model plays them all. | The model takes each team in turn against it. |

    If the model trains every agent and `opponent` is a dict, the model plays those that the dict
    leaves out. Under `team_envs`, pass the other teams' models or `"random"`.

    A run that resumes, with `reset_num_timesteps=False`, continues the files in both folders: the
    log gains rows, and only a better model replaces the best. A run from step 0 starts them afresh.

    Args:
        game: As for [`evaluate`][marlvec.evaluate].
        opponent: Plays the other agents. By default it is the training env's.
        games: The episodes of each evaluation.
        eval_freq: Steps of the vector env from one evaluation to the next.
        best_model_save_path: A folder for `best_model.zip`, and for `best_vecnormalize.pkl` if the
            model has a `VecNormalize`. Statistics of an earlier model are removed with that model.
        log_path: A folder for `evaluations.npz`. For each evaluation it has `timesteps`, each
            episode's `results` and `ep_lengths`, `win_rates` and `draw_rates`. NaN stands for a
            rate that is not known, and fills the rows of evaluations that had fewer episodes.
        callback_on_new_best: Runs after each new best score, and may stop the training.
        callback_after_eval: Likewise, after each evaluation.
        seed: That of the first episode. The default is far from the training copies' seeds.
        num_cpus: As for `evaluate`.
        deterministic: `False` lets models sample their moves.
        verbose: `0` prints nothing. Under `learn_together`, each line begins with the team.
        reset_options: As for `evaluate`.
        **options: As for `evaluate`. `teams` and `winner` are by default the training env's.

    Attributes:
        best_mean_reward: The highest mean reward so far.
        last_mean_reward: That of the latest evaluation.
        evaluations_timesteps: The model's timesteps at each evaluation.
        evaluations_results: For each evaluation, the model's return in each episode.
        evaluations_length: Likewise, each episode's steps.

    Raises:
        ArgumentError: At the start of training, if an agent has nobody to play it, or the model
            does not fit the game.
        ArgumentTypeError: Likewise, if the model's env is not marlvec's.

    Example:
        >>> from stable_baselines3 import PPO
        >>> game = marlvec.mpe.simple_spread(max_cycles=4)
        >>> scoring = marlvec.sb3.GameEvalCallback(game, games=3, eval_freq=4, verbose=0)
        >>> with marlvec.concat_vec_envs(game, 2, base_class="stable_baselines3") as env:
        ...     model = PPO("MlpPolicy", env, n_steps=8, batch_size=48).learn(48, scoring)
        >>> scoring.evaluations_timesteps
        [24, 48]
    """

    def __init__(
        self,
        game: Any,
        *,
        opponent: Any = None,
        games: int = 100,
        eval_freq: int = 10_000,
        best_model_save_path: Folder = None,
        log_path: Folder = None,
        callback_on_new_best: BaseCallback | None = None,
        callback_after_eval: BaseCallback | None = None,
        seed: int = 1_000_000,
        num_cpus: Cpus = 0,
        deterministic: bool = True,
        verbose: int = 1,
        reset_options: ResetOptions = None,
        **options: Any,
    ) -> None:
        super().__init__(callback_after_eval, verbose)
        check_deterministic(deterministic)
        self.eval_freq = read_count("eval_freq", eval_freq, 1)
        self.best_model_save_path, self.log_path = best_model_save_path, log_path
        self.callback_on_new_best = callback_on_new_best
        if callback_on_new_best is not None:
            callback_on_new_best.parent = self
        self.best_mean_reward = self.last_mean_reward = -np.inf
        self.evaluations_timesteps: list[int] = []
        self.evaluations_results: list[Array] = []
        self.evaluations_length: list[Array] = []
        self._win_rates: list[float] = []
        self._draw_rates: list[float] = []
        self._warned: set[str] = set()
        self._game, self._opponent = game, opponent
        self._starts = read_starts(seed, games, reset_options)
        self._num_cpus, self._deterministic, self._options = num_cpus, deterministic, options

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if seeds := vars(self).pop("_seeds", None):  # an earlier release stored it
            self._starts = read_starts(seeds[0], len(seeds), None)
            self._win_rates, self._draw_rates, self._warned = [], [], set()

    def _init_callback(self) -> None:
        """Finds what is wrong now, and not after the first hour of training."""
        env, rows = find_rows(self.training_env, "GameEvalCallback")
        self._trained = list(dict.fromkeys(env.row_agents[row] for row in rows))
        self._training = env._engine
        inherited = self._training.options
        self._options = {"teams": inherited.teams, "winner": inherited.winner, **self._options}
        with open_arena(self._game, len(self._starts), self._num_cpus, self._options) as arena:
            self._copies = len(self._starts[:: len(self._lineups(arena))])  # enough for one lineup
        for folder in filter(None, (self.best_model_save_path, self.log_path)):
            Path(folder).mkdir(parents=True, exist_ok=True)
        if not self.n_calls:  # a callback that has run before has its log and its best score
            self._resume()
        if self.callback_on_new_best is not None:
            self.callback_on_new_best.init_callback(self.model)

    def _resume(self) -> None:
        """Takes up the log and the best score of the run that the model continues."""
        log, best = self.log_path, self.best_model_save_path
        if not self.model.num_timesteps:
            if self.model._n_updates and best is not None and Path(best, records.BEST).exists():
                warn(
                    "the model has learned before, but its steps count from 0 again, so this run "
                    f"will replace {Path(best, records.BEST)}. To resume, pass "
                    "reset_num_timesteps=False to learn()."
                )
            return
        if log is not None and (columns := records.read_log(Path(log, records.LOG))):
            for column, stored in zip(self._columns(), columns):
                column[:] = stored
        means = [float(np.nanmean(returns)) for returns in self.evaluations_results]
        score = max(means, default=-np.inf)
        if best is not None:
            score = records.resume_best(Path(best), score)
        self.best_mean_reward = max(self.best_mean_reward, score)
        self.last_mean_reward = means[-1] if means else -np.inf

    def _columns(self) -> list[list[Any]]:
        """What the log holds, in the order of ``records.COLUMNS``."""
        scores: list[list[Any]] = [self.evaluations_results, self.evaluations_length]
        return [self.evaluations_timesteps, *scores, self._win_rates, self._draw_rates]

    def _on_step(self) -> bool:
        if self.n_calls % self.eval_freq:
            return True
        self._evaluate()
        go_on = True
        if self.last_mean_reward > self.best_mean_reward:
            self.best_mean_reward = self.last_mean_reward
            if self.best_model_save_path is not None:
                folder = Path(self.best_model_save_path)
                records.write_best(folder, self.model, self.best_mean_reward)
            go_on = self.callback_on_new_best is None or self.callback_on_new_best.on_step()
        return go_on and self._on_event()

    def _evaluate(self) -> None:
        starts, returns, lengths, results = self._starts, [], [], []
        with open_arena(self._game, self._copies, self._num_cpus, self._options) as arena:
            arena.warned = self._warned
            lineups = self._lineups(arena)[: len(starts)]
            for number, (scored, seated) in enumerate(lineups):
                for outcome, length in arena.play(seated, starts[number :: len(lineups)]):
                    means = side_means(outcome.returns, {"model": scored})
                    returns.append(means.get("model", np.nan))
                    lengths.append(length)
                    results.append(outcome._replace(learners=scored).result(arena.teams))
        self.last_mean_reward = float(np.nanmean(returns))
        figures = {"mean_reward": self.last_mean_reward, "mean_ep_length": float(np.mean(lengths))}
        if len(scored) < len(arena.teams.of) or outcome.named is not None:
            figures["win_rate"] = results.count("wins") / len(starts)
            figures["draw_rate"] = results.count("draws") / len(starts)
        self._record(figures, np.array(returns), np.array(lengths))

    def _record(self, figures: dict[str, float], returns: Array, lengths: Array) -> None:
        rates = (figures.get(name, np.nan) for name in ("win_rate", "draw_rate"))
        for column, value in zip(self._columns(), (self.num_timesteps, returns, lengths, *rates)):
            column.append(value)
        if self.log_path is not None:
            records.write_log(Path(self.log_path, records.LOG), self._columns())
        if self.verbose:
            self._print(figures, len(returns))
        for name, value in figures.items():
            self.logger.record(f"eval/{name}", value)
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)

    def _print(self, figures: dict[str, float], episodes: int) -> None:
        told = ", ".join(f"{name} {value:.2f}" for name, value in figures.items())
        line = f"{episodes} games after {self.num_timesteps} steps: {told}"
        env = self.training_env.unwrapped
        if isinstance(env, TeamEnv):
            line = f"team {env.team!r}, {line}"
        print(line)

    def _lineups(self, arena: Arena) -> list[tuple[list[Agent], Seated]]:
        """Each set of agents that the model takes in turn, and all the players seated for it."""
        teams, trained, opponent = arena.teams, self._trained, self._opponent
        teams.check(trained, "the training env")
        if opponent is None:
            opponent = self._training.opponents.given
        given = opponent
        if not isinstance(opponent, Mapping):
            given = dict.fromkeys(teams.of, opponent)
        others = {agent: given[key] for agent, key in teams.by_agent(given, "opponent").items()}
        if self._training.options.shuffle_seats:
            seatings = _dealt_seats(arena, trained)
        elif opponent is None or len(trained) < len(teams.of):
            seatings = [trained]
        elif isinstance(opponent, Mapping):
            seatings = [[agent for agent in trained if agent not in others]]
        else:
            seatings = list(teams.members.values())
        return [(scored, self._seat(arena, scored, others)) for scored in seatings]

    def _seat(self, arena: Arena, scored: list[Agent], others: Mapping[Agent, Any]) -> Seated:
        teams = arena.teams
        rest = [agent for agent in teams.of if agent not in scored]
        if idle := [agent for agent in rest if others.get(agent) is None]:
            raise ArgumentError(
                f"nobody plays {teams.shorten(idle)} in GameEvalCallback's games. Pass opponent="
                '"random", a function, another model, or a dict of these by team or agent.'
            )
        if not scored or (self._opponent is not None and not rest):
            raise ArgumentError(
                f"GameEvalCallback cannot tell the model's agents from the opponent's: {teams}. "
                f"Name the opponent's only, as in opponent={{{[*teams.of][-1]!r}: ...}}."
            )
        return arena.seat({**others, **dict.fromkeys(scored, self.model)}, self._deterministic)


def _dealt_seats(arena: Arena, trained: list[Agent]) -> list[list[Agent]]:
    """The sets of seats that ``shuffle_seats`` gives the model. Of many, a fixed sample is used."""
    spaces = {a: pair for spec in arena.specs for a, pair in zip(spec.agents, spec.spaces)}
    dealer = Dealer(arena.teams, [spaces[agent] for agent in arena.teams.of])
    rng = np.random.default_rng(0)
    deals = (dealer.deal(rng) for _ in range(8 * _MOST_SEATINGS))
    seatings = dict.fromkeys(frozenset(deal[agent] for agent in trained) for deal in deals)
    return [[a for a in arena.teams.of if a in seats] for seats in seatings][:_MOST_SEATINGS]
