"""What pickles call as they are loaded.

Stored pickles name these functions, so their module, names and arguments can never change.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

_HEAP_TYPE = 1 << 9  # in the flags of each class that a class statement made


def cached(function: Callable[..., Any], maxsize: int | None, typed: bool) -> Any:
    return functools.lru_cache(maxsize, typed)(function)


def already_filled(cls: type, steps: list[Any]) -> None:
    """Does nothing, where pickle needs a function that sets a state. Loading `steps` has set it."""


def new_member(cls: type, parts: Any) -> Any:
    """An enum's member, from its value and what it holds as an int, a str or the like."""
    value, *contents = parts[0] if isinstance(parts, tuple) else parts  # enum wraps a tuple's
    member = builtin_base(cls).__new__(cls, *contents)
    vars(member)["_value_"] = value
    return member


def skip_init(member: Any, parts: Any) -> None:
    """Replaces an enum's `__init__`. `fill_member` restores what the real one set."""


def fill_member(member: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        vars(member).setdefault(name, value)  # the script's own members keep what they have


def builtin_base(cls: type) -> Any:
    return next(base for base in cls.__mro__ if not base.__flags__ & _HEAP_TYPE)
