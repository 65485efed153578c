"""Keeping torch's threads off the workers' cores."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback

from ..._base.options import read_count


class RolloutThreads(BaseCallback):
    """A callback that limits torch's threads during rollouts, so that the workers get the cores.

    Updates run with your own setting, which is also back after an error or Ctrl-C.

    Args:
        threads: How many threads torch may use during a rollout.

    Raises:
        ArgumentError: `threads` is below 1.
    """

    def __init__(self, threads: int = 1) -> None:
        super().__init__()
        self._threads = read_count("threads", threads, 1)
        self._saved = torch.get_num_threads()

    def _on_training_start(self) -> None:
        # SB3 tells no callback of an exception, so the model's rollout method is wrapped to restore
        # the setting. Replacing _excluded_save_params keeps the wrappers out of saved models.
        model: Any = self.model
        if "_excluded_save_params" not in vars(model):
            for name in filter(functools.partial(hasattr, model), _ROLLOUTS):
                setattr(model, name, functools.partial(_restoring, getattr(model, name)))
            model._excluded_save_params = functools.partial(_unsaved, model._excluded_save_params)

    def _on_rollout_start(self) -> None:
        self._saved = torch.get_num_threads()
        torch.set_num_threads(self._threads)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        torch.set_num_threads(self._saved)

    def _on_training_end(self) -> None:
        for name in vars(self.model).keys() & _REPLACED:
            delattr(self.model, name)


_ROLLOUTS = ("collect_rollouts", "evaluate_candidates")  # SB3's method, and that of ARS
_REPLACED = (*_ROLLOUTS, "_excluded_save_params")


def _restoring(collect_rollouts: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    threads = torch.get_num_threads()
    try:
        return collect_rollouts(*args, **kwargs)
    finally:
        torch.set_num_threads(threads)


def _unsaved(excluded: Callable[[], list[str]]) -> list[str]:
    return [*excluded(), *_REPLACED]
