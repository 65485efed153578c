"""Reading the values that a user or a game hands over: their nesting, shapes and dtypes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from .spaces import Array, Space, is_list, leaves


def is_by_seat(space: Space, batch: Any, count: int) -> bool:
    """Whether ``batch`` has a value for each of ``count`` seats, and not a batch for each part.

    For a ``Tuple`` space, a list or an array goes seat by seat, and a tuple goes part by part.
    One that fits only the other way is read that way.
    """
    if isinstance(space, spaces.Dict):
        return not isinstance(batch, Mapping)
    if not isinstance(space, spaces.Tuple):
        return False
    if isinstance(batch, list | np.ndarray):
        return not (is_list(batch) and len(batch) == len(space) != count)
    if _length(batch) != count:
        return not isinstance(batch, tuple | Mapping) and _length(batch) != len(space)
    return any(_length(part) != count for part in _batches(space, batch))


def is_ambiguous(space: Space, batch: Any, count: int) -> bool:
    """Whether ``batch`` has as many seats as its ``Tuple`` has parts, and no type to tell which.

    A list of tuples plainly goes seat by seat, and a tuple of arrays or lists part by part.
    """
    if not (isinstance(space, spaces.Tuple) and _length(batch) == count == len(space)):
        return False
    if isinstance(batch, list):
        return not all(isinstance(item, tuple) for item in batch)
    plain = isinstance(batch, tuple) and tuple not in map(type, _batches(space, batch))
    return count > 1 and not plain


def _batches(space: Space, batch: Any) -> list[Any]:
    """What ``batch`` has at each leaf of a fixed size, if it is read part by part."""
    try:
        return [leaf.pick(batch) for leaf in leaves(space) if leaf.fixed]
    except (LookupError, TypeError):
        return [None]


def _length(value: Any) -> int | None:
    return len(value) if is_list(value) else None


def surplus(space: Space, value: Any) -> list[str]:
    """The labels of the parts of ``value`` that its ``Dict`` and ``Tuple`` spaces do not have."""
    parts: dict[Any, Space]
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        parts, keys = space.spaces, list(value)
    elif isinstance(space, spaces.Tuple) and is_list(value):
        parts, keys = dict(enumerate(space.spaces)), list(range(len(value)))
    else:
        return []
    labels = []
    for key in keys:
        if key in parts:
            labels += [f"[{key!r}]{label}" for label in surplus(parts[key], value[key])]
        else:
            labels.append(f"[{key!r}]")
    return labels


def convert(value: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """``value`` as an array that can be stored in one of this shape and dtype, or a ValueError.

    Floats may be rounded. Nothing is broadcast, and no integer changes its value.
    """
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"is not an array ({error})") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"is not numeric ({value!r:.100})")
    if array.shape != shape:
        raise ValueError(f"has shape {array.shape}")
    if dtype.kind == "f" or np.can_cast(array.dtype, dtype):
        return array
    with np.errstate(invalid="ignore"):
        converted = array.astype(dtype)
    changed = converted != array
    if changed.any():
        raise ValueError(f"holds {array[changed].flat[0]}, which {dtype} cannot store")
    return converted
