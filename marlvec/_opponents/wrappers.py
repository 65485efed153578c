"""Showing a model its observations as the wrappers of its env would.

The wrappers themselves cannot be used: they step all their rows at once, and hold those rows'
frames. So the work of SB3's own is done again here, for any seats.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from .snapshots import normalized
from .turn import Turn

_CHANGING = ("VecNormalize", "VecFrameStack", "VecTransposeImage", "VecExtractDictObs")
_WATCHING = ("VecMonitor", "VecCheckNan", "VecVideoRecorder")


def wrappers_of(model: Any) -> list[Any]:
    """Innermost first. It leaves out an unknown one that reshapes observations, and all inside."""
    found: list[Any] = []
    env: Any = getattr(model, "env", None)
    while _is(env, "VecEnvWrapper"):
        if not is_known(env) and env.observation_space.shape != env.venv.observation_space.shape:
            break
        found.insert(0, env)
        env = env.venv
    return found


def is_known(wrapper: Any) -> bool:
    return _is(wrapper, *_CHANGING, *_WATCHING)


def as_seen(model: Any, turn: Turn, owner: Hashable) -> Any:
    """``owner`` keeps this model's frames apart from others' in the games' notes."""
    observations, wrappers = turn.observations, wrappers_of(model)
    for depth, wrapper in enumerate(wrappers):
        if _is(wrapper, "VecNormalize"):
            observations = wrapper.normalize_obs(observations)
        elif _is(wrapper, "VecTransposeImage"):
            observations = wrapper.transpose_observations(observations)
        elif _is(wrapper, "VecExtractDictObs"):
            observations = observations[wrapper.key]
        elif _is(wrapper, "VecFrameStack"):
            observations = _stacked(wrapper.stacked_obs, observations, turn, (owner, depth))
    return observations if wrappers else normalized(model, observations)


def _stacked(stack: Any, frames: Any, turn: Turn, key: Hashable) -> Any:
    """Each seat's last frames, oldest first, with zeros for those before its game began."""
    if isinstance(frames, dict):
        parts = stack.sub_stacked_observations.items()
        return {name: _stacked(part, frames[name], turn, (key, name)) for name, part in parts}
    seats, axis = turn.seats(), stack.stack_dimension
    blank = np.zeros_like(stack.stacked_obs[0])
    before = np.stack([game.notes.get((key, agent), blank) for game, agent in seats])
    kept = np.split(before, [frames.shape[axis]], axis)[1]
    stacked = np.concatenate([kept, frames.astype(blank.dtype)], axis)
    for (game, agent), own in zip(seats, stacked):
        game.notes[key, agent] = own.copy()
    return stacked


def _is(env: Any, *kinds: str) -> bool:
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")
    return sb3 is not None and isinstance(env, tuple(getattr(sb3, kind) for kind in kinds))
