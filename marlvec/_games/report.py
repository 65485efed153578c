"""What a shard says in reply. The rows are in the batch, so this is only what arrays cannot hold.

Nothing that marlvec needs to know travels in the infos. Those belong to the game and the user, and
may hold any key.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .._base.names import Agent
from .._batch.batch import Batch
from .._batch.outcome import Outcome
from .._batch.plan import CopySpec
from .._batch.snapshot import Info
from .._batch.spaces import Array


class Built(NamedTuple):
    """What a new copy says about itself."""

    spec: CopySpec
    streams: frozenset[bytes]  # a fingerprint of each random generator that it starts with


class LastStep(NamedTuple):
    """What one copy's rows show in the step that ends its episode."""

    rewards: Array
    terminations: Array
    truncations: Array


class EpisodeEnd(NamedTuple):
    """A copy's episode ended in this step."""

    # Each row's last observation, and the last state, where a same-step reset overwrites them.
    # An array game leaves them in the batch instead.
    observations: list[Any] | None = None
    state: Any = None
    outcome: Outcome | None = None  # only where there are opponents
    last_step: LastStep | None = None  # to show again, should the same-step reset crash
    lost: bool = False  # a restart cut it short
    going_on: Sequence[int] = ()  # the rows of a nested vector env that have not ended, from 0


class NewEpisode(NamedTuple):
    """A copy began an episode."""

    infos: list[Info] | None = None  # one for each row, unless all are empty
    seats: Sequence[Agent] = ()  # under ``shuffle_seats``, the agent that each row plays


class InfoColumn(NamedTuple):
    """One key of many rows' infos, which is far cheaper to send than a dict for each row."""

    key: Any
    rows: Array  # in ascending order
    values: Array | list[Any] | InnerColumns  # one for each of those rows

    def entries(self) -> Iterable[Any]:
        """The values, as the rows' dicts hold them: a single number becomes Python's own."""
        values = self.values
        if isinstance(values, InnerColumns):
            return values.dicts(self.rows)
        if isinstance(values, np.ndarray) and values.ndim == 1:
            numbers: list[Any] = values.tolist()
            return numbers
        return values

    def fill_in(self, infos: Any) -> None:
        """Puts each value into its row's info. ``infos`` is a list or a dict by row."""
        key = self.key
        for row, value in zip(self.rows.tolist(), self.entries()):
            infos[row][key] = value

    def among(self, wanted: Array) -> InfoColumn:
        """The part for some rows. ``wanted`` has a flag for each row of the batch."""
        kept, values = wanted[self.rows], self.values
        if isinstance(values, InnerColumns):
            values = InnerColumns([column.among(wanted) for column in values.columns])
        elif isinstance(values, list):
            values = list(compress(values, kept.tolist()))
        else:
            values = values[kept]
        return InfoColumn(self.key, self.rows[kept], values)


@dataclass
class InnerColumns:
    """The values of a column that has a dict in each of its rows, as columns again."""

    columns: list[InfoColumn]

    def dicts(self, rows: Array) -> Iterable[Info]:
        by_row: dict[int, Info] = {row: {} for row in rows.tolist()}
        for column in self.columns:
            column.fill_in(by_row)
        return by_row.values()


def as_columns(infos: Iterable[tuple[int, Info]]) -> list[InfoColumn]:
    """From each row with its info, in ascending order."""
    gathered: dict[Any, dict[int, Any]] = defaultdict(dict)
    for row, info in infos:
        for key, value in info.items():
            gathered[key][row] = value
    return [
        InfoColumn(key, np.array(list(values)), list(values.values()))
        for key, values in gathered.items()
    ]


class Report(NamedTuple):
    """The reply to a reset or a step. The dicts are by copy, and leave out the quiet ones."""

    infos: dict[int, list[Info]]  # the step's, one for each row
    ends: dict[int, EpisodeEnd]
    starts: dict[int, NewEpisode]
    crashes: list[range]  # the copies of each game object that raised one of ``restart_on``
    columns: list[InfoColumn]  # more of the step's infos
    reset_columns: list[InfoColumn]  # more of the new episodes' infos

    def last_infos(self, batch: Batch) -> dict[int, list[Info]]:
        """For each copy whose episode has ended, its rows' infos of that last step."""
        infos: dict[int, Info] = defaultdict(dict)
        for copy in self.ends:
            infos.update(zip(batch.rows(copy), map(dict, self.infos.get(copy, ()))))
        for column in self.columns:
            column.fill_in(infos)
        return {copy: [infos[row] for row in batch.rows(copy)] for copy in self.ends}

    def join(self, later: Report) -> Report:
        """Both reports as one. This may change the first."""
        if self is QUIET:
            return later
        self.infos.update(later.infos)
        self.ends.update(later.ends)
        self.starts.update(later.starts)
        self.crashes.extend(later.crashes)
        self.columns.extend(later.columns)
        self.reset_columns.extend(later.reset_columns)
        return self


def new_report() -> Report:
    return tuple.__new__(Report, ({}, {}, {}, [], [], []))  # twice as quick as Report(...)


QUIET = new_report()  # the caller's report of a step with nothing to say. Never written to.
