"""Training a model for each team, each by its own ``learn``."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback

from ..._base.names import Agent
from ..._base.options import read_count
from ..._errors import ArgumentError, ArgumentTypeError, OrderError, add_note, warn
from .baton import Runner, Stopped
from .team_envs import RESET, STEP, SharedGames, TeamEnv

Models = Mapping[Any, BaseAlgorithm]


def learn_together(
    models: Models, steps: int, callbacks: Mapping[Any, MaybeCallback] | None = None
) -> None:
    """Trains each team's model on its env from :func:`team_envs`. A second call goes on.

    Args:
        models: An SB3 model for each team, made on that team's env or on wrappers around it.
        steps: Steps of the games, summed over the copies. In each, every team acts.
        callbacks: By team, what ``model.learn`` takes. One that stops its model stops them all.
    """
    games = _find_games(models)
    rounds = math.ceil(read_count("steps", steps, 1) / games.num_copies)
    by_team = _read_callbacks(callbacks, list(games.views))
    models = {team: models[team] for team in games.views}  # the order of turns
    _warn_of_idle_models(models, rounds, games.num_copies)
    _await_last_call(games)
    games.seat(models)

    # A model goes on from its last observation, so all must hold the games' latest, or all reset.
    seen, games.in_step = games.in_step, []
    if not seen or any(model._last_obs is not last for model, last in zip(models.values(), seen)):
        for model in models.values():
            model._last_obs = None
    threads = torch.get_num_threads()
    device = torch.cuda.current_device() if torch.cuda.is_initialized() else -1
    games.runners = {
        team: Runner(
            f"marlvec team {team}",
            functools.partial(_learn, model, team, rounds, by_team[team], threads, device),
        )
        for team, model in models.items()
    }
    try:
        _play(games, rounds)
    finally:
        _stop(games.runners)
        torch.set_num_threads(threads)  # each RolloutThreads may have restored another's setting
    for team, runner in games.runners.items():
        _raise_error_of(team, runner)
    if not any(callback.said_stop for callback in by_team.values()):
        games.in_step = [model._last_obs for model in models.values()]


def _learn(
    model: Any, team: Agent, rounds: int, callback: _Watched, threads: int, device: int
) -> None:
    torch.set_num_threads(threads)  # these two belong to a thread
    torch.cuda.set_device(device)
    try:
        model.learn(
            rounds * model.n_envs,
            callback=callback,
            tb_log_name=str(team),
            reset_num_timesteps=not model.num_timesteps,
        )
    except Stopped:
        if callback.begun:
            callback.on_training_end()


def _play(games: SharedGames, rounds: int) -> None:
    """Gives each model its turn, then does what all have asked, until one has had enough."""
    answer = None
    while True:
        requests = {}
        for team, runner in games.runners.items():
            requests[team] = runner.resume(answer)
            _raise_error_of(team, runner)
        asked = set(requests.values())
        if None in asked or not rounds:
            return
        if asked == {STEP}:
            answer, rounds = games.step(None), rounds - 1  # type: ignore[arg-type]
        elif asked == {RESET}:
            games.reset()
        else:
            raise OrderError(
                f"the env of {[team for team in requests if requests[team] == RESET]} was reset "
                "during training, which would cut the other teams' games short. If a callback "
                "evaluates on it, use marlvec.sb3.GameEvalCallback, which has games of its own."
            )


def _raise_error_of(team: Agent, runner: Runner) -> None:
    if (error := runner.error) is not None:
        add_note(error, f"Raised while team {team!r} was learning.")
        raise error


def _stop(runners: Mapping[Agent, Runner]) -> None:
    """An update that is under way ends first, unless a second Ctrl-C cuts the wait short."""
    try:
        for runner in sorted(runners.values(), key=lambda runner: runner.is_paused):
            runner.dismiss()
            runner.join()
    finally:
        for runner in runners.values():
            runner.dismiss()


def _await_last_call(games: SharedGames) -> None:
    for runner in games.runners.values():
        if runner.is_alive and not runner.is_dismissed:
            raise OrderError(
                "learn_together is already running on these games. Wait for it to return, or make "
                "new games with team_envs."
            )
    for runner in games.runners.values():
        runner.join()


class _Watched(CallbackList):
    """A model's callbacks. SB3 tells them of the end only if the loop ends by itself."""

    begun = False
    said_stop = False  # SB3 then leaves the loop before the model has noted the last observation

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self.begun = True

    def _on_step(self) -> bool:
        self.said_stop = not super()._on_step()
        return not self.said_stop


