"""Training a model for each team, each by its own ``learn``."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from stable_baselines3.common import callbacks as sb3_callbacks
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import MaybeCallback

from ..._base.names import Agent
from ..._base.options import read_count
from ..._errors import (
    ArgumentError,
    ArgumentTypeError,
    MissingPackageError,
    OrderError,
    add_note,
    warn,
)
from .log_names import folder_name, log_names
from .team_envs import RESET, STEP, SharedCopies, TeamEnv
from .turn_lock import Stopped, TurnLock

Models = Mapping[Any, BaseAlgorithm]


def learn_together(
    models: Models,
    steps: int,
    callbacks: Mapping[Any, MaybeCallback] | None = None,
    progress_bar: bool = False,
) -> None:
    """Trains each team's model on its env from [`team_envs`][marlvec.sb3.team_envs].

    Each model runs its own `learn` in a thread. The threads take turns in a fixed order, so a
    seeded run repeats. The copies step in the calling thread.

    | subject | behaviour |
    |---|---|
    | Another call | Goes on, as `learn(reset_num_timesteps=False)` does. |
    | Episodes under way | Go on too, unless the last call was cut short or a model was replaced. |
    | A callback that returns `False` | Stops every model after that step. |
    | An error | Stops every model, and is raised with a note that names the team or copy. |
    | Ctrl-C | Stops every model after the update under way. A second Ctrl-C does not wait. |
    | TensorBoard | Each run is named after its team, with `_` for what a path cannot hold. |

    Args:
        models: An SB3 model for each team, made on that team's env or on wrappers around it.
        steps: Steps of the game, summed over the copies and rounded up to a whole number for each.
            A model's `num_timesteps` grows by one for each of its rows. Rollouts may differ in
            length. An on-policy model drops one that is unfinished at the end, so make `steps` a
            multiple of `n_steps * num_vec_envs`.
        callbacks: By team, what `model.learn` takes.
        progress_bar: Whether to show one bar for the whole run, which counts `steps`. It needs
            tqdm and rich, as SB3's does.

    Raises:
        ArgumentError: A team has no model, or a model has another env than its team's.
        ArgumentTypeError: A model or a callback is not SB3's.
        MissingPackageError: `progress_bar` is set, and tqdm or rich is not installed.
        OrderError: A call is already running on these envs, or one of them was reset in training.

    Warns:
        MarlvecWarning: `steps` is too few for a model to finish one rollout.

    Example:
        >>> from stable_baselines3 import PPO
        >>> with marlvec.sb3.team_envs(marlvec.mpe.simple_tag(), 2) as envs:
        ...     models = {t: PPO("MlpPolicy", envs[t], n_steps=8, batch_size=16) for t in envs}
        ...     marlvec.sb3.learn_together(models, 16)
        >>> models["adversary"].num_timesteps, models["agent"].num_timesteps
        (48, 16)
    """
    shared = _find_shared(models)
    steps_each = math.ceil(read_count("steps", steps, 1) / shared.num_copies)
    by_team = _read_callbacks(callbacks, list(shared.views))
    models = {team: models[team] for team in shared.views}  # the order of turns
    _warn_of_idle_models(models, steps_each, shared.num_copies)
    _await_last_call(shared)
    with _progress(steps_each, shared.num_copies, shown=progress_bar) as on_step:
        _run(shared, models, by_team, steps_each, on_step)


def _run(
    shared: SharedCopies,
    models: Models,
    by_team: Mapping[Agent, _Callbacks],
    steps_each: int,
    on_step: Callable[[], object],
) -> None:
    shared.set_stand_ins(models)

    # A model goes on from its last observation. If any model's is out of date, all must reset.
    seen, shared.last_observations = shared.last_observations, []
    if not seen or any(model._last_obs is not last for model, last in zip(models.values(), seen)):
        for model in models.values():
            model._last_obs = None
    threads = torch.get_num_threads()
    device = -1  # which torch.cuda.set_device ignores
    if torch.cuda.is_initialized():
        device = torch.cuda.current_device()
    runs = log_names(models, folder_name)
    shared.locks = {
        team: TurnLock(
            f"marlvec team {team}",
            functools.partial(
                _learn, model, runs[team], steps_each, by_team[team], threads, device
            ),
        )
        for team, model in models.items()
    }
    try:
        _play(shared, steps_each, on_step)
    finally:
        _stop(shared.locks)
        torch.set_num_threads(threads)  # each RolloutThreads may have restored another's setting
    for team, lock in shared.locks.items():
        _raise_error_of(team, lock)
    if not any(callback.said_stop for callback in by_team.values()):
        shared.last_observations = [model._last_obs for model in models.values()]


def _learn(
    model: Any, run: str, steps_each: int, callback: _Callbacks, threads: int, device: int
) -> None:
    torch.set_num_threads(threads)  # torch keeps both settings for each thread
    torch.cuda.set_device(device)
    try:
        model.learn(
            steps_each * model.n_envs,
            callback=callback,
            tb_log_name=run,
            reset_num_timesteps=not model.num_timesteps,
        )
    except Stopped:
        if callback.begun:
            callback.on_training_end()


def _play(shared: SharedCopies, steps_left: int, on_step: Callable[[], object]) -> None:
    """Gives each model its turn, then does what all have asked. It stops when any loop ends."""
    answer = None
    while True:
        requests = {}
        for team, lock in shared.locks.items():
            requests[team] = lock.resume(answer)
            _raise_error_of(team, lock)
        asked = set(requests.values())
        if None in asked or not steps_left:
            return
        if asked == {STEP}:
            answer = shared.step(None)  # type: ignore[arg-type]
            steps_left -= 1
            on_step()
        elif asked == {RESET}:
            shared.reset()
        else:
            raise OrderError(
                f"the env of {[team for team in requests if requests[team] == RESET]} was reset "
                "during training, which would cut the other teams' episodes short. If a callback "
                "evaluates on it, use marlvec.sb3.GameEvalCallback, which has games of its own."
            )


@contextlib.contextmanager
def _progress(steps_each: int, copies: int, *, shown: bool) -> Iterator[Callable[[], object]]:
    """Gives a function to call after each step of the copies."""
    if not shown:
        yield lambda: None
        return
    make_bar = vars(sb3_callbacks)["tqdm"]  # the bar of model.learn
    if make_bar is None:
        raise MissingPackageError("progress_bar needs tqdm and rich. Run: pip install tqdm rich")
    with make_bar(total=steps_each * copies) as bar:
        yield lambda: bar.update(copies)
        bar.refresh()


def _raise_error_of(team: Agent, lock: TurnLock) -> None:
    if (error := lock.error) is not None:
        add_note(error, f"Raised while team {team!r} was learning.")
        raise error


def _stop(locks: Mapping[Agent, TurnLock]) -> None:
    """An update that is under way ends first, unless a second Ctrl-C cuts the wait short."""
    try:
        for lock in sorted(locks.values(), key=lambda lock: lock.is_paused):
            lock.stop()
            lock.join()
    finally:
        for lock in locks.values():
            lock.stop()


def _await_last_call(shared: SharedCopies) -> None:
    """After a second Ctrl-C, a thread of the last call may still be in its update."""
    for lock in shared.locks.values():
        if lock.is_alive and not lock.is_stopping:
            raise OrderError(
                "learn_together is already running on these games. Wait for it to return, or make "
                "new games with team_envs."
            )
    for lock in shared.locks.values():
        lock.join()


class _Callbacks(CallbackList):
    """A model's callbacks. It notes whether they began, since a stopped loop must end them."""

    begun = False
    said_stop = False  # SB3 then leaves the loop before the model has noted the last observation

    def _on_training_start(self) -> None:
        super()._on_training_start()
        self.begun = True

    def _on_step(self) -> bool:
        self.said_stop = not super()._on_step()
        return not self.said_stop


