"""Finding the values in which the results of two vector envs differ."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._games.adapters.masks import KEY
from .results import INFO, LAST_OBSERVATION_KEY, Results

_COMPARED_APART = (KEY, LAST_OBSERVATION_KEY)  # keys of an info that are subjects of their own
_SCALARS = (int, float, str)
_ROUNDING = 1e-5  # the relative error that a few operations in float32 leave


class Difference(NamedTuple):
    subject: str
    copy: int
    text: str
    is_rounding: bool  # whether only the last bits differ


def differences(
    ours: Results, theirs: Results, copies: int, left_out: set[str]
) -> Iterator[Difference]:
    """Yields them subject by subject. What only one game gives is added to ``left_out``."""
    for subject, our_values in ours.items():
        their_values = theirs[subject]
        if our_values is None or their_values is None:
            if our_values is not their_values:
                left_out.add(subject)
            continue
        for agent, our_batch in our_values.items():
            their_batch = their_values[agent]
            if _identical(our_batch, their_batch):
                continue
            for copy in range(copies):
                pair = of_copy(our_batch, copy, copies), of_copy(their_batch, copy, copies)
                if subject == INFO:
                    pair = _rest_of(pair[0]), _rest_of(pair[1])
                for path, one, another in _pairs(*pair):
                    if one is None or another is None:
                        left_out.add(subject + path)
                    elif contrast := _contrast(np.asarray(one), np.asarray(another)):
                        how, is_rounding = contrast
                        text = f"{subject}{path}{_whose(agent, copy)} {how}"
                        yield Difference(subject, copy, text, is_rounding)


def of_copy(batch: Any, index: Any, copies: int) -> Any:
    """The part of a nested batch at ``index``, which is a copy or a slice of copies."""
    if isinstance(batch, Mapping):
        return {key: of_copy(part, index, copies) for key, part in batch.items()}
    if isinstance(batch, tuple) and all(_is_batch(part, copies) for part in batch):
        return tuple(of_copy(part, index, copies) for part in batch)
    return None if batch is None else batch[index]


def _rest_of(info: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in info.items() if key not in _COMPARED_APART}


def _is_batch(value: Any, copies: int) -> bool:
    """Tells a part of a ``Tuple`` space from one copy's value in a space of no fixed size."""
    if isinstance(value, np.ndarray):
        return value.ndim > 0 and len(value) == copies
    if isinstance(value, Mapping):
        return all(_is_batch(part, copies) for part in value.values())
    if isinstance(value, tuple) and value:
        return len(value) == copies or all(_is_batch(part, copies) for part in value)
    return False


def _identical(one: Any, another: Any) -> bool:
    """A quick test, which takes whole arrays at once. It may say no to equal values."""
    if isinstance(one, np.ndarray | np.generic) and isinstance(another, np.ndarray | np.generic):
        same_layout = one.dtype == another.dtype and one.shape == another.shape
        return same_layout and not one.dtype.hasobject and one.tobytes() == another.tobytes()
    if isinstance(one, _SCALARS) and isinstance(another, _SCALARS):
        return bool(one == another)
    if isinstance(one, dict) and isinstance(another, dict):
        if one.keys() != another.keys():
            return False
        return all(map(_identical, one.values(), map(another.__getitem__, one)))
    if isinstance(one, list | tuple) and isinstance(another, list | tuple):
        return len(one) == len(another) and all(map(_identical, one, another))
    return one is None and another is None


def _pairs(one: Any, another: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The leaves of two nested values, but for those that are plainly the same."""
    if isinstance(one, Mapping) and isinstance(another, Mapping):
        for key in {**one, **another}:
            yield from _pairs(one.get(key), another.get(key), f"{path}[{key!r}]")
    elif isinstance(one, list | tuple) and isinstance(another, list | tuple):
        if len(one) == len(another):
            yield from _pairs(dict(enumerate(one)), dict(enumerate(another)), path)
        else:
            yield f"{path}'s length", len(one), len(another)
    elif not _identical(one, another):
        yield path, one, another


def _contrast(one: Any, another: Any) -> tuple[str, bool] | None:
    """How two arrays differ, and whether that is in the last bits only. NaN matches NaN."""
    if one.shape != another.shape:
        return f"has the shape {one.shape}, against {another.shape}", False
    unequal = (one != another) & ((one == one) | (another == another))
    if not np.any(unequal):
        return None
    place = tuple(np.argwhere(unequal)[0].tolist())
    where = f" at {list(place)}" if place else ""
    are_floats = one.dtype.kind == another.dtype.kind == "f"
    is_rounding = are_floats and np.allclose(one, another, _ROUNDING, atol=0, equal_nan=True)
    return f"is {one.item(place)!r}{where}, against {another.item(place)!r}", is_rounding


def _whose(agent: Any, copy: int) -> str:
    if agent is None:
        return f" in copy {copy}"
    return f" of agent {agent!r} in copy {copy}"
