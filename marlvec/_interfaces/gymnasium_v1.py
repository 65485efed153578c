"""A conformant Gymnasium 1.x ``VectorEnv``: batched spaces, and infos as a dict with masks."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space

from .._base.needs import Needs
from .._batch.field import Index
from .._batch.spaces import Array, own_copy
from .._games.report import Report
from .base import Seed
from .batched_infos import batch_columns, batch_infos
from .exclusive import exclusive
from .game_access import Indices
from .supersuit.concat import GymnasiumBase

StepResult = tuple[Any, Array, Array, Array, dict[str, Any]]


class GymnasiumVecEnv(GymnasiumBase):
    """What `concat_vec_envs(..., base_class="gymnasium_v1")` returns: a Gymnasium `VectorEnv`.

    To Gymnasium each row is one env. Spaces are batched, infos are a dict of arrays with masks,
    rewards are float64, and by default a copy is reset in the step after its episode ends.

    Example:
        >>> game = marlvec.mpe.simple_spread()
        >>> with marlvec.concat_vec_envs(game, 2, base_class="gymnasium_v1") as env:
        ...     observations, infos = env.reset(seed=0)
        ...     env.step(env.action_space.sample())[1].shape
        (6,)
    """

    _needs = Needs("gymnasium_v1", ("NextStep", "SameStep", "Disabled"), resets_in_part=True)
    _final_keys = True
    _reward_dtype = np.dtype(np.float64)

    def _describe(self) -> None:
        super()._describe()
        self.single_observation_space = own_copy(self._group.observations.space)
        self.single_action_space = own_copy(self._group.actions.space)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.autoreset_mode = self.metadata["autoreset_mode"] = self._engine.options.autoreset_mode

    def reset(
        self, *, seed: Seed = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Starts new episodes.

        Args:
            seed: Copy `i` gets `seed + i`. A list has a seed for each copy, or for each row.
            options: Passed to each game's `reset`. With `"reset_mask"`, a bool array over copies or
                rows, only those copies are reset.

        Returns:
            `(observations, infos)`.
        """
        return self._reset(self._requests(seed, options))

    @exclusive
    def step(self, actions: Any) -> StepResult:
        """Steps every copy.

        Args:
            actions: A batch with an action for each row.

        Returns:
            `(observations, rewards, terminations, truncations, infos)`.
        """
        self._send(actions)
        return self._receive()

    @exclusive
    def step_wait(self) -> StepResult:
        """Waits for the step that `step_async` started.

        Returns:
            What `step` returns.
        """
        return self._receive()

    @property
    def np_random_seed(self) -> Any:
        """The `np_random_seed` of each row's game, as in Gymnasium's own vector envs."""
        return self.get_attr("np_random_seed")

    def render(self) -> tuple[Any, ...]:
        """Draws each copy once.

        Returns:
            A frame for each row.
        """
        return self.call("render")

    def get_attr(self, name: str, indices: Indices = None) -> tuple[Any, ...]:  # type: ignore[override,unused-ignore]
        """Reads an attribute of the games, through their wrappers.

        Args:
            name: Its name, which may have dots.
            indices: The rows to read it for. By default, all.

        Returns:
            A tuple with its value for each of those rows.
        """
        return tuple(super().get_attr(name, indices))

    @exclusive
    def set_attr(self, name: str, values: Any, indices: Indices = None) -> None:  # type: ignore[override,unused-ignore]
        """Sets an attribute of the games, on the wrapper or game where it lives.

        Args:
            name: Its name, which may have dots.
            values: Its value. As in Gymnasium, a list or tuple without `indices` holds a value for
                each row, or for each copy.
            indices: The rows whose games get it. By default, all.
        """
        if indices is None and isinstance(values, list | tuple):
            by_copy = self._rows.one_per_copy(values, "values")
            self._access.put(name, [([copy], value) for copy, value in enumerate(by_copy)])
        else:
            super().set_attr(name, values, indices)

    def _infos(self, report: Report, rows: Index) -> dict[str, Any]:
        if self._engine.steps_as_one:
            return batch_columns(self._rows.info_columns(report), self.num_envs)
        infos = self._rows.infos(report, rows)
        return batch_infos(infos) if any(infos) else {}
