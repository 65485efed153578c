"""Doing to raw observations what the wrappers of a model's env would do.

The wrappers themselves cannot be used: they step all their rows at once, and hold those rows'
frames. So the work of SB3's own wrappers is written down as plain data, and done again here for
any batch. Stored policies carry that data, so its layout and its attribute's name must not change.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .._batch.spaces import Array
from .._errors import warn

STORED_AS = "marlvec_sight"  # the attribute in which a copy of a policy keeps its preprocessing

# What one wrapper does: its kind, and its settings for each key of the observation. The key is None
# if the observation is not a dict.
Transform = tuple[str, dict[Any, Any]]
Preprocessing = tuple[Any, list[Transform]]  # the raw observation space, and its transforms

_TRANSFORMING = ("VecNormalize", "VecFrameStack", "VecTransposeImage", "VecExtractDictObs")
_KNOWN = (*_TRANSFORMING, "VecMonitor", "VecCheckNan", "VecVideoRecorder")


def preprocessing_of(model: Any) -> Preprocessing:
    """What a live model's wrappers do at this moment, or what a copied policy has stored."""
    if not (wrappers := _wrappers_of(model)):
        return getattr(model, STORED_AS, (getattr(model, "observation_space", None), []))
    transforms = [_describe(wrapper) for wrapper in wrappers if _is(wrapper, *_TRANSFORMING)]
    return wrappers[0].venv.observation_space, transforms


def blank_frames(transforms: list[Transform]) -> list[Array]:
    """Each stack of frames as it is before an episode's first observation, for one agent."""
    stacks = (settings.values() for kind, settings in transforms if kind == "stack")
    return [blank for settings in stacks for _, blank in settings]


def preprocess(
    transforms: list[Transform], observations: Any, frames: list[Array]
) -> tuple[Any, list[Array]]:
    """Returns a batch as the network takes it, and the stacks of frames with this batch added.

    ``frames`` has a batch for each of :func:`blank_frames`. No argument is changed.
    """
    stacked: list[Array] = []
    for kind, settings in transforms:
        for key, setting in settings.items():
            part = observations if key is None else observations[key]
            if kind == "normalize":
                mean, deviation, clip = setting
                part = np.clip((part - mean) / deviation, -clip, clip).astype(np.float32)
            elif kind == "transpose":
                part = part.transpose(setting)
            elif kind == "stack":
                axis, blank = setting
                _, kept = np.split(frames[len(stacked)], [part.shape[axis]], axis)
                part = np.concatenate([kept, part.astype(blank.dtype)], axis)
                stacked.append(part)
            whole = key is None or kind == "extract"
            observations = part if whole else {**observations, key: part}
    return observations, stacked


def warn_of_unknown_wrappers(model: Any) -> None:
    """Warns of the wrappers that the model will play without.

    A wrapper around something that is no ``VecEnv``, such as SuperSuit's, only adapts that to SB3,
    and is not named.
    """
    wrappers = [wrapper for wrapper in _wrappers_of(model) if _is(wrapper.venv, "VecEnv")]
    if unknown := [type(wrapper).__name__ for wrapper in wrappers if not _is(wrapper, *_KNOWN)]:
        warn(
            f"outside its own env, this model plays without {', '.join(unknown)}. "
            "If that changes observations or actions, make it a wrapper of the game."
        )


def warn_of_missing_statistics(model: Any) -> None:
    """Warns if the model learned under ``VecNormalize``, and was loaded without that.

    An on-policy model holds a raw observation only if it learned so. An off-policy model always
    holds one, so nothing can be said about it.
    """
    raw = getattr(model, "_last_original_obs", None) if hasattr(model, "rollout_buffer") else None
    if raw is not None and model.get_vec_normalize_env() is None:
        warn(
            "this model learned under VecNormalize but was loaded without it, so it will be "
            "given raw observations. Attach the statistics:\n"
            "    PPO.load(path, env=VecNormalize.load(statistics_path, env))\n"
            "or, if only rewards were normalised, pass model.policy."
        )


def _wrappers_of(model: Any) -> list[Any]:
    """The wrappers of the model's env, innermost first.

    The list stops short of an unknown wrapper that reshapes observations, since what lies inside
    that one does not fit the network.
    """
    found: list[Any] = []
    env: Any = getattr(model, "env", None)
    while _is(env, "VecEnvWrapper"):
        reshapes = env.observation_space.shape != env.venv.observation_space.shape
        if reshapes and not _is(env, *_KNOWN):
            break
        found.insert(0, env)
        env = env.venv
    return found


def _describe(wrapper: Any) -> Transform:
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
        whole = wrapper.stacked_obs
        stacks = _by_key(getattr(whole, "sub_stacked_observations", whole))
        return "stack", {
            key: (own.stack_dimension, np.zeros_like(own.stacked_obs[0]))
            for key, own in stacks.items()
        }
    return "extract", {wrapper.key: None}


def _by_key(parts: Any) -> dict[Any, Any]:
    return parts if isinstance(parts, dict) else {None: parts}


def _is(env: Any, *kinds: str) -> bool:
    """Whether ``env`` is of one of these SB3 classes. It cannot be if SB3 was never imported."""
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")
    return sb3 is not None and isinstance(env, tuple(getattr(sb3, kind) for kind in kinds))
