"""What MAPPO needs of each step that SB3's rollout buffer has no place for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer

from ...._batch.snapshot import Info
from ...._batch.spaces import Array, mask_width
from ...._opponents.masking import call_with_masks
from .critic import CriticExtension
from .critic_input import ExtraInput, rows_with_a_last_observation, stack


class Critic(NamedTuple):
    """The two halves of a critic that sees more than the row's own observation."""

    reader: ExtraInput
    extension: CriticExtension


class Rollout:
    """Keeps, for each step, which rows acted, their masks, and the table of the critic's input.

    It also shows these to the policy, whose methods take nothing but observations and actions.
    """

    def __init__(
        self, policy: Any, env: Any, steps: int, critic: Critic | None, *, masked: bool
    ) -> None:
        """``env`` is marlvec's own, without the wrappers that the model steps it through."""
        self._policy = getattr(policy, "_orig_mod", policy)  # torch.compile cannot follow hooks
        self._env, self._critic = env, critic
        self._acting = np.zeros((steps, env.num_envs), bool)
        self._masks = None
        if masked:
            self._masks = np.zeros((steps, env.num_envs, mask_width(env.action_space)), bool)
        if critic is not None:
            self._tables = np.zeros((steps, *critic.reader.table_shape), np.float32)

    # Collecting.

    def act(self, step: int, observations: Any, tensors: Any) -> Any:
        """Notes how the games stand before a step, and returns ``policy(tensors)``."""
        self._acting[step] = self._env.alive
        masks = extra = None
        if self._masks is not None:
            masks = self._masks[step] = self._env.action_masks()
        if self._critic is not None:
            reader, extension = self._critic
            table = reader.read(observations)
            extension.update_statistics(table)
            self._tables[step] = extension.scale(table)
            extra = self._tables[step][reader.entries]
        with torch.no_grad():
            return self._call(lambda: self._policy(tensors), masks, extra)

    def values_now(self, observations: Any) -> Any:
        """The value of each row, given the observations that the env last returned."""
        extra = None
        if self._critic is not None:
            reader, extension = self._critic
            extra = extension.scale(reader.read(observations))[reader.entries]
        return self._values(observations, extra)

    def values_at_time_limits(
        self, observations: Any, dones: Array, infos: list[Info]
    ) -> tuple[Array, Array]:
        """The rows that this step has truncated, and the values of their last observations."""
        ended = rows_with_a_last_observation(dones, infos)
        truncated = [row for row in ended if infos[row].get("TimeLimit.truncated")]
        rows = np.array(truncated, int)
        if not truncated:
            return rows, np.zeros(0, np.float32)
        extra = None
        if self._critic is not None:
            reader, extension = self._critic
            table = reader.read_last(rows, observations, dones, infos)
            extra = extension.scale(table)[reader.entries[rows]]
        last = [infos[row]["terminal_observation"] for row in truncated]
        values = self._values(stack(self._policy.observation_space, last), extra)
        return rows, values.cpu().numpy().flatten()

    def _values(self, observations: Any, extra: Array | None) -> Any:
        tensors, _ = self._policy.obs_to_tensor(observations)
        with torch.no_grad():
            return self._call(lambda: self._policy.predict_values(tensors), None, extra)

    # Learning. A sample's place in SB3's flattened buffer is `row * steps + step`.

    def acted(self, places: Array) -> Array:
        """For each of these samples, whether its row acted."""
        rows, steps = np.divmod(places, len(self._acting))
        return np.asarray(self._acting[steps, rows])

    def evaluate_actions(self, observations: Any, actions: Any, places: Array) -> Any:
        """The policy's method, with the masks and the extra input that these samples had."""
        rows, steps = np.divmod(places, len(self._acting))
        masks = extra = None
        if self._masks is not None:
            masks = self._masks[steps, rows]
        if self._critic is not None:
            extra = self._tables[steps[:, None], self._critic.reader.entries[rows]]
        return self._call(
            lambda: self._policy.evaluate_actions(observations, actions), masks, extra
        )

    def _call(self, call: Callable[[], Any], masks: Array | None, extra: Array | None) -> Any:
        if self._critic is not None and extra is not None:
            call = functools.partial(self._critic.extension.call_with, self._policy, extra, call)
        return call_with_masks(self._policy, masks, call)


def minibatches(buffer: RolloutBuffer, size: int) -> Iterator[tuple[Any, Array]]:
    """The minibatches of ``buffer.get``, each with the places of its samples in the buffer.

    The buffer, which may be of a user's class, tells those places only to its own ``_get_samples``.
    """
    get_samples = type(buffer)._get_samples
    vars(buffer)["_get_samples"] = lambda places: (get_samples(buffer, places), places)
    try:
        yield from buffer.get(size)  # type: ignore[misc]
    finally:
        del vars(buffer)["_get_samples"]
