"""The keyword options of ``concat_vec_envs``, checked."""

from __future__ import annotations

import difflib
import numbers
import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from .._errors import ArgumentError, ArgumentTypeError
from .names import Agent, GivenTeams, Winner
from .needs import AutoresetMode, Needs

_FOR_WORKERS = (
    "start_method",
    "worker_init",
    "worker_env",
    "worker_threads",
    "allow_duplicate_omp",
    "timeout",
    "start_timeout",
    "max_restarts",
)


@dataclass(frozen=True)
class Options:
    black_death: bool = False
    learners: tuple[Agent, ...] | None = None
    opponent: Any = None
    teams: GivenTeams = None
    shuffle_seats: bool = False
    winner: Winner | None = None
    episode_statistics: bool = False
    autoreset_mode: Any = None
    copy: bool = True
    separate_generators: bool = True
    pure_observe: bool | None = None
    start_method: str = "spawn"
    worker_init: Callable[[], Any] | None = None
    worker_env: Mapping[str, str] | None = None
    worker_threads: int | None = 1
    allow_duplicate_omp: bool = False
    timeout: float | None = None
    start_timeout: float | None = 300
    max_restarts: int = 0
    restart_on: tuple[type[Exception], ...] = ()
    backend: str = "local"
    ray_options: Mapping[str, Any] | None = None

    @property
    def same_step_reset(self) -> bool:
        return self.autoreset_mode is AutoresetMode.SAME_STEP

    @property
    def batches_held(self) -> int:
        """How many times the caller holds the batch in memory."""
        count = 1
        if self.copy:
            count += 1  # the results that are copied out of it
        if self.max_restarts:
            count += 1  # the last good rows
        return count

    def for_workers(self) -> list[str]:
        """The options in use that only a worker can honour."""
        return [name for name in _FOR_WORKERS if getattr(self, name) != getattr(Options, name)]


def read_count(name: str, value: Any, least: int, hint: str = "") -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ArgumentTypeError(f"{name} must be a whole number{hint}, but it is {value!r}.")
    if int(value) < least:
        raise ArgumentError(f"{name} must be at least {least}{hint}, but it is {value}.")
    return int(value)


def read_options(given: Mapping[str, Any], needs: Needs) -> Options:
    names = [field.name for field in fields(Options)]
    for name in given:
        if name not in names:
            if close := difflib.get_close_matches(name, names, 1):
                hint = f"Did you mean {close[0]!r}?"
            else:
                hint = f"The options: {', '.join(names)}."
            raise ArgumentTypeError(f"there is no option {name!r}. {hint}")
    values = dict(given)
    if given.get("black_death") is None:
        values["black_death"] = needs.black_death
    values["autoreset_mode"] = _read_autoreset_mode(given.get("autoreset_mode"), needs)
    if given.get("learners") is not None:
        values["learners"] = _read_names("learners", given["learners"])
    values["teams"] = _read_teams(given.get("teams"))
    values["worker_env"] = _read_worker_env(given.get("worker_env"))
    values["restart_on"] = _read_restart_on(given.get("restart_on", ()))
    options = Options(**values)
    _check_values(options)
    _check_combinations(options, needs)
    return options


def check_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ArgumentError(f"{name} must be one of {listed}, but it is {value!r}.")


def _read_autoreset_mode(mode: Any, needs: Needs) -> Any:
    if mode is None:
        return AutoresetMode(needs.reset_modes[0])
    known = [each.value for each in AutoresetMode]
    spelled = str(getattr(mode, "value", mode)).lower().replace("_", "").replace("-", "")
    name = next((name for name in known if name.lower() == spelled), mode)
    check_choice("autoreset_mode", name, known)
    if name not in needs.reset_modes:
        raise ArgumentError(
            f"base_class={needs.base_class!r} always has autoreset_mode={needs.reset_modes[0]!r}. "
            f'For {name!r}, use base_class="gymnasium_v1" or "pettingzoo".'
        )
    return AutoresetMode(name)


