"""Making a plain SB3 actor-critic policy obey action masks. Torch is not imported here.

MAPPO's policies are of SB3's own classes, or the user's, whose methods take no masks. So for the
length of one call, a hook changes the logits that leave the policy's ``action_net``.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from .._batch.spaces import Array, mask_width
from .._errors import ArgumentError, UnsupportedError
from .hooks import call_with_hook

T = TypeVar("T")

# The attribute in which MAPPO's policy records whether it learned with masks. Stored policies carry
# it, so its name must not change.
LEARNED_WITH_MASKS = "marlvec_learned_with_masks"

_NEVER = -1e8  # a logit whose probability is zero. With -inf, the entropy's gradient would be NaN.


def predict_with_masks(
    policy: Any, observation: Any, *args: Any, action_masks: Any = None, **kwargs: Any
) -> Any:
    """The policy's ``predict``, among the legal actions."""
    return call_with_masks(
        policy, action_masks, lambda: policy.predict(observation, *args, **kwargs)
    )


def call_with_masks(policy: Any, masks: Any, call: Callable[[], T]) -> T:
    """Runs ``call``, during which the policy gives no chance to the actions that the masks forbid.

    ``masks`` has a row for each observation, in sb3-contrib's layout. None forbids nothing.
    """
    if masks is None:
        return call()

    def forbid(logits: Any) -> Any:
        forbidden = logits.new_tensor(_read(masks, policy.action_space, len(logits))) == 0
        if isinstance(policy.action_space, spaces.MultiBinary):
            # One logit stands for each bit, and two entries of the mask: for its 0 and for its 1.
            logits = logits.masked_fill(forbidden[:, 0::2], -_NEVER)
            return logits.masked_fill(forbidden[:, 1::2], _NEVER)
        return logits.masked_fill(forbidden, _NEVER)

    def unused() -> Exception:
        return UnsupportedError(
            f"{type(policy).__name__} chose its actions without calling its action_net, so the "
            "action masks could not be applied. Let self.action_net compute the logits."
        )

    return call_with_hook(policy.action_net, forbid, call, unused)


def _read(masks: Any, space: Any, rows: int) -> Array:
    legal = np.asarray(masks, bool)
    width = mask_width(space)
    if not width:
        raise ArgumentError(f"the action space {space} cannot be masked. Leave action_masks out.")
    if legal.size != rows * width:
        raise ArgumentError(
            f"the action masks have shape {legal.shape}, but {rows} observations and the action "
            f"space {space} need shape ({rows}, {width}). Pass what env.action_masks() returns."
        )
    return legal.reshape(rows, width)
