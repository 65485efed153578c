"""Describing an object's attributes as plain data, to compare it with a copy in any process."""

from __future__ import annotations

import enum
import inspect
import math
import reprlib
import types
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from ...._batch.snapshot import snapshot

Path = tuple[tuple[str, Any], ...]  # steps of (".", attribute) or ("[", key), after a root
Settings = dict[Path, Any]

_MOST_VALUES = 20_000
_MOST_SHOWN = 5
_MOST_ITEMS = 1000  # in one container
_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_WHOLE = (type, types.ModuleType, enum.Enum, gymnasium.Space)  # not looked into
_NOT_SETTINGS = ("marlvec", "pygame", "logging")  # objects of these packages are left out


@dataclass(frozen=True, repr=False)
class _Label:
    """Stands for a value that is not plain data."""

    text: str

    def __repr__(self) -> str:
        return self.text


ABSENT = _Label("missing")


def read(roots: Mapping[str, Any], largest: int = 1 << 20) -> Settings:
    """Plain data that describes the objects, by their names. Reading runs none of their methods.

    A value is kept whole only if the arrays in it have at most `largest` bytes. Of a larger array
    just a checksum is kept.
    """
    return {
        path: snapshot(value) if _array_bytes(value) <= largest else _label(value)
        for path, value in walk(roots, largest)
    }


def walk(roots: Mapping[str, Any], largest: int) -> Iterator[tuple[Path, Any]]:
    """The objects and their parts, nearest first, down to the values that `read` keeps whole."""
    seen: set[int] = set()
    queue: deque[tuple[Path, Any]] = deque(((("", name),), root) for name, root in roots.items())
    for _ in range(_MOST_VALUES):
        if not queue:
            return
        path, value = queue.popleft()
        if getattr(type(value), "__module__", "").partition(".")[0] in _NOT_SETTINGS:
            continue
        yield path, value
        if id(value) not in seen and _array_bytes(value) > largest:
            seen.add(id(value))
            queue.extend(((*path, step), part) for step, part in _parts(value))


def differences(original: Settings, other: Settings) -> list[Path]:
    """The paths at which `other` differs from `original`. What it lacks counts as None."""
    return [
        path
        for path, value in original.items()
        if path[:-1] in other and not _same(value, other.get(path))
    ]


def agreed(paths: Iterable[Path], one: Settings, other: Settings) -> list[Path]:
    """Those of the paths at which the two have the same value."""
    return [path for path in paths if _same(one.get(path, ABSENT), other.get(path, ABSENT))]


def contrast(paths: list[Path], original: Settings, copy: Settings) -> str:
    """Describes the differences at these paths, for a message. Empty if there are none."""
    texts = [
        f"{spell(path)} is {_show(original[path])}, but {_show(copy.get(path, ABSENT))} in a copy"
        for path in paths
        if path[:-1] not in paths
    ]
    shown = texts[:_MOST_SHOWN]
    if len(texts) > _MOST_SHOWN:
        shown.append(f"and {len(texts) - _MOST_SHOWN} more")
    return "; ".join(shown)


def _array_bytes(value: Any, depth: int = 4) -> float:
    """The size of the arrays in plain data. It is infinite for anything that is not plain data."""
    kind = type(value)
    if kind is np.ndarray:
        return math.inf if value.dtype.hasobject else value.nbytes
    if kind in (list, tuple, set, frozenset) and depth and len(value) <= _MOST_ITEMS:
        return sum(_array_bytes(item, depth - 1) for item in value)
    if kind in _SCALARS or isinstance(value, np.generic):
        return 0
    return math.inf


def _label(value: Any) -> _Label:
    if isinstance(value, gymnasium.Space | enum.Enum):
        return _Label(repr(snapshot(value)))  # a space caches parts of its repr
    if inspect.isroutine(value) or inspect.isclass(value):
        return _Label(getattr(value, "__qualname__", "a function"))
    if type(value) is np.ndarray and not value.dtype.hasobject:
        checksum = zlib.crc32(value.ravel().view(np.uint8).data)
        return _Label(f"an array of shape {value.shape} with checksum {checksum:08x}")
    return _Label(f"a {type(value).__name__}")


def _parts(value: Any) -> Iterator[tuple[tuple[str, Any], Any]]:
    if isinstance(value, list | dict) or type(value) is tuple:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        if len(value) <= _MOST_ITEMS:
            yield from ((("[", key), item) for key, item in items if type(key) in _SCALARS)
    elif not (inspect.isroutine(value) or isinstance(value, _WHOLE)):
        for name, part in getattr(value, "__dict__", {}).items():
            drawing = "render" in name.lower() and name != "render_mode"  # set by render()
            if not drawing and not name.startswith("_ezpickle"):
                yield (".", name), part


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        alike = type(one) is type(other) and one.shape == other.shape
        return alike and one.tobytes() == other.tobytes()
    if isinstance(one, list | tuple) or isinstance(other, list | tuple):
        alike = type(one) is type(other) and len(one) == len(other)
        return alike and all(map(_same, one, other))
    return bool(one == other or (one != one and other != other))  # NaN is the same as NaN


def spell(path: Path) -> str:
    """A path as Python code, such as `Game.world.agents[0]`."""
    return "".join(f"[{key!r}]" if kind == "[" else f"{kind}{key}" for kind, key in path)


def _show(value: Any) -> str:
    if isinstance(value, _Label):
        return value.text
    return " ".join(reprlib.repr(value).split())
