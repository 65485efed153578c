"""A copy of a single-agent ``gymnasium.Env``: one row."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from typing import Any

from ..._batch.spaces import Array
from ..._errors import GameDataError
from .. import attributes
from . import tuple_env
from .base import OVER, PLAYING, Copy, Infos
from .declared import reward_shape

AGENT = "agent_0"


class SingleCopy(Copy):
    moves_alone = True

    def __init__(self, env: Any, index: int) -> None:
        super().__init__(env, index, [AGENT], [(env.observation_space, env.action_space)])
        self.reward_shape = reward_shape(env, None, index)
        parts = tuple_env.count_parts(env)
        if parts > 1 and attributes.find(env, "n_agents", None) == parts:
            warning = f"the game has n_agents={parts}, but gets one row. {tuple_env.ADVICE}"
            self.warnings = (warning,)

    def reset(self, seed: int | None, options: Any) -> Infos:
        observation, info = self.unpack(self.env.reset(seed=seed, options=options), 2, "reset")
        self.remember((observation,), (info,))
        self.status = PLAYING
        self.window.alive[0] = True
        return self._show(observation, info)

    def step(self, actions: Iterator[Any]) -> Infos:
        try:
            result = self.env.step(next(actions))
        except AttributeError as error:
            self.explain(error)
            raise
        if type(result) is not tuple or len(result) != 5:
            self.unpack(result, 5, "step")
        observation, reward, terminated, truncated, info = result
        window = self.window
        if type(reward) is not float or self.reward_shape:
            reward = self._as_reward(reward)
        window.rewards[0] = reward
        if terminated or truncated:
            self.status = OVER
            window.terminations[0] = bool(terminated)
            window.truncations[0] = bool(truncated)
            window.alive[0] = False
        return self._show(observation, info)

    def _as_reward(self, reward: Any) -> float | Array:
        try:
            return self.window.as_reward(reward, AGENT)
        except GameDataError:
            if not tuple_env.count_parts(self.env) or not isinstance(reward, Sized):
                raise
        raise GameDataError(
            f"copy {self.index} is a Gymnasium env, so it has one row and needs one reward, but it "
            f"returned {reward!r:.100}. {tuple_env.ADVICE}",
            kind="tuple_env",
        )

    def _show(self, observation: Any, info: Any) -> Infos:
        observations = (observation,)
        self.window.observe(observations)
        if self.shows_masks:
            self.remember(observations, (info,))
        else:
            self.seen = observations, (info,)
        if type(info) is dict and not info:
            return None
        return self.copy_infos((info,))
