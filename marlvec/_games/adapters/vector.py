"""A copy that is itself a SuperSuit-style vector env, and so resets its own games."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ..._batch.field import Field
from ..._batch.plan import CopySpec
from ..._batch.window import Window
from ..._errors import GameDataError
from .. import attributes
from .base import FLAGGED, PLAYING, Copy, Infos
from .declared import reward_shape


class VectorCopy(Copy):
    def __init__(self, env: Any, index: int) -> None:
        size = int(env.num_envs)
        agents = attributes.find(env, "row_agents", None) or attributes.find(
            env, "possible_agents", ()
        )
        if len(agents) != size:
            agents = [f"agent_{row}" for row in range(size)]
        super().__init__(env, index, agents, [(env.observation_space, env.action_space)] * size)
        # ``_inner`` is the marlvec vector env beneath any wrappers, if there is one.
        ours = (layer for layer in attributes.layers(env) if hasattr(type(layer), "worker_pids"))
        self._inner = next((layer for layer in ours if layer.num_envs == size), None)
        game = attributes.find(env, "vec_envs", [env])[0]
        by_agent = attributes.find(game, "possible_agents", None)
        self.reward_shape = reward_shape(game, by_agent, index)

    def spec(self) -> CopySpec:
        # It gives its games seed, seed + 1, ..., so the next copy must start after those.
        if self._inner is not None:
            games = self._inner._count_games()
        else:
            games = len(attributes.find(self.env, "vec_envs", [self.env]))
        return replace(super().spec(), games=games, resets_itself=True, state_space=None)

    def attach(self, window: Window) -> None:
        super().attach(window)
        # Private arrays, which convert between a batch and one value for each row.
        describe = [f"agent {agent!r} in copy {self.index}" for agent in self.agents].__getitem__
        self._observations = Field.alone("observation", self.spaces[0][0], self.size, describe)
        self._actions = Field.alone("action", self.spaces[0][1], self.size, describe)
        self._write_actions = self._actions.writer(0, self.size)

    def has_masks(self) -> bool:
        self._drop_idle_method()
        return super().has_masks()

    def _drop_idle_method(self) -> None:
        """marlvec's vector envs have ``action_masks`` even if their game has no masks.

        This is not asked at the start, since before the first reset the answer costs an episode.
        """
        if self._inner is not None and not self._inner.has_attr("action_masks"):
            self.finder.drop_method()

    def reset(self, seed: int | None, options: Any) -> Infos:
        observations, infos = self.unpack(self.env.reset(seed=seed, options=options), 2, "reset")
        self._drop_idle_method()
        self.status = PLAYING
        return self._show(observations, infos)

    def step(self, actions: Iterator[Any]) -> Infos:
        self._write_actions([action for _, action in zip(self.agents, actions)])
        result = self.unpack(self.env.step(self._actions.take()), 5, "step")
        observations, rewards, terminations, truncations, infos = result
        for name, values in zip(("rewards", "terminations", "truncations"), result[1:]):
            self._check_count(name, values)
        window = self.window
        window.reward(rewards)
        window.terminations[:] = terminations
        window.truncations[:] = truncations
        self._ended = ended = window.terminations | window.truncations
        if self._inner is not None and ended.any():  # a flag alone does not end an episode there
            games = self._inner.row_copies
            self._ended = ~np.isin(games, games[~ended])
        if self._ended.any():
            self.status = FLAGGED
        return self._show(observations, infos)

    def state(self) -> Any:
        state = super().state()
        one_game = self._inner is not None and self._inner.num_copies == 1
        if one_game and isinstance(state, np.ndarray):
            return state[0]
        return state

    def endings(self, infos: Infos) -> tuple[Infos, list[Any]]:
        """After a step that ended episodes: the resets' infos, and the last observations."""
        # SuperSuit's own vector envs have mixed the reset's infos into the step's.
        fresh = infos or [{}] * self.size
        finals = [info.pop("terminal_observation", None) for info in fresh]
        if self._inner is not None:
            rows = zip(self._ended, self._inner.reset_infos, fresh)
            fresh = [first if ended else last for ended, first, last in rows]
        return self.copy_infos(fresh), finals

    def _show(self, observations: Any, infos: Any) -> Infos:
        self._observations.put(observations)
        rows = self._observations.split(0, self.size)
        self.window.observe(rows)
        self.window.alive[:] = True if self._inner is None else self._inner.alive
        if infos:
            self._check_count("infos", infos)
        self.remember(rows, infos)
        return self.copy_infos(infos or ())

    def _check_count(self, name: str, values: Any) -> None:
        if isinstance(values, dict) or not hasattr(values, "__len__") or len(values) != self.size:
            raise GameDataError(
                f"copy {self.index} is a vector env of {self.size} rows, so its {name} must be a "
                f"list or array of that length, but found {values!r:.100}"
            )
