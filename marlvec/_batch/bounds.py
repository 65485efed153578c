"""Copying, comparing and pickling large boxes without paying for their bounds each time.

A ``Box`` holds four arrays of its own shape, nearly always filled with one value. Treated naively,
every copy of a space costs four observations' worth of memory, and there are many copies.
"""

from __future__ import annotations

import hashlib
import weakref
from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]

_LARGE = 1 << 18  # entries. Smaller bounds are simply copied, and so stay writable.

_by_content: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


def is_large(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.size >= _LARGE


def shared(bound: Array) -> Array:
    """A read-only equal of a large bound, which takes no memory if it is constant or known."""
    if not any(bound.strides):
        return bound
    if bound.min() == bound.max():
        return np.broadcast_to(bound.flat[0], bound.shape)
    key = bound.shape, bound.dtype, hashlib.sha256(np.ascontiguousarray(bound).data).digest()
    known = _by_content.get(key)
    if known is None:
        known = _by_content[key] = bound.copy() if bound.flags.writeable else bound
        known.flags.writeable = False
    return known


def for_pickle(bound: Array) -> object:
    """What pickles as ``shared(bound)``: NumPy would write out every entry of a constant."""
    bound = shared(bound)
    return bound if any(bound.strides) else _Constant(bound)


class _Constant:
    def __init__(self, bound: Array) -> None:
        self._arguments = bound.flat[0], bound.shape

    def __reduce__(self) -> tuple[object, ...]:
        return np.broadcast_to, self._arguments


def same(one: Array, other: Array) -> bool:
    """For bounds of one shape and dtype."""
    if not is_large(one):
        return one.tobytes() == other.tobytes()
    if not any(one.strides + other.strides):
        return bool(one.flat[0] == other.flat[0])
    return one is other or np.array_equal(one, other)


def digest(bound: Array) -> bytes:
    """Equal for equal bounds, and mostly unequal for others."""
    return bound.flat[:: 1 + bound.size // 1024].tobytes()
