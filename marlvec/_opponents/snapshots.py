"""What is kept of a model: its policy, with the sight that it has through its env's wrappers."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from .. import _pickling
from .wrappers import SIGHT, sight_of, warn_of_unknown_wrappers


def storable(opponent: Any) -> Any:
    """An SB3 model holds its env and its log files. Its policy alone can play."""
    if isinstance(opponent, Mapping):
        return {name: storable(player) for name, player in opponent.items()}
    if not (hasattr(opponent, "learn") and hasattr(getattr(opponent, "policy", None), "predict")):
        return opponent
    policy = copy.copy(opponent.policy)
    setattr(policy, SIGHT, sight_of(opponent))
    return policy


def snapshot_of(model: Any) -> Any:
    """A policy that plays as the model does now, whatever that learns later."""
    warn_of_unknown_wrappers(model)
    policy = storable(model)
    policy.optimizer = None  # twice the size of the weights
    # Not deepcopy, which refuses the tensors that a policy keeps from its last update.
    frozen = _pickling.loads(_pickling.dumps_to_send(policy, "model's policy"))
    frozen.set_training_mode(False)
    return frozen.requires_grad_(False)


def lacks_statistics(model: Any) -> bool:
    """Whether it learned under ``VecNormalize``, and was loaded without that.

    Only then does an on-policy model hold a raw observation. An off-policy one always does.
    """
    raw = getattr(model, "_last_original_obs", None) if hasattr(model, "rollout_buffer") else None
    return raw is not None and model.get_vec_normalize_env() is None
