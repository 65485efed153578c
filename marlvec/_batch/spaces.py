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
_LARGE = 1 << 18  # entries in a Box's bound


class Leaf(NamedTuple):
    """A part of a space that is neither a ``Dict`` nor a ``Tuple``."""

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
    if isinstance(space, _FIXED):
        return [Leaf(path, tuple(map(int, space.shape or ())), np.dtype(space.dtype), space)]
    if isinstance(space, spaces.Dict):
        return [leaf for key, part in space.spaces.items() for leaf in leaves(part, (*path, key))]
    if isinstance(space, spaces.Tuple):
        return [leaf for i, part in enumerate(space.spaces) for leaf in leaves(part, (*path, i))]
    return [Leaf(path, (), np.dtype(object), space)]


def assemble(space: Space, parts: Iterator[Any]) -> Any:
    """Nests one value for each leaf in the shape of ``space``."""
    if type(space) not in _FIXED:  # quicker than failing two tests against abstract classes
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
    """A copy that its holder may seed and edit, even if ``space`` has read-only bounds."""
    return copy.deepcopy(space)


def for_pickle(space: _S) -> _S:
    """A stand-in to pickle in place of ``space``, in which a large constant bound is one number.

    A ``Box`` holds four arrays of its own shape, nearly always filled with one value. Workers
    describe every copy's spaces to the caller, which would cost four observations for each copy.
    """
    boxes = (leaf.space for leaf in leaves(space) if isinstance(leaf.space, spaces.Box))
    large = [v for box in boxes for v in vars(box).values() if _is_large_and_constant(v)]
    if not large:
        return space
    return copy.deepcopy(space, {id(bound): _Constant(bound) for bound in large})


def _is_large_and_constant(value: object) -> bool:
    if not isinstance(value, np.ndarray) or value.size < _LARGE:
        return False
    return not any(value.strides) or bool(value.min() == value.max())


class _Constant:
    """Pickles a constant bound as one number. It loads as a read-only view that takes no memory."""

    def __init__(self, bound: Array) -> None:
        self._arguments = bound.flat[0], bound.shape

    def __reduce__(self) -> tuple[object, ...]:
        return np.broadcast_to, self._arguments


def alike(one: Space | None, other: Space | None) -> bool:
    """``==``, without the ``allclose`` that makes it slow for large or many boxes."""
    if one is other:
        return True
    if isinstance(one, spaces.Box) and isinstance(other, spaces.Box):
        if one.shape != other.shape or one.dtype != other.dtype:
            return False
        if _same(one.low, other.low) and _same(one.high, other.high):
            return True
    if isinstance(one, spaces.Dict) and isinstance(other, spaces.Dict):
        return set(one) == set(other) and all(alike(one[key], other[key]) for key in one)
    if isinstance(one, spaces.Tuple) and isinstance(other, spaces.Tuple):
        return len(one) == len(other) and all(map(alike, one.spaces, other.spaces))
    return bool(one == other)


def _same(one: Array, other: Array) -> bool:
    """Whether two bounds of one shape and dtype are equal."""
    if one.size < _LARGE:
        return one.tobytes() == other.tobytes()
    if not any(one.strides + other.strides):
        return bool(one.flat[0] == other.flat[0])
    return one is other or np.array_equal(one, other)


class Kinds:
    """Gives equal spaces the same number, without comparing each space with every other."""

    def __init__(self) -> None:
        self.firsts: list[Space] = []  # the first space that was given each number
        self._candidates: dict[object, list[int]] = {}
        self._met: dict[int, tuple[Space, int]] = {}  # by id

    def number(self, space: Space) -> int:
        if id(space) not in self._met:
            candidates = self._candidates.setdefault(frozenset(map(_digest, leaves(space))), [])
            number = next((n for n in candidates if alike(self.firsts[n], space)), len(self.firsts))
            if number == len(self.firsts):
                candidates.append(number)
                self.firsts.append(space)
            self._met[id(space)] = space, number
        return self._met[id(space)][1]


def _digest(leaf: Leaf) -> object:
    """Equal for equal leaves, and mostly unequal for others. It samples large bounds."""
    names = ("low", "high", "n", "nvec", "start", "max_length")
    values = [np.asarray(getattr(leaf.space, x)) for x in names if hasattr(leaf.space, x)]
    samples = (value.flat[:: 1 + value.size // 1024].tobytes() for value in values)
    return leaf.path, leaf.shape, leaf.dtype, *samples


def is_list(value: Any) -> bool:
    """A list, a tuple, or an array of at least one axis."""
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0


def mask_width(space: Space) -> int:
    """The length of an action mask in sb3-contrib's layout; 0 where masks make no sense."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return int(space.nvec.sum())
    if isinstance(space, spaces.MultiBinary):
        return 2 * int(np.prod(space.shape))
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return sum(mask_width(leaf.space) for leaf in leaves(space))
    return 0


def sample_legal(space: Space, mask: Array | None) -> Any:
    """A random action that ``mask`` allows, drawn with the space's own generator."""
    if isinstance(space, spaces.Discrete):
        if mask is None:
            return int(space.sample())
        legal = mask.nonzero()[0].tolist()
        if not legal:
            return int(space.sample())
        return int(space.start) + int(legal[space.np_random.integers(len(legal))])
    if mask is None or not mask.any():
        return space.sample()
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = [leaf.space for leaf in leaves(space)]
        masks = np.split(mask, np.cumsum([mask_width(part) for part in inner])[:-1])
        moves = map(sample_legal, inner, masks)
        return assemble(space, (np.int64(x) if type(x) is int else x for x in moves))
    rng = space.np_random

    def choose(allowed: Array) -> int:
        legal = np.flatnonzero(allowed)
        if not len(legal):
            return 0
        return int(legal[rng.integers(len(legal))])

    if isinstance(space, spaces.MultiDiscrete):
        parts, start = np.split(mask, np.cumsum(space.nvec)[:-1]), space.start
    else:
        parts, start = list(mask.reshape(-1, 2)), np.zeros(space.shape or (), int)
    return (start + np.reshape([choose(part) for part in parts], start.shape)).astype(space.dtype)
