"""The last good rows, kept in case a worker dies while it is overwriting them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ..._batch.batch import Batch
from ..._batch.field import Column
from ..._games.report import EpisodeEnd, LastStep


class Backup:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._saved: set[int] = set()  # columns, by number: masks and state may come later

    @functools.cached_property
    def _spare(self) -> Batch:
        spare = Batch(self._batch.plan)
        spare.allocate()
        spare.tracked = self._batch.tracked  # one set for both
        return spare

    def save(self, copies: range) -> None:
        rows = self._batch.pack(self._batch.shown, copies, shared=False)
        self._spare.unpack(self._spare.shown, copies, rows)
        self._saved.update(rows)

    def restore(self, copy: int, columns: Sequence[Column] | None = None) -> None:
        for number in self._saved:
            ours, kept = self._batch.shown[number], self._spare.shown[number]
            if columns is None or ours in columns:
                span = slice(ours.starts[copy], ours.starts[copy + 1])
                ours.array[span] = kept.array[span]

    def cut_short(self, copy: int) -> LastStep:
        """A step that truncates the copy's episode. Agents that had left keep their own causes."""
        rows = self._spare.rows(copy)
        terminated, truncated = self._spare.causes.array[rows.start : rows.stop].T
        rewards = np.zeros((len(rows), *self._spare.plan.reward_shape))
        return LastStep(rewards, terminated.copy(), truncated | ~terminated)

    def ending(self, copy: int) -> EpisodeEnd:
        return EpisodeEnd(*self._spare.seen(copy), lost=True)
