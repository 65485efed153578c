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
    """A deep copy, quick for plain data.

    A value that cannot be copied is passed as it is. So is an object with a `__del__`, since its
    copy would in the end close a file or a process that the original still uses. With
    `objects=False`, only arrays and plain dicts, lists, tuples and sets are copied.
    """
    return _copy(value, {}, objects)


def _copy(value: Any, made: dict[int, Any], objects: bool = True) -> Any:
    """`made` has the copies of the containers met so far, by id, as one may contain itself."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    if id(value) in made:
        return made[id(value)]
    try:
        if kind is dict:
            entries = made[id(value)] = value.copy()
            for key, item in value.items():
                if type(item) not in _IMMUTABLE:
                    entries[key] = _copy(item, made, objects)
            return entries
        if kind is list:
            items = made[id(value)] = value.copy()
            items[:] = [_copy(item, made, objects) for item in value]
            return items
        if kind is tuple or kind is set:
            return kind([_copy(item, made, objects) for item in value])
        if objects and not hasattr(kind, "__del__"):
            return copy.deepcopy(value, made.copy())
        return value
    except Exception:
        return value


def snapshot_infos(infos: Sequence[Any]) -> list[Info]:
    """Copies each row's info, so that it shares nothing mutable with the game or other rows."""
    try:
        rows = list(map(dict.copy, infos))
    except TypeError:
        rows = [dict(info or ()) for info in infos]
    # get_referents lists the values of all the dicts in one C loop: twice as fast as values().
    if _IMMUTABLE.issuperset(map(type, gc.get_referents(*rows))):
        return rows
    for info, row in zip(infos, rows):
        made = {id(info): row}
        for key, value in row.items():
            if type(value) not in _IMMUTABLE:
                row[key] = _copy(value, made)
    return rows
