"""VMAS's environments, as array games. Importing this loads neither VMAS nor torch.

A VMAS environment has its number of copies from birth, and does not keep the keywords of its
scenario, so it cannot be resized or built again from its own attributes. A factory cannot know how
many copies its shard holds either. So the factory runs once more, with ``num_envs`` overruled.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ..._batch.spaces import Array, Space
from ..._errors import ArgumentError
from ..arrays.game import ArrayGame

_MODULE = "vmas.simulator.environment"


def is_environment(env: Any) -> bool:
    module = sys.modules.get(_MODULE)
    return module is not None and isinstance(env, module.Environment)


def make_game(factory: Callable[[], Any]) -> Any:
    """What the factory returns; as an array game, if that is VMAS's."""
    env = factory()
    if is_environment(env):
        return VmasGame(env, factory, sys.modules[_MODULE].Environment)
    return env


class VmasGame(ArrayGame):
    render_mode = "rgb_array"

    def __init__(self, env: Any, factory: Callable[[], Any], base: Any) -> None:
        self.env, self._factory, self._base = env, factory, base
        self.possible_agents = names = [agent.name for agent in env.agents]
        keys = names if env.dict_spaces else range(len(names))
        self._seen = {a: _convert(env.observation_space[key]) for a, key in zip(names, keys)}
        self._moves = {a: _convert(env.action_space[key]) for a, key in zip(names, keys)}
        self._draws = Draws(env.device)

    def observation_space(self, agent: Any) -> Space:
        return self._seen[agent]

    def action_space(self, agent: Any) -> Space:
        return self._moves[agent]

    def allocate(self, copies: int) -> None:
        from unittest import mock

        build = self._base.__init__

        def resized(env: Any, scenario: Any, num_envs: int = 0, *args: Any, **kwargs: Any) -> None:
            build(env, scenario, copies, *args, **kwargs)

        if self.env.num_envs != copies:
            with mock.patch.object(self._base, "__init__", resized):
                self.env = self._factory()
        if self.env.num_envs != copies:
            raise ArgumentError(
                f"this VMAS environment has num_envs={self.env.num_envs}, but {copies} are needed "
                'here. Pass a function that makes it: lambda: vmas.make_env("balance", num_envs=1).'
            )
        self.env.dict_spaces = self.env.terminated_truncated = True

    def reset(self, copies: Array, generators: Sequence[np.random.Generator], options: Any) -> None:
        # It draws for all copies from one generator, so a run repeats only in one layout.
        self._draws.seed(self.env, int(generators[0].integers(2**32)))
        with self._draws.apart():
            if len(copies) == self.env.num_envs:
                self.env.reset(return_observations=False)
            else:
                for copy in copies.tolist():
                    self.env.reset_at(copy, return_observations=False)
            self._observations, self._infos = self.env.get_from_scenario(
                get_observations=True, get_rewards=False, get_infos=True, get_dones=False
            )

    def step(self, actions: Mapping[Any, Any]) -> tuple[Any, Array, Array]:
        with self._draws.apart():
            self._observations, rewards, terminated, truncated, self._infos = self.env.step(actions)
        rewards = _to_numpy(rewards)
        for agent, reward in rewards.items():
            if reward.shape[1:] == (1,):  # as in the scenario wheel
                rewards[agent] = reward[:, 0]
        return rewards, _to_numpy(terminated), _to_numpy(truncated)

    def observe(self) -> Any:
        return _to_numpy(self._observations)

    def infos(self) -> Any:
        return _to_numpy(self._infos)

    def render(self, copy: int) -> Any:
        return self.env.render("rgb_array", env_index=copy)


class Draws:
    """Keeps VMAS's random numbers apart from those of a trainer in the same process.

    VMAS does so itself for the CPU's generators. But it seeds them with ``torch.manual_seed``,
    which also seeds every GPU's, and a scenario on a GPU draws from the same one as the trainer.
    """

    def __init__(self, device: Any) -> None:
        self._device = device
        self._state: Any = None  # of the GPU's generator, between VMAS's calls. None on the CPU.

    def seed(self, env: Any, seed: int) -> None:
        from unittest import mock

        import torch

        with mock.patch.object(torch, "manual_seed", torch.default_generator.manual_seed):
            env.seed(seed)
        if self._device.type != "cpu":
            self._state = torch.Generator(self._device).manual_seed(seed).get_state()

    @contextlib.contextmanager
    def apart(self) -> Iterator[None]:
        """Gives the GPU's generator VMAS's state for this block, and then the trainer's again."""
        if self._state is None:
            yield
            return
        import torch

        gpu = getattr(torch, self._device.type)
        trainers_state = gpu.get_rng_state(self._device)
        gpu.set_rng_state(self._state, self._device)
        try:
            yield
        finally:
            self._state = gpu.get_rng_state(self._device)
            gpu.set_rng_state(trainers_state, self._device)


def _convert(space: Any) -> Space:
    """VMAS declares the spaces of the old ``gym`` package."""
    if hasattr(space, "spaces"):
        return spaces.Dict({key: _convert(part) for key, part in space.spaces.items()})
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec)
    if hasattr(space, "n"):
        return spaces.Discrete(space.n)
    return spaces.Box(space.low, space.high, dtype=space.dtype)


def _to_numpy(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _to_numpy(part) for key, part in value.items()}
    return value.numpy(force=True)
