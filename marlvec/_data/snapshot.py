"""Copies of values that their owner may go on changing."""

from __future__ import annotations

import copy
import gc
from collections.abc import Sequence
from typing import Any

import numpy as np

Info = dict[Any, Any]

_IMMUTABLE = frozenset(
    {int, float, bool, str, bytes, complex, type(None)}
    | {np.dtype(code).type for code in "?bBhHiIlLqQefdgFDSU"}
)


def snapshot(value: Any, *, objects: bool = True) -> Any:
    """A deep copy, quick for plain data. What cannot be copied is passed as it is.

    With ``objects=False`` only arrays and containers are copied.
    """
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    try:
        if kind is dict:
            return {key: snapshot(item, objects=objects) for key, item in value.items()}
        if kind is list or kind is tuple or kind is set:
            return kind([snapshot(item, objects=objects) for item in value])
        return copy.deepcopy(value) if objects else value
    except Exception:
        return value


def snapshot_infos(infos: Sequence[Any]) -> list[Info]:
    """A dict of its own for each row, which shares nothing mutable with the game's."""
    try:
        rows = list(map(dict.copy, infos))
    except TypeError:
        rows = [dict(info or ()) for info in infos]
    # get_referents lists the values of all the dicts in one C loop: twice as fast as values().
    if _IMMUTABLE.issuperset(map(type, gc.get_referents(*rows))):
        return rows
    return [{key: snapshot(value) for key, value in row.items()} for row in rows]
