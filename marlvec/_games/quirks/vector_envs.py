"""Telling SuperSuit's shape of vector env, which can be a copy, from other libraries' shapes."""

from __future__ import annotations

import sys
from typing import Any


def has_another_shape(env: Any) -> bool:
    """Whether this vector env is SB3's, or has batched spaces, or has spaces by agent."""
    if type(env).__name__ == "MarkovVectorEnv":
        return False
    sb3 = sys.modules.get("stable_baselines3.common.vec_env")
    single = getattr(env, "single_observation_space", None)
    return (
        (sb3 is not None and isinstance(env, sb3.VecEnv))
        or callable(env.observation_space)
        or (single is not None and single != env.observation_space)
    )
