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
    count = np.array(salt, np.uint64, ndmin=1) + np.uint64(1)
    keys = keys + count * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ keys >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ keys >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    scrambled: Array = keys ^ keys >> np.uint64(31)
    return scrambled


def random_actions(space: Space, masks: Array | None, keys: Array) -> list[Array]:
    """For each leaf of the space, an array with an action for each key."""
    parts = []
    start = 0  # of the leaf's part of the masks
    for number, leaf in enumerate(leaves(space)):
        leaf_keys, inner = scramble(keys, number), leaf.space
        if width := mask_width(inner):
            # Each choice gets a random score below 1, and a legal choice gets 1 more.
            scores = _uniform(leaf_keys, width)
            if masks is not None:
                scores += masks[:, start : start + width]
            part = _best_choices(inner, scores).reshape(-1, *leaf.shape)
            part = part + getattr(inner, "start", 0)
            start += width
        elif isinstance(inner, spaces.Box) and leaf.dtype.kind == "f" and inner.is_bounded():
            shares = _uniform(leaf_keys, inner.low.size).reshape(-1, *leaf.shape)
            part = inner.low * (1 - shares) + inner.high * shares
        else:
            part = _sample_one_by_one(inner, leaf_keys)
        parts.append(part.astype(leaf.dtype))
    return parts


def _best_choices(space: Space, scores: Array) -> Array:
    """For each row of scores, the choice with the highest score in each dimension of the space."""
    if isinstance(space, spaces.MultiDiscrete):
        dimensions = np.split(scores, space.nvec.ravel().cumsum()[:-1], 1)
        return np.stack([dimension.argmax(1) for dimension in dimensions], 1)
    if isinstance(space, spaces.MultiBinary):
        scores = scores.reshape(len(scores), -1, 2)
    best: Array = scores.argmax(-1)
    return best


def _sample_one_by_one(space: Space, keys: Array) -> Array:
    sampler = own_copy(space)
    samples = []
    for key in keys.tolist():
        sampler.seed(key)
        samples.append(sampler.sample())
    return np.array(samples)


def _uniform(keys: Array, count: int) -> Array:
    return (scramble(keys[:, None], np.arange(count)) >> np.uint64(11)) * 2.0**-53
