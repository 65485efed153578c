"""Explaining a call that treats an array game as a PettingZoo game."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..._errors import ArgumentTypeError

_Reset = TypeVar("_Reset", bound=Callable[..., None])


def refuses_pettingzoo_call(reset: _Reset) -> _Reset:
    """For ``reset``, which SuperSuit's users often call on a game before they vectorise it."""

    @functools.wraps(reset)
    def checked(game: Any, /, *args: Any, **kwargs: Any) -> None:
        if len(args) + len(kwargs) < 3:  # PettingZoo's takes at most a seed and options
            raise ArgumentTypeError(
                "an array game is not reset like a PettingZoo game: its reset takes copies, "
                "generators and options. Leave this call out, and reset the vector env that "
                "concat_vec_envs returns. To play one copy yourself, use "
                "marlvec.array_game_to_parallel(game)."
            )
        reset(game, *args, **kwargs)

    return cast(_Reset, checked)