# Reading the arguments.


def _find_games(models: Models) -> SharedGames:
    if not isinstance(models, Mapping) or not models:
        raise ArgumentTypeError(
            f"models must be a dict with an SB3 model for each team, but it is {models!r:.100}."
        )
    views = {}
    for team, model in models.items():
        if not isinstance(model, BaseAlgorithm):
            raise ArgumentTypeError(
                f"team {team!r} needs an SB3 model, but has {model!r:.100}. For a team that does "
                "not learn, pass learners=[...] and opponent=... to team_envs."
            )
        view = model.env and model.env.unwrapped
        if not isinstance(view, TeamEnv):
            raise ArgumentError(
                f"the model of team {team!r} has {'no env' if view is None else 'another env'}, "
                f"and needs one from team_envs. Make it with envs[{team!r}], or load it with "
                f"env=envs[{team!r}]."
            )
        if view.team != team:
            raise ArgumentError(
                f"models[{team!r}] was made with the env of team {view.team!r}. Give each of "
                f"{list(view._games.views)} a model of its own, made with that team's env."
            )
        views[team] = view
    games, *others = {view._games for view in views.values()}
    if others:
        raise ArgumentError(
            "the models' envs come from different calls to team_envs, so they share no games. Call "
            "it once, and make every model with an env from that dict."
        )
    if missing := [team for team in games.views if team not in models]:
        raise ArgumentError(
            f"there is no model for {missing}. Add one for each, or pass "
            f"learners={list(models)} and an opponent to team_envs."
        )
    games._engine.require()
    return games


def _read_callbacks(callbacks: Any, teams: list[Agent]) -> dict[Agent, _Watched]:
    callbacks = {} if callbacks is None else callbacks
    if not isinstance(callbacks, Mapping):
        raise ArgumentTypeError(
            f"callbacks must be a dict by team, as in {{{teams[0]!r}: callback}}, but it is "
            f"{callbacks!r:.100}."
        )
    if unknown := [team for team in callbacks if team not in teams]:
        raise ArgumentError(f"there are callbacks for {unknown}, but the teams are {teams}.")
    owners: dict[int, Agent] = {}
    by_team = {}
    for team in teams:
        given = callbacks.get(team)
        listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
        for each in listed:
            if not (isinstance(each, BaseCallback) or callable(each)) or isinstance(each, type):
                raise ArgumentTypeError(
                    f"the callbacks of team {team!r} must be instances of SB3's BaseCallback, or "
                    f"functions (locals, globals) -> bool, but one is {each!r:.100}."
                )
            if isinstance(each, BaseCallback) and owners.setdefault(id(each), team) != team:
                raise ArgumentError(
                    f"teams {owners[id(each)]!r} and {team!r} have the same {type(each).__name__}, "
                    "but a callback serves one model. Make one for each team."
                )
        by_team[team] = _Watched(
            [each if isinstance(each, BaseCallback) else ConvertCallback(each) for each in listed]
        )
    return by_team


def _warn_of_idle_models(models: Models, rounds: int, copies: int) -> None:
    for team, model in models.items():
        if isinstance(model, OnPolicyAlgorithm) and model.n_steps > rounds:
            warn(
                f"team {team!r} will learn nothing: one rollout of its model takes "
                f"{model.n_steps * copies} steps (n_steps={model.n_steps} in each of {copies} "
                "copies), and an unfinished rollout is dropped. Raise steps, or lower n_steps."
            )
