"""Showing a model its observations as the wrappers of its env would.

The wrappers themselves cannot be used: they step all their rows at once, and hold those rows'
frames. So the work of SB3's own is done again here, for any seats. It is first written down as
plain data, a *sight*, which a stored policy can carry into any later release.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from .._batch.spaces import Array
from .._errors import warn
from .turn import Turn

SIGHT = "marlvec_sight"  # the attribute of a stored policy

# What one wrapper does: its kind, and its settings for each key (None, outside a dict).
_Change = tuple[str, dict[Any, Any]]
Sight = tuple[Any, list[_Change]]  # the observation space that goes in, and what is done to it

_CHANGING = ("VecNormalize", "VecFrameStack", "VecTransposeImage", "VecExtractDictObs")
_WATCHING = ("VecMonitor", "VecCheckNan", "VecVideoRecorder")


def wrappers_of(model: Any) -> list[Any]:
    """Innermost first. It leaves out an unknown one that reshapes observations, and all inside."""
    found: list[Any] = []
    env: Any = getattr(model, "env", None)
    while _is(env, "VecEnvWrapper"):
        if not _is_known(env) and env.observation_space.shape != env.venv.observation_space.shape:
            break
        found.insert(0, env)
        env = env.venv
    return found


def _is_known(wrapper: Any) -> bool:
    return _is(wrapper, *_CHANGING, *_WATCHING)


def warn_of_unknown_wrappers(model: Any) -> None:
    """One around something that is no ``VecEnv``, such as SuperSuit's, only adapts that to SB3."""
    wrappers = [own for own in wrappers_of(model) if _is(own.venv, "VecEnv")]
    if unknown := [type(own).__name__ for own in wrappers if not _is_known(own)]:
        warn(
            f"as an opponent, or in an evaluation, this model plays without {', '.join(unknown)}. "
            "If that changes observations or actions, make it a wrapper of the game."
        )


def sight_of(model: Any) -> Sight:
    """Of a live model, as its wrappers are at this moment."""
    if not (wrappers := wrappers_of(model)):
        return getattr(model, SIGHT, (getattr(model, "observation_space", None), []))
    changes = [_describe(wrapper) for wrapper in wrappers if _is(wrapper, *_CHANGING)]
    return wrappers[0].venv.observation_space, changes


def _describe(wrapper: Any) -> _Change:
    if _is(wrapper, "VecNormalize"):
        moments = _by_key(wrapper.obs_rms) if wrapper.norm_obs else {}
        return "normalize", {
            key: (own.mean, np.sqrt(own.var + wrapper.epsilon), wrapper.clip_obs)
            for key, own in moments.items()
        }
    if _is(wrapper, "VecTransposeImage"):
        keys = [] if wrapper.skip else vars(wrapper).get("image_space_keys", [None])
        return "transpose", dict.fromkeys(keys, (0, 3, 1, 2))
    if _is(wrapper, "VecFrameStack"):
        stacks = _by_key(
            getattr(wrapper.stacked_obs, "sub_stacked_observations", wrapper.stacked_obs)
        )
        return "stack", {
            key: (own.stack_dimension, np.zeros_like(own.stacked_obs[0]))
            for key, own in stacks.items()
        }
    return "extract", {wrapper.key: None}


def _by_key(parts: Any) -> dict[Any, Any]:
    return parts if isinstance(parts, dict) else {None: parts}


def as_seen(model: Any, turn: Turn, owner: Hashable) -> Any:
    """``owner`` keeps this model's frames apart from others' in the games' notes."""
    observations = turn.observations
    for depth, (kind, settings) in enumerate(sight_of(model)[1]):
        for key, setting in settings.items():
            part = observations if key is None else observations[key]
            if kind == "normalize":
                mean, deviation, clip = setting
                part = np.clip((part - mean) / deviation, -clip, clip).astype(np.float32)
            elif kind == "transpose":
                part = part.transpose(setting)
            elif kind == "stack":
                part = _stacked(part, turn, (owner, depth, key), *setting)
            whole = key is None or kind == "extract"
            observations = part if whole else {**observations, key: part}
    return observations


def _stacked(frames: Array, turn: Turn, key: Hashable, axis: int, blank: Array) -> Array:
    """Each seat's last frames, oldest first, with zeros for those before its game began."""
    seats = turn.seats()
    before = np.stack([game.notes.get((key, agent), blank) for game, agent in seats])
    kept = np.split(before, [frames.shape[axis]], axis)[1]
    stacked = np.concatenate([kept, frames.astype(blank.dtype)], axis)
    for (game, agent), own in zip(seats, stacked):
        game.notes[key, agent] = own.copy()
    return stacked


def _is(env: Any, *kinds: str) -> bool:
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")
    return sb3 is not None and isinstance(env, tuple(getattr(sb3, kind) for kind in kinds))