def _read_restart_on(kinds: Any) -> tuple[type[Exception], ...]:
    listed = tuple(kinds) if isinstance(kinds, list | tuple | set) else (kinds,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in listed):
        raise ArgumentTypeError(
            f"restart_on must list classes of Exception, as in (ConnectionError,), but it is "
            f"{kinds!r}."
        )
    return listed


def _read_names(what: str, given: Any) -> tuple[Agent, ...]:
    names = (given,) if isinstance(given, str) else given
    if not isinstance(names, Iterable) or not (names := tuple(names)):
        raise ArgumentError(f"{what} must list at least one agent, but it is {given!r}.")
    if not all(isinstance(name, Hashable) for name in names):
        raise ArgumentTypeError(f"{what} must list names of agents or teams, but it is {given!r}.")
    return names


def _read_teams(teams: Any) -> GivenTeams:
    if teams is None:
        return None
    if not isinstance(teams, Mapping):
        raise ArgumentTypeError(
            'teams must map names to lists of agents, as in {"red": ["a", "b"], "blue": ["c"]}, '
            f"but it is {teams!r}."
        )
    return {team: _read_names(f"team {team!r}", agents) for team, agents in teams.items()}


def _read_worker_env(variables: Any) -> dict[str, str] | None:
    if variables is None:
        return None
    if not isinstance(variables, Mapping) or not all(
        isinstance(name, str) and isinstance(value, str | int | os.PathLike)
        for name, value in variables.items()
    ):
        raise ArgumentTypeError(f"worker_env must map names to strings, but it is {variables!r}.")
    return {name: str(value) for name, value in variables.items()} or None


def _check_values(options: Options) -> None:
    for name in (field.name for field in fields(Options) if field.type == "bool"):
        if (flag := getattr(options, name)) not in (True, False):
            raise ArgumentTypeError(f"{name} must be True or False, but it is {flag!r}.")
    if (claim := options.pure_observe) not in (None, True, False):
        raise ArgumentTypeError(f"pure_observe must be None, True or False, but it is {claim!r}.")
    for name in ("timeout", "start_timeout"):
        limit = getattr(options, name)
        if limit is not None and not (isinstance(limit, numbers.Real) and float(limit) > 0):
            raise ArgumentError(f"{name} must be None or seconds above 0, but it is {limit!r}.")
    read_count("max_restarts", options.max_restarts, 0)
    if options.worker_threads is not None:
        read_count("worker_threads", options.worker_threads, 1, ", or None")
    for name in ("worker_init", "winner"):
        if (function := getattr(options, name)) is not None and not callable(function):
            raise ArgumentTypeError(f"{name} must be callable, but it is {function!r}.")
    if not isinstance(options.ray_options, Mapping | None):
        raise ArgumentTypeError(f"ray_options must be a dict, but it is {options.ray_options!r}.")
    check_choice("start_method", options.start_method, ("spawn", "fork"))


def _check_combinations(options: Options, needs: Needs) -> None:
    if options.start_method == "fork" and not hasattr(os, "fork"):
        raise ArgumentError('this system has no fork: leave out start_method="fork".')
    if not options.copy and needs.keeps_observations:
        raise ArgumentError(
            f"copy=False would corrupt the training data of base_class={needs.base_class!r}, "
            "whose trainers keep each observation past the next step. Leave the option out."
        )
    if options.opponent is not None and options.learners is None:
        raise ArgumentError("opponent plays the agents that are not learners: pass learners=[...].")
    if options.shuffle_seats and options.learners is None:
        raise ArgumentError("shuffle_seats deals the learners' seats: pass learners=[...].")
    if options.restart_on and not options.max_restarts:
        raise ArgumentError(
            "each error in restart_on uses up one of max_restarts, which is 0. Pass "
            "max_restarts=10, say."
        )
