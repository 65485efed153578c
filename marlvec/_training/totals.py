"""Adding up the rows' rewards, to say how each episode ended for the agents that have a row."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from .._batch.outcome import Outcome
from .._batch.snapshot import Info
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
        infos = report.last_infos(batch)  # without the next episode's keys, which an env adds
        for copy, group in itertools.groupby(rows.tolist(), batch.row_copies.tolist().__getitem__):
            copy_rows = list(group)
            last: list[Info] = [{} for _ in copy_rows]
            if copy in infos:
                last = [infos[copy][row - batch.starts[copy]] for row in copy_rows]
            agents = [self._agents[row] for row in copy_rows]
            if shuffled:
                agents = [info.get("seat", agent) for info, agent in zip(last, agents)]
            earned = {agent: returns[row] for agent, row in zip(agents, copy_rows)}
            size = {agent: sizes[row] for agent, row in zip(agents, copy_rows)}
            yield copy, copy_rows, Outcome(earned, size, agents, dict(zip(agents, last)))
