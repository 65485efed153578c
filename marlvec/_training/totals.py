"""Adding up the rows' rewards, to say how each episode ended for the agents that have a row."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._batch.outcome import Outcome
from .._batch.spaces import Array
from .._games.report import Report
from .._runtime.engine.engine import Engine


class Totals:
    """The game's own rewards, as no wrapper has changed them, since each row's episode began."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._agents = [agent for spec in engine.specs for agent in spec.agents]
        self._returns, self._sizes = np.zeros((2, engine.batch.num_rows))

    def add_step(self) -> None:
        rewards = self._engine.batch.rewards.array
        self._returns += rewards
        self._sizes += np.abs(rewards)

    def finish(self, rows: Array, report: Report) -> Iterator[tuple[int, list[int], Outcome]]:
        """For rows whose episodes ended in this step: each copy, its rows, and their outcome."""
        batch, shuffled = self._engine.batch, self._engine.options.shuffle_seats
        returns, sizes = self._returns.tolist(), self._sizes.tolist()
        self._returns[rows] = self._sizes[rows] = 0
        infos = self._infos(rows.tolist(), report)
        for copy, group in itertools.groupby(infos, batch.row_copies.tolist().__getitem__):
            own = list(group)
            agents = [infos[row]["seat"] if shuffled else self._agents[row] for row in own]
            earned, size, last = (
                dict(zip(agents, map(values.__getitem__, own)))
                for values in (returns, sizes, infos)
            )
            yield copy, own, Outcome(earned, size, agents, last)

    def _infos(self, rows: list[int], report: Report) -> dict[int, Any]:
        """What the step itself said. An interface's infos have the next reset's mixed in."""
        starts = self._engine.batch.starts
        infos: dict[int, Any] = {row: {} for row in rows}
        for copy in report.ends:
            for row, info in enumerate(report.infos.get(copy) or (), starts[copy]):
                if row in infos:
                    infos[row].update(info)
        for key, own, values in report.columns:
            scalars = isinstance(values, np.ndarray) and values.ndim == 1
            for row, value in zip(own.tolist(), np.asarray(values).tolist() if scalars else values):
                if row in infos:
                    infos[row][key] = value
        return infos
