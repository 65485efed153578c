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

STORED_AS = "marlvec_sight"  # the attribute in which a copy of a policy keeps its preprocessing

# What one wrapper does: its kind, and its settings for each key of the observation. The key is None
# if the observation is not a dict.
Transform = tuple[str, dict[Any, Any]]
Preprocessing = tuple[Any, list[Transform]]  # the raw observation space, and its transforms

TRANSFORMING = ("VecNormalize", "VecFrameStack", "VecTransposeImage", "VecExtractDictObs")
KNOWN = (*TRANSFORMING, "VecMonitor", "VecCheckNan", "VecVideoRecorder")
_SB3 = "stable_baselines3.common.vec_env"


def preprocessing_of(model: Any) -> Preprocessing:
    """What a live model's wrappers do at this moment, or what a copied policy has stored."""
    if not (wrappers := wrappers_of(model)):
        return getattr(model, STORED_AS, (getattr(model, "observation_space", None), []))
    transforms = [_describe(wrapper) for wrapper in wrappers if is_a(wrapper, *TRANSFORMING)]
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
            if key is not None and kind != "extract":  # the other keys stay as they are
                part = {**observations, key: part}
            observations = part
    return observations, stacked


def wrappers_of(model: Any) -> list[Any]:
    """The wrappers of the model's env, innermost first.

    The list stops short of an unknown wrapper that reshapes observations, since what lies inside
    that one does not fit the network.
    """
    found: list[Any] = []
    env: Any = getattr(model, "env", None)
    while is_a(env, "VecEnvWrapper"):
        reshapes = env.observation_space.shape != env.venv.observation_space.shape
        if reshapes and not is_a(env, *KNOWN):
            break
        found.insert(0, env)
        env = env.venv
    return found


def _describe(wrapper: Any) -> Transform:
    if is_a(wrapper, "VecNormalize"):
        if not wrapper.norm_obs:
            return "normalize", {}
        return "normalize", {
            key: (rms.mean, np.sqrt(rms.var + wrapper.epsilon), wrapper.clip_obs)
            for key, rms in by_key(wrapper.obs_rms).items()
        }
    if is_a(wrapper, "VecTransposeImage"):
        if wrapper.skip:
            return "transpose", {}
        keys = vars(wrapper).get("image_space_keys", [None])
        return "transpose", dict.fromkeys(keys, (0, 3, 1, 2))
    if is_a(wrapper, "VecFrameStack"):
        whole = wrapper.stacked_obs
        stacks = by_key(getattr(whole, "sub_stacked_observations", whole))
        return "stack", {
            key: (stack.stack_dimension, np.zeros_like(stack.stacked_obs[0]))
            for key, stack in stacks.items()
        }
    return "extract", {wrapper.key: None}


def by_key(parts: Any) -> dict[Any, Any]:
    """What a wrapper keeps for each key of a dict observation, or for None if it is no dict."""
    return parts if isinstance(parts, dict) else {None: parts}


def is_a(env: Any, *kinds: str) -> bool:
    """Whether ``env`` is of one of these SB3 classes. It cannot be if SB3 was never imported."""
    return _SB3 in sys.modules and isinstance(env, tuple(map(sb3_class, kinds)))


def sb3_class(kind: str) -> Any:
    return getattr(sys.modules[_SB3], kind)
