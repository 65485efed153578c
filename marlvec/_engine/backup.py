"""The last good rows, kept in case a worker dies while it is overwriting them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._data.batch import Batch
from .._data.field import Column


class Backup:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._spare = Batch(batch.plan)
        self._spare.allocate()

    def save(self, copies: range) -> None:
        batch = self._batch
        self._spare.unpack(
            self._spare.outputs, copies, batch.pack(batch.outputs, copies, shared=False)
        )

    def restore(self, copy: int, columns: Sequence[Column] | None = None) -> None:
        for ours, kept in zip(self._batch.outputs, self._spare.outputs):
            if ours.active and (columns is None or ours in columns):
                span = slice(ours.starts[copy], ours.starts[copy + 1])
                ours.array[span] = kept.array[span]

    def had_ended(self, copy: int) -> bool:
        row = self._spare.starts[copy]
        return bool(self._spare.terminations.array[row] or self._spare.truncations.array[row])

    def observations(self, copy: int) -> list[Any]:
        seats = self._spare.seats(copy)[: len(self._spare.rows(copy))]
        return [group.observations.split(seat, seat + 1)[0] for _, group, seat in seats]

    def state(self, copy: int) -> Any:
        tracked = self._batch.states.columns[0].active
        return self._spare.states.split(copy, copy + 1)[0] if tracked else None
