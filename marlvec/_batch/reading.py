"""Reading a value that a user or a game has handed over, without guessing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from .spaces import Array, Space, is_list, leaves


def is_by_seat(space: Space, batch: Any, count: int) -> bool | None:
    """Whether ``batch`` has a value for each of ``count`` seats, or a batch for each part.

    None if it could be either.
    """
    if isinstance(space, spaces.Dict):
        return not isinstance(batch, Mapping)
    if not isinstance(space, spaces.Tuple):
        return False
    if not is_list(batch):
        return True  # neither, and its count will say so
    if len(batch) not in (count, len(space)):
        return not isinstance(batch, tuple)  # only to choose the error
    if count != len(space):
        return len(batch) == count
    if isinstance(batch, list) and all(isinstance(item, tuple) for item in batch):
        return True
    if isinstance(batch, tuple) and _holds_batches(space, batch):
        return False
    return True if count == 1 and not isinstance(batch, list) else None


def _holds_batches(space: Space, batch: Any) -> bool:
    """Whether no leaf that Gymnasium batches as an array has a tuple, which may be one seat's."""
    try:
        parts = [leaf.pick(batch) for leaf in leaves(space) if leaf.fixed]
    except (LookupError, TypeError):
        return False
    return not any(isinstance(part, tuple) or not hasattr(part, "__len__") for part in parts)


def surplus(space: Space, value: Any) -> list[str]:
    """The labels of the parts of ``value`` that its ``Dict`` and ``Tuple`` spaces do not have."""
    parts: dict[Any, Space]
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        parts, keys = space.spaces, list(value)
    elif isinstance(space, spaces.Tuple) and is_list(value):
        parts, keys = dict(enumerate(space.spaces)), list(range(len(value)))
    else:
        return []
    return [
        f"[{key!r}]{label}"
        for key in keys
        for label in (surplus(parts[key], value[key]) if key in parts else [""])
    ]


def convert(value: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Floats may be rounded. Nothing is broadcast, and no integer changes its value."""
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
