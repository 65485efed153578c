"""What pickles call as they are loaded.

Stored pickles name these functions, so their module, names and arguments can never change.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any


def cached(function: Callable[..., Any], maxsize: int | None, typed: bool) -> Any:
    return functools.lru_cache(maxsize, typed)(function)


def already_filled(cls: type, steps: list[Any]) -> None:
    """Stands where pickle wants a setter. Loading ``steps`` has filled the class."""
