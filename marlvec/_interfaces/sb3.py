"""Stable-Baselines3's ``VecEnv``."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, tile_images

from .._data.snapshot import Info
from .._data.spaces import Array
from .._engine.seeds import random_seed
from .._errors import warn
from .._shard import Report
from .base import BaseVecEnv
from .torch_threads import TorchThreads

Step = tuple[Any, Array, Array, list[Info]]


class SB3VecEnv(BaseVecEnv, VecEnv):
    """What ``concat_vec_envs(..., base_class="stable_baselines3")`` returns."""

    __module__ = "marlvec.sb3"  # stored pickles name the public path

    def __init__(self) -> None:
        raise TypeError('use marlvec.concat_vec_envs(..., base_class="stable_baselines3")')

    def _describe(self) -> None:
        super()._describe()
        metadata, group = self.metadata, self._group
        # Copies, since VecNormalize edits spaces in place.
        spaces = copy.deepcopy((group.observations.space, group.actions.space))
        VecEnv.__init__(self, self.num_envs, *spaces)
        self.metadata = {**self.metadata, **metadata}  # VecVideoRecorder reads render_fps
        self.reset_infos = self._rows.reset_infos
        self._torch_threads = TorchThreads(self._engine.crew)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seeds the next reset: copy i with ``seed + i``. Returns the seed of each row's copy."""
        seeds = self._running().seeds.spread(random_seed() if seed is None else seed)
        self._seeds = [seeds[index] for index in self._rows.copies_at(None)]
        return list(self._seeds)

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        """Sets the options of the next reset: one dict, or a list with one a row or one a copy."""
        if isinstance(options, list | tuple):
            by_copy = self._rows.one_per_copy(options, "options")
        else:
            by_copy = [options or {}] * self.num_copies
        self._options = copy.deepcopy([by_copy[index] for index in self._rows.copies_at(None)])

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Starts new games, and leaves their infos in ``reset_infos``."""
        engine = self._running()
        if seed is not None:
            self.seed(seed)
        if options is not None:
            self.set_options(options)
        firsts = enumerate(engine.batch.starts[:-1])
        report = engine.reset({i: (self._seeds[r], self._options[r] or None) for i, r in firsts})
        self._reset_seeds()
        self._reset_options()
        return self._results(report)[0]

    def step_async(self, actions: Any) -> None:
        self._torch_threads.begin_step(super().step_async, actions)

    def step_wait(self) -> Step:
        report = self._engine.step_wait()
        self._torch_threads.step_ended()
        return self._finish(report)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        try:
            return super().get_attr(attr_name, indices)  # type: ignore[no-any-return]
        except AttributeError:
            if attr_name != "render_mode":  # optional in a game, but every wrapper asks for it
                raise
            return [None] * len(self._rows.copies_at(indices))

    def get_images(self) -> Sequence[Array | None]:
        """A frame for each row. Each copy is drawn once."""
        if self.render_mode != "rgb_array":
            warn(f'images need a game made with render_mode="rgb_array", not {self.render_mode!r}.')
            return [None] * self.num_envs
        return self.env_method("render")

    def render(self, mode: str | None = None) -> Array | None:
        """In ``"rgb_array"`` mode, one picture with a tile for each copy."""
        if self.render_mode == "rgb_array" and mode in (None, "rgb_array"):
            return tile_images(self._frames(self._engine.copies))
        return super().render(mode)

    def getattr_depth_check(self, name: str, already_found: bool) -> str | None:
        """A game's attribute must not make a wrapper's of the same name ambiguous."""
        if already_found and inspect.getattr_static(self, name, None) is not None:
            return f"{type(self).__module__}.{type(self).__name__}"
        return None

    def getattr_recursive(self, name: str) -> Any:
        return getattr(self, name)

    def _finish(self, report: Report) -> Step:
        observations, rewards, terminations, truncations, infos = self._results(report)
        dones = terminations | truncations
        if report:
            for row in np.flatnonzero(dones).tolist():
                infos[row]["TimeLimit.truncated"] = bool(truncations[row] and not terminations[row])
        return observations, rewards, dones, infos
