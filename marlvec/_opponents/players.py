"""Turning anything that ``opponent`` takes into a :class:`.Player`."""

from __future__ import annotations

from typing import Any

from .pool import OpponentPool, PoolPlayer
from .simple import simple_player
from .turn import Player


def make_player(opponent: Any, *, deterministic: bool | None = None) -> Player:
    """``deterministic`` is for models. With None they play as their ``predict`` does by default."""
    if isinstance(opponent, OpponentPool):
        return PoolPlayer(opponent, deterministic)
    return simple_player(opponent, deterministic)
