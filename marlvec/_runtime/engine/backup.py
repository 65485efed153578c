"""The last good rows, kept in case a worker dies while it is overwriting them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ..._batch.batch import Batch
from ..._batch.field import Column
from ..._games.commands import ENDED


class Backup:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._saved: set[int] = set()  # columns, by number: masks and state may come later

    @functools.cached_property
    def _spare(self) -> Batch:
        spare = Batch(self._batch.plan)
        spare.allocate()
        return spare

    def save(self, copies: range) -> None:
        rows = self._batch.pack(self._batch.outputs, copies, shared=False)
        self._spare.unpack(self._spare.outputs, copies, rows)
        self._saved.update(rows)

    def restore(self, copy: int, columns: Sequence[Column] | None = None) -> None:
        for number in self._saved:
            ours, kept = self._batch.outputs[number], self._spare.outputs[number]
            if columns is None or ours in columns:
                span = slice(ours.starts[copy], ours.starts[copy + 1])
                ours.array[span] = kept.array[span]

    def had_ended(self, copy: int) -> bool:
        return bool(self._spare.stops.array[copy] == ENDED)

    def observations(self, copy: int) -> list[Any]:
        seats = self._spare.seats(copy)[: len(self._spare.rows(copy))]
        return [group.observations.split(seat, seat + 1)[0] for _, group, seat in seats]

    def state(self, copy: int) -> Any:
        tracked = self._batch.states.columns[0].active
        return self._spare.states.split(copy, copy + 1)[0] if tracked else None
