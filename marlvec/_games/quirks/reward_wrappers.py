"""Which wrappers hide the ``reward_space`` of a game with several objectives.

The shape of the rewards must be known before the first step, and the rewards themselves could not
tell it anyway: a game with two objectives may return a bare 0, as may a wrapper that sums them.
So it is declared. The outermost ``reward_space`` counts, unless it lies beneath a wrapper that
may turn the objectives into one number: one that is listed here, or the user's own.
"""

from __future__ import annotations

from typing import Any

from .. import attributes

# The wrappers of these packages keep a reward's shape, but for the ones named.
_LIBRARIES = ("gymnasium", "marlvec", "mo_gymnasium", "momaland", "pettingzoo", "supersuit")
_MAY_SUM = ("LinearReward", "LinearizeReward", "TransformReward", "reward_lambda")


def reward_space(env: Any) -> Any:
    """The one that describes the rewards which leave ``env``, or None."""
    for layer in attributes.layers(env):
        if hasattr(layer, "reward_space") and attributes.owns(layer, "reward_space"):
            return layer.reward_space
        if _may_sum(type(layer)):
            break
    return None


def _may_sum(kind: type) -> bool:
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] in _LIBRARIES:
            return base.__name__.endswith(_MAY_SUM)
        if vars(base).keys() & {"step", "reward", "last"}:
            return True
    return False
