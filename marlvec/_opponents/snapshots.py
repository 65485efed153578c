"""What is kept of a model: its policy, and the statistics that it sees the game through.

Both are stored without any class of ours, so that a later release can open them.
"""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import _pickling

_STATISTICS = "marlvec_statistics"  # a policy's attribute: {key or None: (mean, deviation, clip)}


def storable(opponent: Any) -> Any:
    """An SB3 model holds its env and its log files. Its policy alone can play."""
    if isinstance(opponent, Mapping):
        return {name: storable(player) for name, player in opponent.items()}
    if not (hasattr(opponent, "learn") and hasattr(getattr(opponent, "policy", None), "predict")):
        return opponent
    policy = copy.copy(opponent.policy)
    if (normalizer := _normalizer_of(opponent)) is not None:
        moments = normalizer.obs_rms
        statistics = {
            key: (own.mean, np.sqrt(own.var + normalizer.epsilon), normalizer.clip_obs)
            for key, own in (moments if isinstance(moments, dict) else {None: moments}).items()
        }
        setattr(policy, _STATISTICS, statistics)
    return policy


def snapshot_of(model: Any) -> Any:
    """A policy that plays as the model does now, whatever that learns later."""
    policy = storable(model)
    policy.optimizer = None  # twice the size of the weights
    # Not deepcopy, which refuses the tensors that a policy keeps from its last update.
    frozen = _pickling.loads(_pickling.dumps_to_send(policy, "model's policy"))
    frozen.set_training_mode(False)
    return frozen.requires_grad_(False)


def normalized(model: Any, observations: Any) -> Any:
    """The observations as the model saw them while it learned."""
    if (normalizer := _normalizer_of(model)) is not None:
        return normalizer.normalize_obs(observations)
    for key, (mean, deviation, clip) in getattr(model, _STATISTICS, {}).items():
        raw = observations if key is None else observations[key]
        scaled = np.clip((raw - mean) / deviation, -clip, clip).astype(np.float32)
        observations = scaled if key is None else {**observations, key: scaled}
    return observations


def lacks_statistics(model: Any) -> bool:
    """Whether it learned under ``VecNormalize``, and was loaded without that.

    Only then does an on-policy model hold a raw observation. An off-policy one always does.
    """
    raw = getattr(model, "_last_original_obs", None) if hasattr(model, "rollout_buffer") else None
    return raw is not None and model.get_vec_normalize_env() is None


def _normalizer_of(model: Any) -> Any:
    normalizer = getattr(model, "get_vec_normalize_env", lambda: None)()
    return normalizer if normalizer is not None and normalizer.norm_obs else None
