"""Stable-Baselines3's `VecEnv`."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, tile_images

from .._base.needs import Needs
from .._batch.snapshot import Info
from .._batch.spaces import Array, own_copy
from .._errors import OrderError, warn
from .._games.shard import ResetArguments
from .._runtime.engine.phase import Phase
from .._runtime.engine.seeds import random_seed
from .base import BaseVecEnv
from .exclusive import exclusive
from .game_access import Indices
from .supersuit.concat import SuperSuitShape
from .torch_threads import TorchThreads

StepResult = tuple[Any, Array, Array, list[Info]]

_TO_GO_ON_LEARNING = (
    "If model.learn was interrupted, that is not enough: the model would go on from an old "
    "observation. Have the model itself start new episodes:\n"
    "    model.set_env(model.get_env())\n"
    "    model.learn(steps, reset_num_timesteps=False)"
)


class SB3VecEnv(BaseVecEnv, VecEnv):
    """Stable-Baselines3's `VecEnv`, with one of its envs for each row.

    Make one with `concat_vec_envs(..., base_class="stable_baselines3")`.

    As on SuperSuit, `venv` is the same running copies in SuperSuit's shape, whose `reset` returns
    two values and whose `step` five: a [`ConcatVecEnv`][marlvec.ConcatVecEnv], or with workers a
    [`ProcConcatVec`][marlvec.ProcConcatVec]. This env does not step through it, so change what a
    model sees with a `VecEnvWrapper`. `unwrapped` is this env itself, and has `venv`'s `vec_envs`.

    Example:
        >>> from mpe2 import simple_spread_v4
        >>> game = simple_spread_v4.parallel_env()
        >>> with marlvec.concat_vec_envs(game, 2, base_class="stable_baselines3") as env:
        ...     observations = env.reset(seed=0)
        ...     observations, rewards, dones, infos = env.step(np.zeros(env.num_envs, int))
        >>> rewards.shape
        (6,)
    """

    _needs = Needs(
        "stable_baselines3", keeps_observations=True, every_row_acts=True, one_objective=True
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
        self._forget_next_reset()

    def _forget_next_reset(self) -> None:
        """SB3 keeps a seed and options for each of its envs. Here they are for each copy."""
        self._seeds, self._options = [None] * self.num_copies, [{}] * self.num_copies

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seeds the next reset, and only that one.

        Args:
            seed: Copy `i` gets `seed + i`. With `None`, one is drawn at random.

        Returns:
            The seed of each row's copy.
        """
        if seed is None:
            seed = random_seed()
        self._seeds = self._running().seeds.spread(seed)
        return [self._seeds[index] for index in self._rows.copies.tolist()]

    def set_options(self, options: list[dict[str, Any]] | dict[str, Any] | None = None) -> None:
        """Sets the options of the next reset. For automatic resets, see `set_reset_options`.

        Args:
            options: One dict for all copies, or a list with one for each row or for each copy.

        Raises:
            ArgumentError: The list has another length, or gives one copy's rows different options.
        """
        if isinstance(options, list | tuple):
            self._options = copy.deepcopy(self._rows.one_per_copy(options, "options"))
        else:
            self._options = [copy.deepcopy(options or {})] * self.num_copies

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Starts a new episode in every copy, and leaves each row's info in `reset_infos`.

        Args:
            seed: If given, it is passed to `seed` first.
            options: If given, they are passed to `set_options` first.

        Returns:
            The observations, with a leading axis of rows.
        """
        self._running()
        if seed is not None:
            self.seed(seed)
        if options is not None:
            self.set_options(options)
        by_copy = [given or None for given in self._options]
        arguments = map(ResetArguments, self._seeds, by_copy)
        observations = self._reset(dict(enumerate(arguments)))[0]
        self._forget_next_reset()
        return observations

    @exclusive
    def step_async(self, actions: Any) -> None:
        """Starts a step, whose results `step_wait` returns.

        Args:
            actions: One action for each row.

        Raises:
            ArgumentError: The actions have the wrong number or shape.
            OrderError: `reset` has not been called, or a step is under way.
        """
        try:
            self._torch_threads.begin_step(self._send, actions)
        except OrderError:
            self._explain_interruption()
            raise

    @exclusive
    def step_wait(self) -> StepResult:
        """Finishes the step that `step_async` started. A copy whose episode ends is reset at once.

        Returns:
            Observations, rewards and done flags, each with a leading axis of rows, and a list with
                each row's info. At an episode's end the info has `"terminal_observation"`, and
                that of a done row has `"TimeLimit.truncated"`.

        Raises:
            OrderError: No step is under way.
        """
        observations, rewards, terminations, truncations, infos = self._receive()
        self._torch_threads.step_ended()
        dones = terminations | truncations
        if len(rows := dones.nonzero()[0]):
            for row, truncated in zip(rows.tolist(), (~terminations[rows]).tolist()):
                infos[row]["TimeLimit.truncated"] = truncated
        self._rows.last_step = {"rewards": rewards, "dones": dones, "infos": infos}
        return observations, rewards, dones, infos

    def action_masks(self) -> Any:
        """Reads which actions are legal in the next step.

        Returns:
            A bool array with a mask for each row, in sb3-contrib's flat layout.

        Raises:
            UnsupportedError: The game has no masks.
            OrderError: `reset` has not been called, or a step is under way.
        """
        try:
            return super().action_masks()
        except OrderError:  # MaskablePPO asks for masks before it steps
            self._explain_interruption()
            raise

    def _explain_interruption(self) -> None:
        """A model keeps its last observation, so resetting the env alone is no cure for it."""
        phase = self._engine.phase
        if phase in (Phase.BROKEN, Phase.STEPPING):
            raise OrderError(f"{phase.value}\n{_TO_GO_ON_LEARNING}") from None

    def get_attr(self, attr_name: str, indices: Indices = None) -> list[Any]:
        """Reads an attribute of the games, as `ConcatVecEnv.get_attr` does.

        SB3's wrappers all ask for `render_mode`, so that is `None` for a game that has none.

        Args:
            attr_name: The attribute's name. Dots are followed, as in `"world.dt"`.
            indices: A row, or several. By default all.

        Returns:
            The value in each of these rows' copies.

        Raises:
            AttributeError: Neither the game nor its wrappers have it, or it is a method.
        """
        try:
            return super().get_attr(attr_name, indices)  # type: ignore[no-any-return]
        except AttributeError:
            if attr_name != "render_mode":
                raise
            return [None] * len(self._rows.copies_at(indices))

    def get_images(self) -> Sequence[Array | None]:
        """Draws each copy once.

        Returns:
            For each row, its copy's frame. Unless the game was made with `render_mode="rgb_array"`,
                each is `None`, and there is a warning.
        """
        if self.render_mode != "rgb_array":
            warn(f'images need a game made with render_mode="rgb_array", not {self.render_mode!r}.')
            return [None] * self.num_envs
        return self.env_method("render")

    def render(self, mode: str | None = None) -> Array | None:
        """Draws the copies.

        Args:
            mode: `"human"` shows the pictures of an `"rgb_array"` game in a window, as SB3 does.
                Any other value is ignored: the game's own `render_mode` decides.

        Returns:
            With `render_mode="rgb_array"`, one picture with a tile for each copy. In `"human"`
                mode, `None`. In any other, or with none, the first copy's frame.
        """
        if "human" in (mode, self.render_mode) and self.render_mode in ("human", "rgb_array"):
            return super().render("human")
        if self.render_mode != "rgb_array":
            return self._frames([0])[0]  # type: ignore[no-any-return]
        frames = self._frames(self._engine.copies)
        if np.ndim(frames[0]) == 2:  # grey
            return tile_images([np.asarray(frame)[..., None] for frame in frames])[..., 0]
        if np.ndim(frames[0]) == 3:
            return tile_images(frames)
        return frames[0]  # type: ignore[no-any-return]

    def getattr_depth_check(self, name: str, already_found: bool) -> str | None:
        """Tells SB3's wrappers whether they hide an attribute of this env. A game's does not count.

        Args:
            name: The attribute's name.
            already_found: Whether a wrapper around this env has it.

        Returns:
            The name of this class if its attribute is hidden, or else `None`.
        """
        if already_found and inspect.getattr_static(self, name, None) is not None:
            return f"{type(self).__module__}.{type(self).__name__}"
        return None

    def getattr_recursive(self, name: str) -> Any:
        """Ends a search that SB3's wrappers make for an attribute.

        Args:
            name: The attribute's name.

        Returns:
            This env's attribute, or else the first game's.
        """
        return getattr(self, name)

    @functools.cached_property
    def _venv(self) -> SuperSuitShape:
        """Made on demand: the two refer to each other, which delays the end of a dropped env."""
        venv = SuperSuitShape._beneath(self)
        self._ours.add("_venv")  # so that no pickle holds it
        return venv

    def __getattr__(self, name: str) -> Any:
        if name == "venv":
            return self._venv
        if name == "vec_envs":
            return self._venv.vec_envs
        return super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "venv":
            warn("this env does not step through its venv. Put a VecEnvWrapper around it instead.")
        elif name == "closed" and "_venv" in vars(self):
            self._venv.closed = value
        super().__setattr__(name, value)
