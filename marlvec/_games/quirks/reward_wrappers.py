"""Which wrappers hide the ``reward_space`` of a game with several objectives.

The shape of the rewards must be known before the first step, and the rewards themselves could not
tell it anyway: a game with two objectives may return a bare 0, as may a wrapper that sums them.
So it is declared. The outermost ``reward_space`` counts, unless it lies beneath a wrapper that
may turn the objectives into one number: one that is listed here, or the user's own.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.wrappers import TransformReward

from .. import attributes

# The wrappers of these packages keep a reward's shape, but for the ones named.
_LIBRARIES = ("gymnasium", "marlvec", "mo_gymnasium", "momaland", "pettingzoo", "supersuit")
_SUMS = ("LinearReward", "LinearizeReward")
_MAY_SUM = (*_SUMS, "TransformReward", "reward_lambda")


def reward_space(env: Any) -> Any:
    """The ``reward_space`` that describes the rewards which leave ``env``, or None."""
    subclassed: list[Any] = []  # of TransformReward, which may sum the objectives or keep them
    for layer in attributes.layers(env):
        kind = type(layer)
        # Such a wrapper may have a reward_space, but for the rewards that enter it.
        if kind.__name__.endswith(_SUMS):
            break
        if hasattr(layer, "reward_space") and attributes.owns(layer, "reward_space"):
            space = layer.reward_space
            if all(_keeps_shape(wrapper, space) for wrapper in subclassed):
                return space
            break
        changer = _reward_changer(kind)
        if changer is TransformReward and kind is not TransformReward:
            subclassed.append(layer)
        elif changer:
            break
    return None


def _reward_changer(kind: type) -> type | None:
    """The class, among this one and its bases, whose code may sum the objectives."""
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] in _LIBRARIES:
            return base if base.__name__.endswith(_MAY_SUM) else None
        if vars(base).keys() & {"step", "reward", "last"}:
            return base
    return None


def _keeps_shape(wrapper: Any, space: Any) -> bool:
    """Tries a ``TransformReward``'s function on one reward, if that has several objectives."""
    try:
        ones = np.ones(space.shape)
        return ones.size > 1 and np.size(wrapper.func(ones)) > 1
    except Exception:  # it may need what only a reset sets up
        return False
