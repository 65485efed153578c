"""Copies of values that their owner may go on changing."""

from __future__ import annotations

import copy
import gc
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

Info = dict[Any, Any]

_IMMUTABLE = frozenset(
    {int, float, bool, str, bytes, complex, type(None)}
    | {np.dtype(code).type for code in "?bBhHiIlLqQefdgFDSU"}
)
_CODE = (type, types.ModuleType, types.FunctionType, types.FrameType)  # which is never copied


def snapshot(value: Any, keep: Sequence[Any] = ()) -> Any:
    """A deep copy, quick for plain data.

    Passed as they are: the objects in ``keep``, what cannot be copied, and what has a finalizer,
    since its copy would in the end close a file or a process that the original still uses.
    """
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if kind is np.ndarray and not value.dtype.hasobject:
        return value.copy()
    return _copy(value, {id(kept): kept for kept in keep})


def with_finalizers(value: Any, stop_at: Sequence[Any]) -> list[Any]:
    """The objects deep inside ``value`` that have a finalizer, for :func:`snapshot` to keep."""
    found, pending, seen = [], [value], {id(stop): stop for stop in stop_at}
    while pending:
        kind = type(part := pending.pop())
        if kind in _IMMUTABLE or id(part) in seen or issubclass(kind, _CODE):
            continue
        seen[id(part)] = part
        if hasattr(kind, "__del__"):
            found.append(part)
        else:
            pending += gc.get_referents(part)
    return found


def _copy(value: Any, made: dict[int, Any]) -> Any:
    """``made`` has the containers met so far, by id, so that one may contain itself."""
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
                    entries[key] = _copy(item, made)
            return entries
        if kind is list:
            items = made[id(value)] = value.copy()
            items[:] = [_copy(item, made) for item in value]
            return items
        if kind is tuple or kind is set:
            return kind([_copy(item, made) for item in value])
        return value if hasattr(kind, "__del__") else copy.deepcopy(value, made.copy())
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
    for info, row in zip(infos, rows):
        made = {id(info): row}
        for key, value in row.items():
            if type(value) not in _IMMUTABLE:
                row[key] = _copy(value, made)
    return rows
