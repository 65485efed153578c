"""The option ``episode_statistics``."""

from __future__ import annotations

import time

import numpy as np

from ..._batch.batch import Batch
from ..._games.report import InfoColumn, Report


class Statistics:
    """The option ``episode_statistics``: each row's return, length and time, for its last info."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._returns = np.zeros(batch.rewards.shape)
        self._lengths = np.zeros(batch.num_rows, int)
        self._began = np.zeros(batch.num_rows)
        self._acting = np.zeros(batch.num_rows, bool)  # as the last results had it

    def add(self, copies: range, report: Report, *, stepped: bool) -> None:
        """Counts these copies' results, and adds the totals of ended episodes to the report."""
        batch, now = self._batch, time.perf_counter()
        span = slice(batch.starts[copies.start], batch.starts[copies.stop])
        if stepped:
            self._returns[span] += batch.rewards.array[span]
            self._lengths[span] += self._acting[span]
        self._acting[span] = batch.alive.array[span]
        if not (report.ends or report.starts):
            return
        fresh = batch.rows_of(report.starts)
        if report.ends:
            ended = batch.rows_of(report.ends)
            flagged = batch.terminations.array[ended] | batch.truncations.array[ended]
            fresh = np.setdiff1d(fresh, ended[~flagged])  # a nested vector env's rows end apart
            rows = ended[flagged]
            returns = self._returns[rows]
            totals = zip(
                returns.tolist() if returns.ndim == 1 else returns,
                self._lengths[rows].tolist(),
                (now - self._began[rows]).round(6).tolist(),
            )
            values = [{"r": r, "l": length, "t": t} for r, length, t in totals]
            report.columns.append(InfoColumn("episode", rows, values))
        self._returns[fresh], self._lengths[fresh], self._began[fresh] = 0, 0, now
