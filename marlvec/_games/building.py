"""Making the copies of one shard, each with random streams of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from .._base import streams
from .._batch.limits import check_room
from .._errors import ArgumentError
from . import attributes
from .adapters.base import Copy, Rules
from .adapters.choose import adapt
from .report import Built


class Builder:
    def __init__(self) -> None:
        self._games: dict[int, Any] = {}  # by copy
        self._copy_of: dict[int, int] = {}  # by the game's id
        self._streams: dict[int, list[streams.Stream]] = {}  # by copy
        self._finder = streams.Finder()

    def build(
        self, index: int, env_fn: Callable[[], Any], rules: Rules, room: int
    ) -> tuple[Copy, Built]:
        self._copy_of.pop(id(self._games.pop(index, None)), None)
        env = env_fn()
        self._games[index] = game = attributes.layers(env)[-1]
        if (twin := self._copy_of.setdefault(id(game), index)) != index:
            raise ArgumentError(
                f"copies {twin} and {index} are the same object, so they would step one game. "
                "Make the factory build a new environment at each call."
            )
        try:
            check_room(env, room)
            copy = adapt(env, index, rules)
            spec = copy.spec()
        except Exception:
            with contextlib.suppress(Exception):
                env.close()
            raise
        kinds = [type(layer) for layer in attributes.layers(env)]
        self._streams[index] = self._finder.find(copy, kinds) if rules.separate_generators else []
        return copy, Built(spec, frozenset(stream.fingerprint for stream in self._streams[index]))

    def separate(self, index: int, shared: frozenset[bytes], rebuilds: int) -> None:
        """Moves the copy off the streams that another copy has, or that it has played before."""
        self._finder.let_go()
        for stream in self._streams.pop(index, ()):
            if stream.fingerprint in shared:
                stream.derive(index, rebuilds)
