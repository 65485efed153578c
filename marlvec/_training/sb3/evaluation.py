"""Scoring a model on whole games while it trains, and keeping the best."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, EventCallback

from ..._base.names import Agent
from ..._base.options import read_count
from ..._batch.spaces import Array
from ..._errors import ArgumentError, ArgumentTypeError
from ..._games.adapters.seats import Dealer
from ..._interfaces.sb3 import SB3VecEnv
from ..._runtime.recipe import Cpus
from ..evaluation.arena import Arena, open_arena
from ..evaluation.evaluate import check_deterministic, read_seeds
from ..evaluation.lineup import Lineup
from .team_envs import TeamEnv

Folder = str | os.PathLike[str] | None

_MOST_PLACES = 16
_MODEL = object()  # the side that the model plays, whose name no team can have


class GameEvalCallback(EventCallback):
    """SB3's ``EvalCallback``, counting whole games where that one counts rows.

    The model plays the agents that it trains, on the same games each time. It logs
    ``eval/mean_reward`` (the mean return of those agents) and ``eval/mean_ep_length``, and against
    an opponent ``eval/win_rate`` and ``eval/draw_rate``.

    Args:
        game: As for :func:`marlvec.evaluate`, and so are ``games``, ``seed``, ``num_cpus``,
            ``deterministic`` and the options.
        opponent: Plays the other agents. By default it is the training env's. If the model trains
            every agent, or its seats are shuffled, it takes each seat in turn against this one.
        eval_freq: Steps of the vector env from one evaluation to the next.
        best_model_save_path: A folder for ``best_model.zip``, and for ``best_vecnormalize.pkl``.
        log_path: A folder for ``evaluations.npz``.
        callback_on_new_best: Runs after each new best score, and may stop the training.
        callback_after_eval: Likewise, after each evaluation.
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
        seed: int = 1_000_000,  # far from the seeds of the training copies
        num_cpus: Cpus = 0,
        deterministic: bool = True,
        verbose: int = 1,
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
        self._game, self._opponent, self._seeds = game, opponent, read_seeds(seed, games)
        self._num_cpus, self._deterministic, self._options = num_cpus, deterministic, options

    def _init_callback(self) -> None:
        """Finds what is wrong now, and not after the first hour of training."""
        env = self.training_env.unwrapped
        if not isinstance(env, SB3VecEnv | TeamEnv):
            raise ArgumentTypeError(
                f"GameEvalCallback needs a marlvec env, but the model has a {type(env).__name__}. "
                'Use marlvec.concat_vec_envs(..., base_class="stable_baselines3").'
            )
        self._trained = list(dict.fromkeys(env.row_agents))
        self._training = (env._games if isinstance(env, TeamEnv) else env)._engine
        self._options = {"teams": self._training.options.teams, **self._options}
        with open_arena(self._game, len(self._seeds), self._num_cpus, self._options) as arena:
            for lineup in self._lineups(arena):
                arena.seat(lineup, self._deterministic)
        for folder in filter(None, (self.best_model_save_path, self.log_path)):
            Path(folder).mkdir(parents=True, exist_ok=True)
        if self.callback_on_new_best is not None:
            self.callback_on_new_best.init_callback(self.model)

    def _on_step(self) -> bool:
        if self.n_calls % self.eval_freq:
            return True
        self._evaluate()
        go_on = True
        if self.last_mean_reward > self.best_mean_reward:
            self.best_mean_reward = self.last_mean_reward
            self._save_best()
            go_on = self.callback_on_new_best is None or self.callback_on_new_best.on_step()
        return go_on and self._on_event()

    def _evaluate(self) -> None:
        seeds = self._seeds
        with open_arena(self._game, len(seeds), self._num_cpus, self._options) as arena:
            lineups = self._lineups(arena)[: len(seeds)]
            results = [
                arena.play(lineup, seeds[turn :: len(lineups)], self._deterministic)
                for turn, lineup in enumerate(lineups)
            ]
        returns = np.concatenate([result.returns[_MODEL] for result in results])
        lengths = np.concatenate([result.lengths for result in results])
        self.last_mean_reward = float(np.nanmean(returns))
        figures = {"mean_reward": self.last_mean_reward, "mean_ep_length": float(lengths.mean())}
        if len(lineups[0].sides) > 1:
            figures["win_rate"] = sum(result.wins[_MODEL] for result in results) / len(seeds)
            figures["draw_rate"] = sum(result.draws for result in results) / len(seeds)
        self._record(figures, returns, lengths)

    def _record(self, figures: dict[str, float], returns: Array, lengths: Array) -> None:
        self.evaluations_timesteps.append(self.num_timesteps)
        self.evaluations_results.append(returns)
        self.evaluations_length.append(lengths)
        if self.log_path is not None:
            np.savez(
                Path(self.log_path, "evaluations.npz"),
                timesteps=self.evaluations_timesteps,
                results=self.evaluations_results,
                ep_lengths=self.evaluations_length,
            )
        if self.verbose:
            told = ", ".join(f"{name} {value:.2f}" for name, value in figures.items())
            print(f"{len(returns)} games after {self.num_timesteps} steps: {told}")
        for name, value in figures.items():
            self.logger.record(f"eval/{name}", value)
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)

    def _save_best(self) -> None:
        if self.best_model_save_path is not None:
            self.model.save(Path(self.best_model_save_path, "best_model.zip"))
            if (normalizer := self.model.get_vec_normalize_env()) is not None:
                normalizer.save(os.path.join(self.best_model_save_path, "best_vecnormalize.pkl"))

    def _lineups(self, arena: Arena) -> list[Lineup]:
        """One for each place that the model takes."""
        teams, trained, opponent = arena.teams, self._trained, self._opponent
        teams.check(trained, "the training env")
        if opponent is None:
            opponent = self._training.opponents.given
        given = opponent if isinstance(opponent, Mapping) else dict.fromkeys(teams.of, opponent)
        others = {agent: given[key] for agent, key in teams.by_agent(given, "opponent").items()}
        if self._training.options.shuffle_seats:
            places = _dealt_places(arena, trained)
        elif opponent is None or len(trained) < len(teams.of):
            places = [trained]
        elif isinstance(opponent, Mapping):
            places = [[agent for agent in trained if agent not in others]]
        else:
            places = list(teams.members.values())
        return [self._lineup(arena, own, others) for own in places]

    def _lineup(self, arena: Arena, own: list[Agent], others: Mapping[Agent, Any]) -> Lineup:
        teams = arena.teams
        rest = [agent for agent in teams.of if agent not in own]
        if idle := [agent for agent in rest if others.get(agent) is None]:
            raise ArgumentError(
                f"nobody plays {teams.shorten(idle)} in GameEvalCallback's games. Pass opponent="
                '"random", a function, another model, or a dict of these by team or agent.'
            )
        if not own or (self._opponent is not None and not rest):
            raise ArgumentError(
                f"GameEvalCallback cannot tell the model's agents from the opponent's: {teams}. "
                f"Name the opponent's only, as in opponent={{{[*teams.of][-1]!r}: ...}}."
            )
        sides: dict[Hashable, list[Agent]] = {_MODEL: own}
        for agent in rest:
            sides.setdefault(teams.of[agent], []).append(agent)
        return Lineup(sides, {**others, **dict.fromkeys(own, self.model)})


def _dealt_places(arena: Arena, trained: list[Agent]) -> list[list[Agent]]:
    """The sets of seats that ``shuffle_seats`` deals the model; of many, always the same few."""
    spaces = {a: pair for spec in arena.specs for a, pair in zip(spec.agents, spec.spaces)}
    dealer = Dealer(arena.teams, [spaces[agent] for agent in arena.teams.of])
    rng = np.random.default_rng(0)
    deals = (dealer.deal(rng) for _ in range(8 * _MOST_PLACES))
    places = dict.fromkeys(frozenset(deal[agent] for agent in trained) for deal in deals)
    return [[a for a in arena.teams.of if a in place] for place in places][:_MOST_PLACES]
