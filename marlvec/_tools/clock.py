"""Timing a game from inside, wherever its copy lives."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter
from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper
from pettingzoo.utils.conversions import aec_to_parallel_wrapper

from .._games.arrays.game import ArrayGame
from .needs import Source, converted

_ATTRIBUTE = "marlvec_clock"


def with_clock(source: Source) -> Any:
    """A game from ``source`` that adds up the seconds spent in its own methods."""
    game = converted(source())  # PettingZoo's conversion counts as the game's time
    # A MarkovVectorEnv is unwrapped, so its own methods never run.
    markov = type(game).__name__ == "MarkovVectorEnv"
    stepped = game.par_env if markov else game
    if isinstance(stepped, aec_to_parallel_wrapper):  # with methods replaced, it gets no shortcuts
        stepped = BaseParallelWrapper(stepped)
        if markov:
            game.par_env = stepped
        else:
            game = stepped
    clock = [os.getpid(), 0.0]
    setattr(stepped, _ATTRIBUTE, clock)
    methods = ["reset", "step"]
    if isinstance(stepped, AECEnv | ArrayGame):
        methods.append("observe")
    for name in methods:
        setattr(stepped, name, _timed(getattr(stepped, name), clock))
    return game


def _timed(method: Callable[..., Any], clock: list[Any]) -> Callable[..., Any]:
    def timed(*args: Any, **kwargs: Any) -> Any:
        before, start = clock[1], perf_counter()
        result = method(*args, **kwargs)
        clock[1] = before + perf_counter() - start  # not +=, as one timed method may call another
        return result

    return timed


def seconds_by_process(env: Any) -> dict[int, float]:
    """How long each process has spent inside the games of a vector env."""
    by_copy = dict(zip(env.row_copies.tolist(), env.get_attr(_ATTRIBUTE)))
    if env._engine.steps_as_one:  # the copies of a process share one object, and its clock
        return dict(by_copy.values())
    totals: dict[int, float] = defaultdict(float)
    for pid, seconds in by_copy.values():
        totals[pid] += seconds
    return totals
