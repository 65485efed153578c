"""Making the copies of one shard, each with random streams of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from .._base import streams
from .._batch.limits import check_room
from .._errors import ArgumentError, warn
from . import attributes
from .adapters.base import Copy, Infos
from .quirks.markov import is_plain_markov_env

_MOST_WATCHES = 64  # for each shard, which bounds what the warning about them may cost


class Builder:
    """Builds copies, and then, once the caller has compared them all, separates their streams."""

    # Set in workers. The caller's own generators are the user's, and are never moved.
    owns_process: ClassVar[bool] = False

    def __init__(self) -> None:
        self._games: dict[int, Any] = {}  # by copy
        self._copy_of: dict[int, int] = {}  # by the game's id
        self._streams: dict[int, list[streams.Stream]] = {}  # by copy
        self._checked_room: int | None = None
        self._finder = streams.Finder()
        self._watches: dict[int, list[streams.Watch]] = {}  # by copy, on generators that were moved
        self._watches_left = _MOST_WATCHES

    @contextlib.contextmanager
    def new_game(self, index: int, env_fn: Callable[[], Any], room: int) -> Iterator[Any]:
        """Runs the factory of copy ``index``. The game is closed again if the block raises."""
        self._copy_of.pop(id(self._games.pop(index, None)), None)
        env = env_fn()
        self._games[index] = game = attributes.layers(env)[-1]
        if (twin := self._copy_of.setdefault(id(game), index)) != index:
            raise ArgumentError(
                f"copies {twin} and {index} are the same object, so they would step one game. "
                "Make the factory build a new environment at each call."
            )
        try:
            if room != self._checked_room:  # the copies of one source are judged by the first
                # Asking a loaded MarkovVectorEnv for its spaces would start an engine of its own.
                check_room(env.par_env if is_plain_markov_env(env) else env, room)
                self._checked_room = room
            yield env
        except Exception:
            with contextlib.suppress(Exception):
                env.close()
            raise

    def find_streams(self, index: int, env: Any, held: list[Any]) -> frozenset[bytes]:
        """Notes the generators that ``held`` leads to, and returns their fingerprints.

        ``env`` is what the factory returned, whose classes may hold generators too.
        """
        classes = map(type, attributes.layers(env))
        found = self._streams[index] = self._finder.find(index, held, classes, self.owns_process)
        return frozenset(stream.fingerprint for stream in found)

    def separate(self, index: int, shared: frozenset[bytes], rebuilds: int) -> None:
        """Moves the copy off the streams that another copy has, or that it had before a restart."""
        self._finder.end_round()
        for stream in self._streams.pop(index, ()):
            if stream.fingerprint in shared:
                stream.derive(index, rebuilds)
                if self._watches_left:
                    self._watches_left -= 1
                    self._watches.setdefault(index, []).append(streams.Watch(stream.generator))

    def reset(self, copy: Copy, seed: int | None, options: Any) -> Infos:
        """Resets the copy, and warns if a seeded run has drawn from a generator that was moved.

        It looks only here, so that steps cost nothing more.
        """
        watches = self._watches.get(copy.index, ())
        if seed is not None:
            for watch in watches:
                watch.begin()
        infos = copy.reset(seed, options)
        if watches and any(watch.has_seen_draws() for watch in watches):
            self._watches, self._watches_left = {}, 0
            warn(
                "the game draws from a random generator that reset(seed=...) does not seed. It "
                "started in the same state in several copies, so marlvec gave each a stream of its "
                "own. If all copies should draw the same numbers, as for a fixed map, pass "
                "separate_generators=False. Otherwise, seed that generator in the game's reset."
            )
        return infos