# Reading the arguments.


def _find_shared(models: Models) -> SharedCopies:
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
            found = "no env" if view is None else "another env"
            raise ArgumentError(
                f"the model of team {team!r} has {found}, and needs one from team_envs. Make it "
                f"with envs[{team!r}], or load it with env=envs[{team!r}]."
            )
        if view.team != team:
            raise ArgumentError(
                f"models[{team!r}] was made with the env of team {view.team!r}. Give each of "
                f"{list(view._shared.views)} a model of its own, made with that team's env."
            )
        views[team] = view
    shared, *others = {view._shared for view in views.values()}
    if others:
        raise ArgumentError(
            "the models' envs come from different calls to team_envs, so they share no games. Call "
            "it once, and make every model with an env from that dict."
        )
    if missing := [team for team in shared.views if team not in models]:
        raise ArgumentError(
            f"there is no model for {missing}. Add one for each, or pass "
            f"learners={list(models)} and an opponent to team_envs."
        )
    shared._engine.require()
    return shared


def _read_callbacks(callbacks: Any, teams: list[Agent]) -> dict[Agent, _Callbacks]:
    if callbacks is None:
        callbacks = {}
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
        listed = _as_list(callbacks.get(team))
        for each in listed:
            if isinstance(each, BaseCallback) and owners.setdefault(id(each), team) != team:
                raise ArgumentError(
                    f"teams {owners[id(each)]!r} and {team!r} have the same {type(each).__name__}, "
                    "but a callback serves one model. Make one for each team."
                )
        by_team[team] = _Callbacks([_as_callback(each, team) for each in listed])
    return by_team


def _as_list(given: Any) -> list[Any]:
    if given is None:
        return []
    if isinstance(given, list | tuple):
        return list(given)
    return [given]


def _as_callback(given: Any, team: Agent) -> BaseCallback:
    if isinstance(given, BaseCallback):
        return given
    if callable(given) and not isinstance(given, type):
        return ConvertCallback(given)
    raise ArgumentTypeError(
        f"the callbacks of team {team!r} must be instances of SB3's BaseCallback, or "
        f"functions (locals, globals) -> bool, but one is {given!r:.100}."
    )


def _warn_of_idle_models(models: Models, steps_each: int, copies: int) -> None:
    for team, model in models.items():
        if isinstance(model, OnPolicyAlgorithm) and model.n_steps > steps_each:
            warn(
                f"team {team!r} will learn nothing: one rollout of its model takes "
                f"{model.n_steps * copies} steps (n_steps={model.n_steps} in each of {copies} "
                "copies), and an unfinished rollout is dropped. Raise steps, or lower n_steps."
            )
