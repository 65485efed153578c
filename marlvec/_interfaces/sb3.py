"""Stable-Baselines3's ``VecEnv``."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, tile_images

from .._base.needs import Needs
from .._batch.snapshot import Info
from .._batch.spaces import Array, own_copy
from .._errors import warn
from .._games.shard import ResetArguments
from .._runtime.engine.seeds import random_seed
from .base import BaseVecEnv
from .exclusive import exclusive
from .supersuit import insides
from .torch_threads import TorchThreads

StepResult = tuple[Any, Array, Array, list[Info]]


class SB3VecEnv(BaseVecEnv, VecEnv):
    """What ``concat_vec_envs(..., base_class="stable_baselines3")`` returns."""

    _needs = Needs(
        "stable_baselines3",
        keeps_observations=True,
        every_row_acts=True,
        one_objective=True,
    )

    def __init__(self) -> None:
        raise TypeError('use marlvec.concat_vec_envs(..., base_class="stable_baselines3")')

    def _describe(self) -> None:
        super()._describe()
        metadata, group = self.metadata, self._group
        # Copies, since VecNormalize edits spaces in place.
        spaces = own_copy(group.observations.space), own_copy(group.actions.space)
        VecEnv.__init__(self, self.num_envs, *spaces)
        self.metadata = {**self.metadata, **metadata}  # VecVideoRecorder reads render_fps
        self.reset_infos = self._rows.reset_infos
        self._torch_threads = TorchThreads(self._engine)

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
        requests = {
            i: ResetArguments(self._seeds[row], self._options[row] or None) for i, row in firsts
        }
        observations = self._reset(requests)[0]
        self._reset_seeds()
        self._reset_options()
        return observations

    @exclusive
    def step_async(self, actions: Any) -> None:
        self._torch_threads.begin_step(self._send, actions)

    @exclusive
    def step_wait(self) -> StepResult:
        observations, rewards, terminations, truncations, infos = self._receive()
        self._torch_threads.step_ended()
        dones = terminations | truncations
        for row in dones.nonzero()[0].tolist():
            infos[row]["TimeLimit.truncated"] = bool(truncations[row] and not terminations[row])
        self._rows.last_step = {"rewards": rewards, "dones": dones, "infos": infos}
        return observations, rewards, dones, infos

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
        """In ``"rgb_array"`` mode, one picture with a tile for each copy.

        In a mode that SB3 does not know, or with none, it is the first copy's frame.
        """
        if "human" in (mode, self.render_mode) and self.render_mode in ("human", "rgb_array"):
            return super().render("human")
        if self.render_mode != "rgb_array":
            return self._frames([0])[0]  # type: ignore[no-any-return]
        frames = self._frames(self._engine.copies)
        if np.ndim(frames[0]) == 2:  # grey
            return tile_images([np.asarray(frame)[..., None] for frame in frames])[..., 0]
        return tile_images(frames) if np.ndim(frames[0]) == 3 else frames[0]

    def getattr_depth_check(self, name: str, already_found: bool) -> str | None:
        """A game's attribute must not make a wrapper's of the same name ambiguous."""
        if already_found and inspect.getattr_static(self, name, None) is not None:
            return f"{type(self).__module__}.{type(self).__name__}"
        return None

    def getattr_recursive(self, name: str) -> Any:
        return getattr(self, name)

    def __getattr__(self, name: str) -> Any:
        if name == "venv":  # SuperSuit's class is a wrapper
            return insides.Beneath(self)
        return insides.vec_envs(self._engine) if name == "vec_envs" else super().__getattr__(name)
