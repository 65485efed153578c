"""Running a function in a worker, where a game that hangs or crashes takes only that along."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from gymnasium import spaces

from .._api.concat import concat_vec_envs

Run = Callable[..., Any]  # run(function, *args) returns function(*args)


def run_here(function: Callable[..., Any], *args: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # every trial would repeat them
        try:
            return function(*args)
        except SystemExit as stop:  # or it would pass for a crash, at no particular place
            told = " ".join(
                [f"the game called sys.exit({stop.code!r}).", *getattr(stop, "__notes__", ())]
            )
            raise RuntimeError(told).with_traceback(stop.__traceback__) from None


class _Errand:
    """The least that passes for a game, so that a worker can be asked to run a function."""

    observation_space = action_space = spaces.Discrete(1)
    reset = step = None
    run = staticmethod(run_here)

    def begin(self, function: Callable[..., Iterator[Any]], *args: Any) -> None:
        self._stages = function(*args)

    def go_on(self) -> Any:
        return run_here(next, self._stages, None)


@contextlib.contextmanager
def worker(timeout: float, start_method: str = "spawn") -> Iterator[Run]:
    """A worker like any other, in which each function has ``timeout`` seconds."""
    with concat_vec_envs(_Errand, 1, 2, timeout=timeout, start_method=start_method) as host:
        yield lambda function, *args: host.env_method("run", function, *args)[0]


def run_in_stages(timeout: float, function: Callable[..., Iterator[Any]], *args: Any) -> Any:
    """The last thing that ``function`` yields in a worker. It has ``timeout`` seconds for each."""
    with concat_vec_envs(_Errand, 1, 2, timeout=timeout, start_method="spawn") as host:
        host.env_method("begin", function, *args)
        last = None
        while (stage := host.env_method("go_on")[0]) is not None:
            last = stage
        return last
