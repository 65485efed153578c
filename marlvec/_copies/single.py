"""A copy of a single-agent ``gymnasium.Env``: one row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._data.spaces import Array
from .base import OVER, PLAYING, Copy, Infos

AGENT = "agent_0"


class SingleCopy(Copy):
    def __init__(self, env: Any, index: int) -> None:
        super().__init__(env, index, [AGENT], [(env.observation_space, env.action_space)])

    def reset(self, seed: int | None, options: Any) -> Infos:
        observation, info = self.unpack(self.env.reset(seed=seed, options=options), 2, "reset")
        self.status = PLAYING
        self.window.alive[0] = True
        return self._show(observation, info)

    def step(self, actions: Iterator[Any]) -> Infos:
        result = self.unpack(self.env.step(next(actions)), 5, "step")
        observation, reward, terminated, truncated, info = result
        window = self.window
        window.rewards[0] = reward if type(reward) is float else window.as_reward(reward, AGENT)
        if terminated or truncated:
            self.status = OVER
            window.terminations[0] = bool(terminated)
            window.truncations[0] = bool(truncated)
            window.alive[0] = False
        return self._show(observation, info)

    def find_mask(self, row: int, observation: Any, info: Any) -> Array | None:
        return self.finder.find(row, self.spaces[row][1], observation, info, alone=True)

    def _show(self, observation: Any, info: Any) -> Infos:
        observations = (observation,)
        self.window.observe(observations)
        self.seen = observations, (info,)
        return self.own_infos((info,))
