"""Starting new episodes in some of an array game's copies: generators, options and seats."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._batch.batch import Batch
from ..._batch.snapshot import snapshot
from ..._batch.spaces import Array
from ..adapters.seats import Dealer, draw_episode_seed, seat_generator
from ..report import NewEpisode
from .calls import CheckedGame
from .placement import Placement

_PLAIN_START = NewEpisode()


class Resetter:
    """Its arguments count copies as the game does. Its options and results are by caller's copy."""

    def __init__(
        self,
        game: CheckedGame,
        placement: Placement,
        batch: Batch,
        span: range,
        dealer: Dealer | None,
    ) -> None:
        self._game, self._placement, self._dealer = game, placement, dealer
        self._first = span.start
        self._opposed = batch.episode_seeds.active
        self._episode_seeds = placement.by_copy(batch.episode_seeds)[:, 0]
        self._generators: dict[int, np.random.Generator] = {}  # the game's, by copy
        self._seat_generators: dict[int, np.random.Generator] = {}

    def seed(self, copy: int, seed: int | None) -> None:
        """Gives a copy new generators. With no seed, it keeps any that it has."""
        if seed is None and copy in self._generators:
            return
        self._generators[copy] = np.random.default_rng(seed)
        if self._opposed or self._dealer:
            self._seat_generators[copy] = seat_generator(seed)

    def reset_game(self, copies: Array, options: Mapping[int, Any]) -> None:
        """Calls the game's ``reset`` once for each set of copies that share one options object."""
        if not options:
            self._reset_together(copies.tolist(), None)
            return
        sharing: dict[int, list[int]] = {}  # the copies of each object, by its id
        for copy in copies.tolist():
            sharing.setdefault(id(options.get(self._first + copy)), []).append(copy)
        for together in sharing.values():
            self._reset_together(together, snapshot(options.get(self._first + together[0])))

    def deal_seats(self, copies: Array) -> dict[int, NewEpisode]:
        """Deals the seats, if they are shuffled. Returns the report of each new episode."""
        if self._dealer is None:
            return dict.fromkeys((self._first + copies).tolist(), _PLAIN_START)
        starts = {}
        for copy in copies.tolist():
            dealt = self._dealer.deal(self._seat_generators[copy])
            starts[self._first + copy] = NewEpisode(seats=self._placement.deal(copy, dealt))
        self._placement.update()
        return starts

    def draw_episode_seeds(self, copies: Array) -> list[int]:
        """Draws the seeds of the opponents' moves, and puts them in the batch for the caller."""
        seeds = [draw_episode_seed(self._seat_generators[copy]) for copy in copies.tolist()]
        self._episode_seeds[copies] = seeds
        return seeds

    def _reset_together(self, copies: list[int], options: Any) -> None:
        generators = [self._generators[copy] for copy in copies]
        self._game.reset(np.array(copies), generators, options)
