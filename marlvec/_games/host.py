"""The place where a shard lives. It builds the games, gives them a shard, and closes them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._batch.batch import Batch
from .._errors import blame
from .adapters.base import Copy, Rules
from .adapters.multi_agent import MultiAgentCopy
from .arrays.game import ArrayGame
from .arrays.shard import ArrayShard
from .building import Builder
from .copy_shard import CopyShard
from .quirks import vmas
from .report import Built
from .shard import Shard


class Host:
    """Its owner sets ``batch`` between :meth:`build` and :meth:`attach`.

    The kind of shard depends on the game, which is not known until a factory has run here.
    """

    batch: Batch
    shard: Shard

    def __init__(self, span: range) -> None:
        self._span = span
        self._builder = Builder()

    def build(
        self, copies: range, env_fns: Sequence[Callable[[], Any]], rules: Rules, room: Sequence[int]
    ) -> list[Built]:
        if not hasattr(self, "shard"):
            self.shard = CopyShard(self._span, rules, self._builder)
        self._close(copies)  # first, as an old game may hold a port
        built: list[Built] = []
        for index, env_fn, its_room in zip(copies, env_fns, room):
            factory = functools.partial(vmas.make_game, env_fn)
            try:
                adapter, facts = self._builder.build(index, factory, rules, its_room)
                if isinstance(adapter.env, ArrayGame):
                    return built + self._build_arrays(range(index, copies.stop), adapter, facts)
            except Exception as error:
                blame(error, range(index, index + 1), "construction")
                raise
            assert isinstance(self.shard, CopyShard)
            self.shard.copies[index] = adapter
            built.append(facts)
        return built

    def _build_arrays(self, copies: range, adapter: Copy, facts: Built) -> list[Built]:
        """An array game declares its agents and spaces as PettingZoo's do, so ``adapter`` has read
        those. It is not used to play."""
        assert isinstance(adapter, MultiAgentCopy)
        self._close(self._span)  # of a list that mixes both kinds, which the caller refuses
        self.shard = ArrayShard(copies, self.shard.rules, adapter.env, adapter._dealer)
        spec = replace(facts.spec, is_array=True, reward_shape=())
        return [Built(spec, facts.streams)] + [Built(spec, frozenset())] * (len(copies) - 1)

    def attach(
        self, copies: range, shared: Mapping[int, frozenset[bytes]], rebuilds: Mapping[int, int]
    ) -> None:
        for index in copies:
            self._builder.separate(index, shared.get(index, frozenset()), rebuilds.get(index, 0))
        self.shard.attach(copies, self.batch)

    def close(self) -> None:
        """Closes every game once, even if some raise or exit; then raises the first error."""
        errors = self._close(self._span) if hasattr(self, "shard") else []
        vars(self).pop("batch", None)
        vars(self).pop("shard", None)
        self._builder = Builder()
        if errors:
            raise errors[0]

    def _close(self, copies: range) -> list[BaseException]:
        errors: list[BaseException] = []
        for index, game in self.shard.take_games(copies).items():
            try:
                if hasattr(game, "close"):
                    game.close()
            except (Exception, SystemExit) as error:
                blame(error, range(index, index + 1), "close")
                errors.append(error)
        return errors
