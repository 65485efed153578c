"""Taking the game out of a `MarkovVectorEnv`, ours or SuperSuit's, to step it directly."""

from __future__ import annotations

from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils.wrappers import BaseParallelWrapper, BaseWrapper

from ..._batch.spaces import alike
from .. import attributes

_PACKAGES = ("marlvec", "supersuit")
_METHODS = ("reset", "step", "render", "close", "concat_obs")


def is_plain_markov_env(env: Any) -> bool:
    """Whether it is a `MarkovVectorEnv` that adds nothing to its game.

    A subclass, or one whose methods or spaces were replaced, must be stepped as a vector env.
    """
    kind = type(env)
    if kind.__name__ != "MarkovVectorEnv" or _package(kind.__module__) not in _PACKAGES:
        return False
    assigned = vars(env)
    for name in _METHODS:
        # Not the function's __module__, which functools.wraps copies to a replacement.
        home = getattr(getattr(kind, name, None), "__globals__", {}).get("__name__", "")
        if name in assigned or (hasattr(kind, name) and _package(home) not in _PACKAGES):
            return False
    agents = list(getattr(env.par_env, "possible_agents", ()))
    for name in ("observation_space", "action_space"):
        if name in assigned and agents:
            games_space = attributes.space_of(env.par_env, name, agents[0])
            if games_space is not None and not alike(assigned[name], games_space):
                return False
    return True


def game_in(env: Any) -> Any:
    """The game, with any `render_mode` and `metadata` that the user assigned to `env`.

    They go on a wrapper, since a game that found itself in `"human"` mode would open a window.
    """
    game, assigned = env.par_env, vars(env)
    games_mode = attributes.find(game, "render_mode", None)
    games_metadata = attributes.find(game, "metadata", None) or {}
    mode = assigned.get("render_mode") or games_mode
    metadata = {**games_metadata, **(assigned.get("metadata") or {})}
    if "autoreset_mode" not in games_metadata:
        metadata.pop("autoreset_mode", None)
    if mode == games_mode and repr(metadata) == repr(games_metadata):
        return game
    label = AECLabel(game) if isinstance(game, AECEnv) else ParallelLabel(game)
    label.render_mode, label.metadata = mode, metadata
    return label


def unlabelled(game: Any) -> Any:
    """The game without the wrapper that `game_in` may have added."""
    return game.env if isinstance(game, AECLabel | ParallelLabel) else game


class AECLabel(BaseWrapper):  # type: ignore[misc,type-arg,unused-ignore]
    """A wrapper that only carries a `render_mode` and `metadata`."""


class ParallelLabel(BaseParallelWrapper):  # type: ignore[misc,type-arg,unused-ignore]
    """The same for a parallel game."""


def _package(module: str) -> str:
    return module.partition(".")[0]
