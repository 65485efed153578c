"""Gymnasium spaces seen as a list of leaves, each of which becomes one array."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np
from gymnasium import spaces

Space = spaces.Space[Any]
Array = np.ndarray[Any, np.dtype[Any]]

_S = TypeVar("_S", bound=Space)
_FIXED = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Leaf(NamedTuple):
    path: tuple[Any, ...]  # the keys that lead to it through Dict and Tuple spaces
    shape: tuple[int, ...]
    dtype: np.dtype[Any]  # object, for a space of no fixed size
    space: Space

    @property
    def fixed(self) -> bool:
        return self.dtype.kind != "O"

    @property
    def label(self) -> str:
        return "".join(f"[{key!r}]" for key in self.path)

    def pick(self, value: Any) -> Any:
        for key in self.path:
            value = value[key]
        return value


def leaves(space: Space, path: tuple[Any, ...] = ()) -> list[Leaf]:
    if isinstance(space, spaces.Dict):
        return [leaf for key, part in space.spaces.items() for leaf in leaves(part, (*path, key))]
    if isinstance(space, spaces.Tuple):
        return [leaf for i, part in enumerate(space.spaces) for leaf in leaves(part, (*path, i))]
    if isinstance(space, _FIXED):
        return [Leaf(path, tuple(map(int, space.shape or ())), np.dtype(space.dtype), space)]
    return [Leaf(path, (), np.dtype(object), space)]


def assemble(space: Space, parts: Iterator[Any]) -> Any:
    """Nests one value for each leaf in the shape of ``space``."""
    if isinstance(space, spaces.Dict):
        return {key: assemble(part, parts) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple([assemble(part, parts) for part in space.spaces])
    return next(parts)


def zero(space: Space) -> Any:
    """What an absent agent observes: zeros, or nothing where the size is not fixed."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return assemble(space, (zero(leaf.space) for leaf in leaves(space)))
    if isinstance(space, _FIXED):
        return np.zeros(space.shape or (), space.dtype)[()]
    if isinstance(space, spaces.Text):
        return ""
    if isinstance(space, spaces.Sequence):
        return _no_items(space.feature_space) if space.stack else ()
    if isinstance(space, spaces.Graph):
        return spaces.GraphInstance(_no_items(space.node_space), None, None)
    if isinstance(space, spaces.OneOf):
        return (np.int64(0), zero(space.spaces[0]))
    return None


def _no_items(space: Space) -> Any:
    empty = (np.zeros((0, *leaf.shape), leaf.dtype) if leaf.fixed else () for leaf in leaves(space))
    return assemble(space, empty)


def own_copy(space: _S) -> _S:
    """A copy with a generator of its own, whose boxes share their bounds with the original's.

    A ``Box`` holds four arrays of its own shape, so a deep copy costs more than an observation.
    Assigning to the copy's ``low`` leaves the original alone, but writing into it does not.
    """
    bounds = (array for box in boxes(space) for array in vars(box).values())
    return copy.deepcopy(space, {id(a): a for a in bounds if isinstance(a, np.ndarray)})


def boxes(space: Space) -> list[spaces.Box]:
    return [leaf.space for leaf in leaves(space) if isinstance(leaf.space, spaces.Box)]


def alike(one: Space | None, other: Space | None) -> bool:
    """``==``, without the ``allclose`` that makes it slow for a thousand agents' boxes."""
    if one is other:
        return True
    if isinstance(one, spaces.Box) and isinstance(other, spaces.Box):
        if one.shape != other.shape or one.dtype != other.dtype:
            return False
        if one.low.tobytes() == other.low.tobytes() and one.high.tobytes() == other.high.tobytes():
            return True
    return bool(one == other)


def mask_width(space: Space) -> int:
    """The length of an action mask in sb3-contrib's layout; 0 where masks make no sense."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return int(space.nvec.sum())
    if isinstance(space, spaces.MultiBinary):
        return 2 * int(np.prod(space.shape))
    return 0


def sample_legal(space: Space, mask: Array | None) -> Any:
    """A random action that ``mask`` allows, drawn with the space's own generator."""
    if mask is None or not mask.any():
        return int(space.sample()) if isinstance(space, spaces.Discrete) else space.sample()
    rng = space.np_random

    def choose(allowed: Array) -> int:
        legal = np.flatnonzero(allowed)
        return int(legal[rng.integers(len(legal))]) if len(legal) else 0

    if isinstance(space, spaces.Discrete):
        return int(space.start) + choose(mask)
    if isinstance(space, spaces.MultiDiscrete):
        parts, start = np.split(mask, np.cumsum(space.nvec)[:-1]), space.start
    else:
        parts, start = list(mask.reshape(-1, 2)), np.zeros(space.shape or (), int)
    return (start + np.reshape([choose(part) for part in parts], start.shape)).astype(space.dtype)
