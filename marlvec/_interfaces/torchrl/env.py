"""TorchRL's ``EnvBase``, in place of a ``ParallelEnv`` of its ``PettingZooWrapper``.

An ``EnvBase`` is a torch module, with its own ``step``, ``reset``, attribute look-up and pickling,
so it cannot be a ``BaseVecEnv`` as well. It holds one, from :mod:`.groups`, which works in NumPy.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDict
from torchrl.data import Binary, Bounded, Categorical, Composite, MultiCategorical, Unbounded
from torchrl.envs import EnvBase

from ..._batch.spaces import Array, Space
from ..._games.adapters.masks import KEY
from ..._runtime.engine.engine import Engine
from .groups import FLAGS, GroupedGames, Tree

# fmt: off
_FORWARDED = {
    "call", "env_is_wrapped", "env_method", "get_attr", "has_attr", "infos", "metadata",
    "num_copies", "possible_agents", "render", "render_mode", "restarts", "set_attr",
    "set_opponent", "set_reset_options", "state", "worker_pids",
}
# fmt: on


class TorchRLEnv(EnvBase):  # type: ignore[misc]
    """What `concat_vec_envs(..., base_class="torchrl")` returns: a TorchRL `EnvBase`.

    Its batch is the copies, and each team is a group. It also has the members of marlvec's other
    vector envs that reach the games, such as `get_attr` and `set_opponent`, with copies as indices.

    Args:
        games: The running copies. `concat_vec_envs` passes these.

    Attributes:
        group_map: The agents of each group.
        infos: The games' latest infos, whole: for each agent, a list over copies.
    """

    _needs = GroupedGames._needs

    def __init__(self, games: GroupedGames) -> None:
        super().__init__(batch_size=[games.num_copies], device="cpu")
        self._games = games
        self.is_closed = False
        self.group_map = {name: list(group.agents) for name, group in games.groups.items()}
        batch = (games.num_copies,)
        observations, actions, rewards = (Composite(shape=batch) for _ in range(3))
        flags = _flags_spec(batch)
        for name, group in games.groups.items():
            shape = (*batch, len(group.agents))
            seen = {"observation": _spec(group.observation_space, shape), "mask": _bools(shape)}
            if group.masks is not None:
                seen[KEY] = _bools((*shape, group.masks.shape[1]))
            if group.info_shapes:
                infos = {key: Unbounded((*shape, *axes)) for key, axes in group.info_shapes.items()}
                seen["info"] = Composite(infos, shape=shape)
            observations[name] = Composite(seen, shape=shape)
            actions[name] = Composite(action=_spec(group.action_space, shape), shape=shape)
            rewards[name] = Composite(reward=Unbounded((*shape, games.objectives)), shape=shape)
            flags[name] = _flags_spec(shape)
        self.full_observation_spec, self.full_action_spec = observations, actions
        self.full_reward_spec, self.full_done_spec = rewards, flags

    @classmethod
    def _around(cls, engine: Engine) -> TorchRLEnv:
        games = GroupedGames.__new__(GroupedGames)
        games._open(engine)
        try:
            return cls(games)
        except BaseException:
            engine.close(hastily=True)
            raise

    def add_state_key(self) -> TorchRLEnv:
        """Adds each copy's global state to the data, as `"state"`. Do so before any transform.

        Returns:
            This env.

        Raises:
            UnsupportedError: The game has no state of a fixed size.
        """
        specs = self.full_observation_spec.clone()
        specs["state"] = _spec(self._games.add_state(), tuple(self.batch_size))
        self.full_observation_spec = specs
        return self

    def _set_seed(self, seed: int | None) -> None:
        self._games.seed(seed)

    def _reset(self, tensordict: Any = None, *, seed: Any = None, options: Any = None) -> Any:
        if seed is not None:
            self._games.seed(seed)
        chosen = None
        if tensordict is not None:
            chosen = self._copies_to_reset(tensordict)
        return self._tensordict(self._games.reset_copies(chosen, options))

    def _copies_to_reset(self, tensordict: Any) -> Array | None:
        """A flag for each copy, or None if the tensordict has no ``"_reset"`` mark."""
        marks = [mark for key in self.reset_keys if (mark := tensordict.get(key, None)) is not None]
        if not marks:
            return None
        if "_reset" in tensordict.keys():  # noqa: SIM118
            del marks[1:]  # the root's mark comes first, and overrules those of the groups
        chosen: Array = np.any([self._copies_marked(mark) for mark in marks], axis=0)
        return chosen

    def _step(self, tensordict: Any) -> Any:
        def read(key: tuple[str, ...]) -> Array | None:
            tensor = tensordict.get(key, None)
            return None if tensor is None else tensor.detach().cpu().numpy()

        chosen = None
        if (mark := tensordict.get("_step", None)) is not None:
            chosen = self._copies_marked(mark)
            # rollout(break_when_all_done=True) leaves this in each group, and then trips over it.
            for name in self.group_map:
                tensordict.pop((name, "_neg_step"), None)
        return self._tensordict(self._games.step_copies(read, chosen))

    def _copies_marked(self, mark: Any) -> Array:
        marked: Array = mark.reshape(self.batch_size[0], -1).any(1).cpu().numpy()
        return marked

    def _tensordict(self, tree: Tree) -> Any:
        data = {}
        for name, part in tree.items():
            if name not in self.group_map:
                data[name] = self._tensors(part, tuple(self.batch_size))
                continue
            data[name] = self._tensors(part, (*self.batch_size, len(self.group_map[name])))
            if KEY in part:  # so that rand_action is legal
                spec = self.full_action_spec[name, "action"]
                if type(spec) is Categorical:
                    spec.update_mask(data[name][KEY].clone())
        return TensorDict(data, self.batch_size, self.device)

    def _tensors(self, part: Any, shape: tuple[int, ...]) -> Any:
        if isinstance(part, dict):
            parts = {key: self._tensors(value, shape) for key, value in part.items()}
            return TensorDict(parts, shape, self.device)
        return torch.from_numpy(part)

    def close(self, *, raise_if_closed: bool = True) -> None:
        """Closes every copy and ends the workers. A second call does nothing.

        Args:
            raise_if_closed: Ignored. TorchRL's collectors pass it.
        """
        self.is_closed = True
        self._games.close()

    def __enter__(self) -> TorchRLEnv:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        self.is_closed = True
        self._games.__exit__(kind, *details)

    def __del__(self) -> None:
        """The engine ends its own workers."""

    def __getattr__(self, name: str) -> Any:
        if name in _FORWARDED:
            return getattr(self._games, name)
        return super().__getattr__(name)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cache": {}, "_games": self._games.__getstate__()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        games = GroupedGames.__new__(GroupedGames)
        games.__setstate__(state["_games"])
        super().__setstate__({**state, "_games": games, "is_closed": False})


def _bools(shape: tuple[int, ...]) -> Any:
    return Categorical(2, shape, dtype=torch.bool)


def _flags_spec(shape: tuple[int, ...]) -> Any:
    return Composite({key: _bools((*shape, 1)) for key in FLAGS}, shape=shape)


def _spec(space: Space, batch: tuple[int, ...]) -> Any:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return Composite({str(key): _spec(part, batch) for key, part in parts}, shape=batch)
    shape = (*batch, *(space.shape or ()))
    dtype = torch.from_numpy(np.zeros((), space.dtype)).dtype
    low: Any
    high: Any
    if isinstance(space, spaces.MultiBinary):
        return Binary(shape=shape, dtype=dtype)
    if isinstance(space, spaces.Discrete):
        if not space.start:
            return Categorical(int(space.n), shape, dtype=dtype)
        low, high = space.start, space.start + space.n - 1
    elif isinstance(space, spaces.MultiDiscrete):
        if not space.start.any():
            return MultiCategorical(torch.tensor(space.nvec), dtype=dtype).expand(shape)
        low, high = space.start, space.start + space.nvec - 1
    else:
        assert isinstance(space, spaces.Box)  # the others were refused with the groups
        low, high = space.low, space.high
        if np.isinf(low).all() and np.isinf(high).all():
            return Unbounded(shape, dtype=dtype)
    # Views, as bounds for every copy and agent would be as large as a batch of images.
    low, high = (torch.tensor(bound, dtype=dtype).expand(shape) for bound in (low, high))
    return Bounded(low, high, shape, dtype=dtype)
