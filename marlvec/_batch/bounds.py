"""Comparing and pickling large boxes without paying for their bounds each time.

A ``Box`` holds four arrays of its own shape, nearly always filled with one value. Workers describe
every copy's spaces to the caller, so plain pickles would cost four observations for each copy.
"""

from __future__ import annotations

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]

_LARGE = 1 << 18  # entries


def is_large_and_constant(value: object) -> bool:
    if not isinstance(value, np.ndarray) or value.size < _LARGE:
        return False
    return not any(value.strides) or bool(value.min() == value.max())


class Constant:
    """Pickles a constant bound as one number. It loads as a read-only view that takes no memory."""

    def __init__(self, bound: Array) -> None:
        self._arguments = bound.flat[0], bound.shape

    def __reduce__(self) -> tuple[object, ...]:
        return np.broadcast_to, self._arguments


def same(one: Array, other: Array) -> bool:
    """Whether two bounds of one shape and dtype are equal."""
    if one.size < _LARGE:
        return one.tobytes() == other.tobytes()
    if not any(one.strides + other.strides):
        return bool(one.flat[0] == other.flat[0])
    return one is other or np.array_equal(one, other)


def digest(bound: Array) -> bytes:
    """A sample of the entries: equal for equal bounds, and mostly unequal for others."""
    return bound.flat[:: 1 + bound.size // 1024].tobytes()
