"""The place where a shard lives. It builds the games, gives them a shard, and closes them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pettingzoo.utils import BaseParallelWrapper

from .._batch.batch import Batch
from .._errors import blame
from . import attributes
from .adapters.base import Rules
from .adapters.choose import adapt
from .adapters.declared import describe_game
from .adapters.lineup import read_lineup
from .arrays.game import ArrayGame
from .arrays.shard import ArrayShard
from .building import Builder
from .copy_shard import CopyShard
from .quirks import vmas
from .report import Built
from .shard import Shard

_NOTHING_TO_SKIP = (
    "pure_observe=True has no effect, as an array game does not go through an aec_to_parallel "
    "conversion. Leave the option out."
)
_WRONG_WRAPPER = (
    "PettingZoo's wrappers cannot step an array game. Use marlvec.ArrayWrapper, or one of "
    "marlvec.pad_observations_v0, pad_action_space_v0, agent_indicator_v0 and frame_stack_v1."
)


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
        for index, env_fn, copy_room in zip(copies, env_fns, room):
            factory = functools.partial(vmas.make_game, env_fn)
            try:
                with self._builder.new_game(index, factory, copy_room) as env:
                    if isinstance(env, ArrayGame):
                        return built + self._add_array_game(range(index, copies.stop), env, rules)
                    built.append(self._add_copy(index, env, rules))
            except Exception as error:
                blame(error, range(index, index + 1), "construction")
                raise
        return built

    def _add_copy(self, index: int, env: Any, rules: Rules) -> Built:
        copy = adapt(env, index, rules)
        if _wraps_array_game(env):  # only a warning, as a subclass may adapt the game by hand
            copy.warnings += (_WRONG_WRAPPER,)
        spec = copy.spec()
        streams = self._find_streams(index, env, [copy.env, *copy.sampled_spaces()], rules)
        assert isinstance(self.shard, CopyShard)
        self.shard.copies[index] = copy
        return Built(spec, streams)

    def _add_array_game(self, copies: range, game: ArrayGame, rules: Rules) -> list[Built]:
        """Makes one game hold all these copies."""
        lineup = read_lineup(game, copies.start, rules, takes_turns=False)
        spec = describe_game(
            game,
            lineup.agents,
            lineup.opponents,
            lineup.everyone,
            lineup.spaces,
            is_array=True,
            takes_wrappers=not isinstance(game, vmas.VmasGame),
            warnings=(_NOTHING_TO_SKIP,) if rules.pure_observe else (),
        )
        streams = self._find_streams(copies.start, game, [game, lineup.spaces], rules)
        self._close(self._span)  # of a list that mixes both kinds, which the caller refuses
        self.shard = ArrayShard(copies, rules, game, lineup.dealer)
        return [Built(spec, streams)] + [Built(spec, frozenset())] * (len(copies) - 1)

    def _find_streams(
        self, index: int, env: Any, held: list[Any], rules: Rules
    ) -> frozenset[bytes]:
        if not rules.separate_generators:
            return frozenset()
        return self._builder.find_streams(index, env, held)

    def attach(
        self, copies: range, shared: Mapping[int, frozenset[bytes]], rebuilds: Mapping[int, int]
    ) -> None:
        for index in copies:
            self._builder.separate(index, shared.get(index, frozenset()), rebuilds.get(index, 0))
        self.shard.attach(copies, self.batch)

    def close(self) -> None:
        """Closes every game once, even if some raise or exit; then raises the first error."""
        errors: list[BaseException] = []
        if hasattr(self, "shard"):
            errors = self._close(self._span)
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


def _wraps_array_game(env: Any) -> bool:
    """Whether one of PettingZoo's wrappers lies directly around an array game."""
    return any(
        isinstance(inner, ArrayGame) and isinstance(outer, BaseParallelWrapper)
        for outer, inner in itertools.pairwise(attributes.layers(env))
    )
