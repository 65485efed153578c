"""The base of every wrapper for array games."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...._errors import ArgumentTypeError
from ...._pickling.env_fn import is_factory
from ...quirks import vmas
from ..game import ArrayGame
from ..misuse import refuses_pettingzoo_call


class ArrayWrapper(ArrayGame):
    """An array game that passes everything on to another. A subclass overrides what it changes.

    The wrapper has an optional member, such as `alive` or `action_masks`, only if the inner game
    or the subclass has it. To override one, call `self.env.alive()`, not `super().alive()`.

    The inner game's other public attributes can be read on the wrapper, and a vector env's
    `get_attr`, `set_attr` and `env_method` reach through it. The inner game may reuse the arrays
    that it returns, so do not change them in place, and copy any that you keep.

    Args:
        env: The array game to wrap. It is kept as `self.env`.

    Raises:
        ArgumentTypeError: `env` is no array game. A VMAS environment cannot be wrapped either.

    Example:
        >>> class ClipRewards(marlvec.ArrayWrapper):
        ...     def step(self, actions):
        ...         rewards, terminated, truncated = self.env.step(actions)
        ...         clipped = {agent: np.clip(rewards[agent], -0.1, 0.1) for agent in rewards}
        ...         return clipped, terminated, truncated
        >>> with marlvec.concat_vec_envs(ClipRewards(marlvec.mpe.simple_spread()), 64) as env:
        ...     observations, infos = env.reset(seed=0)
        ...     rewards = env.step(np.zeros(env.num_envs, int))[1]
        >>> print(rewards.min())
        -0.1
    """

    def __init__(self, env: ArrayGame) -> None:
        require_array_game(env, type(self).__name__)
        self.env: Any = env  # not an ArrayGame to a type checker, which lacks the optional members

    # ArrayGame has defaults for these two, so __getattr__ would never be asked for them.

    @property
    def metadata(self) -> dict[str, Any]:
        """The inner game's `metadata`. Assigning to it changes the inner game's."""
        metadata: dict[str, Any] = self.env.metadata
        return metadata

    @metadata.setter
    def metadata(self, metadata: dict[str, Any]) -> None:
        self.env.metadata = metadata

    @property
    def render_mode(self) -> str | None:
        """The inner game's `render_mode`. Assigning to it changes the inner game's."""
        render_mode: str | None = self.env.render_mode
        return render_mode

    @render_mode.setter
    def render_mode(self, render_mode: str | None) -> None:
        self.env.render_mode = render_mode

    def __getattr__(self, name: str) -> Any:
        if name == "env":
            raise AttributeError(
                f"this {type(self).__name__} has no env. Call super().__init__(env) first in its "
                "__init__."
            )
        if name.startswith("_"):  # among them pickle's hooks, which must be the wrapper's own
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.env, name)

    def observation_space(self, agent: Any) -> gymnasium.Space[Any]:
        space: gymnasium.Space[Any] = self.env.observation_space(agent)
        return space

    def action_space(self, agent: Any) -> gymnasium.Space[Any]:
        space: gymnasium.Space[Any] = self.env.action_space(agent)
        return space

    def allocate(self, copies: int) -> None:
        self.env.allocate(copies)

    @refuses_pettingzoo_call
    def reset(
        self, copies: NDArray[np.intp], generators: Sequence[np.random.Generator], options: Any
    ) -> None:
        self.env.reset(copies, generators, options)

    def step(self, actions: Mapping[Any, Any]) -> tuple[Mapping[Any, Any], ArrayLike, ArrayLike]:
        results: tuple[Mapping[Any, Any], ArrayLike, ArrayLike] = self.env.step(actions)
        return results

    def observe(self) -> Mapping[Any, Any]:
        observations: Mapping[Any, Any] = self.env.observe()
        return observations


def require_array_game(env: Any, taker: str) -> None:
    """Refuses anything else, in the name of the function or class ``taker``."""
    refuse_unwrappable(env, taker)
    if not isinstance(env, ArrayGame):
        raise ArgumentTypeError(
            f"{taker} takes an array game, but found a {type(env).__name__}. Derive the game from "
            "marlvec.ArrayGame, or use PettingZoo's and SuperSuit's wrappers for it."
        )


def refuse_unwrappable(env: Any, taker: str) -> None:
    """Refuses what ``concat_vec_envs`` takes as a game, and no wrapper of any kind can."""
    if vmas.is_environment(env):
        raise ArgumentTypeError(
            f"{taker} cannot take a VMAS environment, as marlvec builds that again with the number "
            "of copies that each process needs. Pass concat_vec_envs a function that makes the "
            "bare environment, and wrap the vector env instead, as with SB3's VecFrameStack."
        )
    if is_factory(env):
        raise ArgumentTypeError(
            f"{taker} takes a game, but found {env!r:.100}, which makes one. Call that first: "
            f"{taker}(make_game())."
        )
