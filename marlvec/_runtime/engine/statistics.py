"""The option ``episode_statistics``."""

from __future__ import annotations

import time

import numpy as np

from ..._batch.batch import Batch
from ..._batch.snapshot import Info
from ..._batch.spaces import Array
from ..._games.report import InfoColumn, InnerColumns, Report


class Statistics:
    """Each row's return, length and time, for its last info."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._returns = np.zeros(batch.rewards.shape)
        self._lengths = np.zeros(batch.num_rows, int)
        self._began = np.zeros(batch.num_rows)
        self._acting = np.zeros(batch.num_rows, int)  # 1 or 0, as the last results had it

    def add(self, copies: range, report: Report, *, stepped: bool) -> None:
        """Counts these copies' results, and adds the totals of ended episodes to the report."""
        batch = self._batch
        span = slice(batch.starts[copies.start], batch.starts[copies.stop])
        returns, lengths, acting = self._returns[span], self._lengths[span], self._acting[span]
        if stepped:
            returns += batch.rewards.array[span]
            lengths += acting
        acting[...] = batch.alive.array[span]
        if report.ends or report.starts:
            self._turn_over(report)

    def _turn_over(self, report: Report) -> None:
        """Reports the episodes that have ended, and clears the totals of those that begin."""
        batch, now = self._batch, time.perf_counter()
        fresh = batch.flag_rows(report.starts)
        if report.ends:
            ended = batch.flag_rows(report.ends)
            done = batch.terminations.array | batch.truncations.array
            fresh &= done | ~ended  # a nested vector env's rows end apart
            rows = (ended & done).nonzero()[0]
            totals = [
                InfoColumn("r", rows, self._returns[rows]),
                InfoColumn("l", rows, self._lengths[rows]),
                InfoColumn("t", rows, (now - self._began[rows]).round(6)),
            ]
            report.columns.append(InfoColumn("episode", rows, _Totals(totals)))
        rows = fresh.nonzero()[0]
        self._returns[rows] = self._lengths[rows] = 0
        self._began[rows] = now


class _Totals(InnerColumns):
    def dicts(self, rows: Array) -> list[Info]:
        """The same dicts, made in one pass, which is twice as quick."""
        totals = zip(*(column.entries() for column in self.columns))
        return [{"r": earned, "l": length, "t": seconds} for earned, length, seconds in totals]
