"""Recognising a game that scales its observations by statistics which it gathers as it runs.

Such statistics are not saved with a model, and each new copy of the game starts them again. They
are known only by their attributes' names, so what is found here may do no more than feed a warning.
"""

from __future__ import annotations

import itertools
import numbers
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

_SPREADS = ("var", "variance", "std", "m2", "M2")
_OF_REWARDS = re.compile(r"(^|_)(ret|rew)|Reward|Return")  # as in ret_rms and NormalizeReward
_FEW_OBSERVATIONS = 10  # building a game may reset it, so new statistics need not count 0


class RunningStatistics(NamedTuple):
    """The statistics in a copy of a game, as they were when the copy was built."""

    holder: str  # the class of the wrapper, or of the game, that has them
    are_new: bool  # they have learned nothing yet
    are_frozen: bool


def find_running_statistics(layers: Iterable[Any]) -> RunningStatistics | None:
    """Looks through a game's wrappers, and the game, for a mean with a spread and a count."""
    for layer in layers:
        fields = _fields(layer)
        for name, candidate in _candidates(layer):
            moments = _fields(candidate)
            if not _are_moments(moments):
                continue
            holder = type(layer).__name__
            if _OF_REWARDS.search(name or holder):
                continue
            are_frozen = fields.get("_update_running_mean") is False  # Gymnasium's switch
            are_new = bool(moments["count"] < _FEW_OBSERVATIONS)
            if are_frozen and np.any(moments["mean"]):  # set by hand
                are_new = False
            return RunningStatistics(holder, are_new, are_frozen)
    return None


def _candidates(layer: Any) -> Iterator[tuple[str, Any]]:
    """The layer and its attributes, by name. In a dict or list by agent, the first will do."""
    yield "", layer
    for name, value in _fields(layer).items():
        if issubclass(type(value), dict):
            values: Iterable[Any] = dict.values(value)
        elif type(value) in (list, tuple):
            values = value
        else:
            values = [value]
        for first in itertools.islice(values, 1):
            yield str(name), first


def _are_moments(fields: dict[str, Any]) -> bool:
    return (
        isinstance(fields.get("count"), numbers.Real)
        and isinstance(fields.get("mean"), np.ndarray)
        and any(name in fields for name in _SPREADS)
    )


def _fields(value: Any) -> dict[str, Any]:
    """An object's own attributes, read without running its ``__getattr__``."""
    try:
        fields: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return fields
