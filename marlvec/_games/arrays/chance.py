"""Random legal actions for many copies at once.

One generator for the whole shard would make a copy's moves depend on the layout, and one for each
copy would cost a Python call each. So the numbers are a hash of a key that each copy has.
"""

from __future__ import annotations

import numpy as np
from gymnasium import spaces

from ..._batch.spaces import Array, Space, leaves, mask_width, own_copy


def scramble(keys: Array, salt: int | Array) -> Array:
    """New 64-bit keys, unrelated for different salts. This is SplitMix64."""
    keys = keys + (np.array(salt, np.uint64, ndmin=1) + np.uint64(1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    keys = (keys ^ keys >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    scrambled: Array = keys ^ keys >> np.uint64(31)
    return scrambled


def random_actions(space: Space, masks: Array | None, keys: Array) -> list[Array]:
    """For each leaf of the space, an array with an action for each key."""
    parts, start = [], 0
    for number, leaf in enumerate(leaves(space)):
        own, inner, width = scramble(keys, number), leaf.space, mask_width(leaf.space)
        if width:
            # Each legal choice gets a random score, and the highest in each dimension is taken.
            scores = _uniform(own, width) + (
                0 if masks is None else masks[:, start : start + width]
            )
            sizes = np.full(width // 2, 2) if isinstance(inner, spaces.MultiBinary) else None
            sizes = np.ravel(getattr(inner, "nvec", width)) if sizes is None else sizes
            chosen = [part.argmax(1) for part in np.split(scores, sizes.cumsum()[:-1], 1)]
            part = np.stack(chosen, 1).reshape(-1, *leaf.shape) + getattr(inner, "start", 0)
            start += width
        elif isinstance(inner, spaces.Box) and leaf.dtype.kind == "f" and inner.is_bounded():
            shares = _uniform(own, inner.low.size).reshape(-1, *leaf.shape)
            part = inner.low * (1 - shares) + inner.high * shares
        else:
            sampler = own_copy(inner)
            part = np.array([(sampler.seed(key), sampler.sample())[1] for key in own.tolist()])
        parts.append(part.astype(leaf.dtype))
    return parts


def _uniform(keys: Array, count: int) -> Array:
    return (scramble(keys[:, None], np.arange(count)) >> np.uint64(11)) * 2.0**-53
