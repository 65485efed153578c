"""Finding what an instance has that its pickled copy has lost.

Playing both and comparing would disturb the user's instance, and comparing attributes alone would
blame the running state of any game that has been played. So the instance is only read. An
attribute counts as lost if copies agree on another value, play leaves that value alone, and the
instance's value, written into a copy, outlasts a reset.
"""

from __future__ import annotations

import contextlib
import copy
import enum
import inspect
import math
import reprlib
import types
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from .._copies import attributes
from .._data.snapshot import snapshot
from .episodes import alone
from .needs import Source
from .player import Limit, Player

Path = tuple[tuple[str, Any], ...]  # steps of (".", attribute) or ("[", key), after a root
Settings = dict[Path, Any]

_MOST_VALUES = 20_000
_MOST_ITEMS = 1000  # in one container
_LARGEST_ARRAY = 1 << 20  # bytes
_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_WHOLE = (type, types.ModuleType, enum.Enum, gymnasium.Space)  # not looked into
_NOT_SETTINGS = ("marlvec", "pygame", "logging")  # packages


@dataclass(frozen=True, repr=False)
class _Label:
    """Stands for a value that is not plain data."""

    text: str
    checksum: int = 0

    def __repr__(self) -> str:
        return self.text


_ABSENT = _Label("missing")


def read(env: Any) -> Settings:
    """Plain data that describes ``env``. Reading runs none of its methods."""
    found: Settings = {}
    seen: set[int] = set()
    queue: deque[tuple[Path, Any]] = deque(((("", name),), root) for name, root in _roots(env))
    while queue and len(found) < _MOST_VALUES:
        path, value = queue.popleft()
        if _is_plain(value):
            found[path] = snapshot(value)
        elif getattr(type(value), "__module__", "").partition(".")[0] not in _NOT_SETTINGS:
            found[path] = _label(value)
            if id(value) not in seen:
                seen.add(id(value))
                queue.extend(((*path, step), part) for step, part in _parts(value))
    return found


def lost(original: Settings, source: Source, options: Mapping[str, Any], limit: Limit) -> list[str]:
    """Describes each setting of the original that the copies from ``source`` do not have."""
    with alone(first := source(), options) as env:
        before = read(first)
        suspects = [
            path
            for path, value in original.items()
            if path[:-1] in before and not _same(value, before.get(path))  # unset counts as None
        ]
        if not suspects:
            return []
        steps = 0
        for steps, _ in enumerate(Player(env).play(limit), 1):
            if steps == 1:  # a counter that wraps round may be back where it began by the end
                suspects = _agreed(suspects, before, read(first))
        suspects = _agreed(suspects, before, read(first))
    if not suspects:
        return []
    limit = Limit(steps, math.inf)  # as many, so that what a reset overwrites ends up the same
    with contextlib.suppress(Exception), alone(game := source(), options) as env:
        suspects = _agreed(suspects, before, read(game))
        for path in suspects:
            _write(game, first, path, snapshot(original[path]))
        list(Player(env).play(limit))  # if the values break it, they matter all the more
        suspects = _agreed(suspects, original, read(game))
    return [
        f"{_spell(path)} is {_show(original[path])}, "
        f"but {_show(before.get(path, _ABSENT))} in a copy"
        for path in suspects
        if path[:-1] not in suspects
    ]


def _agreed(paths: list[Path], one: Settings, other: Settings) -> list[Path]:
    return [path for path in paths if _same(one.get(path, _ABSENT), other.get(path, _ABSENT))]


def _roots(env: Any) -> list[tuple[str, Any]]:
    game = attributes.layers(env)[-1]
    return [("env.unwrapped", game)] * (game is not env) + [("env", env)]


def _is_plain(value: Any, depth: int = 4) -> bool:
    kind = type(value)
    if kind is np.ndarray:
        return not value.dtype.hasobject and value.nbytes <= _LARGEST_ARRAY
    if kind in (list, tuple, set, frozenset) and depth and len(value) <= _MOST_ITEMS:
        return all(_is_plain(item, depth - 1) for item in value)
    return kind in _SCALARS or isinstance(value, np.generic)


def _label(value: Any) -> _Label:
    if isinstance(value, gymnasium.Space | enum.Enum):
        return _Label(repr(snapshot(value)))  # a space caches parts of its repr
    if inspect.isroutine(value) or inspect.isclass(value):
        return _Label(getattr(value, "__qualname__", "a function"))
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return _Label(f"an array of shape {value.shape}", zlib.crc32(value.tobytes()))
    return _Label(f"a {type(value).__name__}")


def _parts(value: Any) -> Iterator[tuple[tuple[str, Any], Any]]:
    if isinstance(value, list | dict):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        if len(value) <= _MOST_ITEMS:
            yield from ((("[", key), item) for key, item in items if type(key) in _SCALARS)
    elif not (inspect.isroutine(value) or isinstance(value, _WHOLE)):
        for name, part in getattr(value, "__dict__", {}).items():
            drawing = "render" in name.lower() and name != "render_mode"  # set by render()
            if not drawing and not name.startswith("_ezpickle"):
                yield (".", name), part


def _write(env: Any, sibling: Any, path: Path, value: Any) -> None:
    """Writes into ``env`` alone: what it shares with ``sibling``, such as a constant, is copied."""
    holder, other = (dict(_roots(each))[path[0][1]] for each in (env, sibling))
    with contextlib.suppress(LookupError, TypeError):  # an earlier write replaced its holder
        for kind, key in path[1:-1]:
            fields = _fields(holder, kind)
            holder, other = fields[key], _fields(other, kind)[key]
            if holder is other:
                holder = fields[key] = copy.copy(holder)
            if holder is other:
                return
        _fields(holder, path[-1][0])[path[-1][1]] = value


def _fields(holder: Any, kind: str) -> Any:
    return vars(holder) if kind == "." else holder


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        alike = type(one) is type(other) and one.shape == other.shape
        return alike and one.tobytes() == other.tobytes()
    if isinstance(one, list | tuple) or isinstance(other, list | tuple):
        alike = type(one) is type(other) and len(one) == len(other)
        return alike and all(map(_same, one, other))
    return bool(one == other or (one != one and other != other))  # NaN is the same as NaN


def _spell(path: Path) -> str:
    return "".join(f"[{key!r}]" if kind == "[" else f"{kind}{key}" for kind, key in path)


def _show(value: Any) -> str:
    return value.text if isinstance(value, _Label) else " ".join(reprlib.repr(value).split())
