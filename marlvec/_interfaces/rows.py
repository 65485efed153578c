"""Turning what a step left in the batch, and its report, into data that belongs to the caller."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._batch.batch import Batch
from .._batch.field import ALL, Index
from .._batch.snapshot import Info, snapshot, snapshot_infos
from .._batch.spaces import Array
from .._errors import ArgumentError, RowIndexError
from .._games.report import QUIET, Report

_TERMINAL_KEYS = "terminal_observation", "terminal_state"
_FINAL_KEYS = "final_obs", "final_state"
_MASK = "action_mask"


class Rows:
    def __init__(self, batch: Batch, *, final_keys: bool) -> None:
        """``final_keys`` asks for Gymnasium's ``final_obs`` and ``final_info``."""
        self._batch = batch
        self._final_keys = final_keys
        self.count = batch.num_rows
        self.num_copies = len(batch.plan.seatings)
        self.agents = [agent for seating in batch.plan.seatings for agent in seating.agents]
        self.copies: Array = batch.row_copies
        self.reset_infos: list[Info] = [{} for _ in range(self.count)]
        # Episodes finished, by row. A done flag alone does not count: the agent may keep playing.
        self.endings = np.zeros(self.count, int)
        self.last_step: dict[str, Any] = {}  # for callbacks whose model shows them none
        self.last_report = QUIET
        self.resets = 0  # of any copy, but for those that end a step

    def of(self, copies: Sequence[int]) -> Array:
        """The rows of these copies."""
        return np.array([row for copy in copies for row in self._batch.rows(copy)])

    def at(self, indices: Any) -> list[int]:
        return read_indices(indices, self.count, "rows")

    def copies_at(self, indices: Any) -> list[int]:
        copies: list[int] = self.copies[self.at(indices)].tolist()
        return copies

    def by_copy(self, values: Any, name: str) -> list[Sequence[Any]]:
        """Groups one value for each row, or one for each copy, by copy."""
        if len(values) == self.num_copies:
            return [[value] for value in values]
        if len(values) != self.count:
            raise ArgumentError(
                f"{name} needs one entry for each of the {self.count} rows, or for each of the "
                f"{self.num_copies} copies, but it has {len(values)}."
            )
        starts = self._batch.starts
        return [values[start:stop] for start, stop in pairwise(starts)]

    def one_per_copy(self, values: Sequence[Any], name: str) -> list[Any]:
        groups = self.by_copy(values, name)
        for copy, group in enumerate(groups):
            if not all(_same(group[0], value) for value in group[1:]):
                raise ArgumentError(
                    f"the rows of copy {copy} share one game, so they need the same entry in "
                    f"{name}, but they have {list(group)!r:.200}."
                )
        return [group[0] for group in groups]

    def outcome(self, index: Index, dtype: Any, copy: bool) -> tuple[Array, Array, Array]:
        batch = self._batch
        rewards = batch.rewards.array
        terminations, truncations = batch.terminations.array, batch.truncations.array
        if index is ALL and copy:
            return rewards.astype(dtype), terminations.copy(), truncations.copy()
        return rewards[index].astype(dtype, copy=False), terminations[index], truncations[index]

    def infos(self, report: Report, index: Index = ALL) -> list[Info]:
        """A dict for each of these rows, from the report of their last reset or step."""
        self.last_report = report
        wanted: list[Any] = self.agents if isinstance(index, slice) else index.tolist()
        if report is QUIET:
            return [{} for _ in wanted]
        infos: list[Any] = [None] * self.count  # by row
        if wanted is not self.agents:
            for row in wanted:
                infos[row] = {}
        elif len(report.infos) < self.num_copies:
            infos = [{} for _ in wanted]
        starts = self._batch.starts
        for copy, own in report.infos.items():
            infos[starts[copy] : starts[copy + 1]] = own
        for column in report.columns:
            column.fill_in(infos)
        if report.starts:
            self._begin_episodes(report, infos)
        return infos if wanted is self.agents else [infos[row] for row in wanted]

    def _begin_episodes(self, report: Report, infos: list[Info]) -> None:
        """Adds the new episodes' infos and, after a same-step reset, how the last ones ended."""
        starts, ends, ended = self._batch.starts, report.ends, []
        firsts: dict[int, Info] = defaultdict(dict)  # by row, where the new episode has an info
        for column in report.reset_columns:
            column.fill_in(firsts)
        for copy, start in report.starts.items():
            if start.infos:
                firsts.update(enumerate(start.infos, starts[copy]))
            if copy in ends:
                ended.append(copy)
                continue
            self.resets += 1
            for row in range(starts[copy], starts[copy + 1]):
                self.reset_infos[row] = {}
                if row in firsts:
                    infos[row] = {**firsts[row], **infos[row]}
        if ended:
            self._end_episodes(ended, report, infos, firsts)
        if firsts:
            for row, kept in zip(firsts, snapshot_infos([*firsts.values()])):
                self.reset_infos[row] = kept

    def _end_episodes(
        self, copies: list[int], report: Report, infos: list[Info], firsts: dict[int, Info]
    ) -> None:
        """Gives each ended row one info, for both the last step and the reset that followed."""
        nested, reset_infos, endings = self._final_keys, self.reset_infos, self.endings.data
        observation_key, state_key = _FINAL_KEYS if nested else _TERMINAL_KEYS
        merges = firsts or report.infos or report.columns
        observations, states = self._last_seen(copies, report, firsts)
        for row, observation in observations.items():
            endings[row] += 1
            reset_infos[row] = {}
            if nested:
                infos[row] = {**firsts.get(row, {}), "final_info": infos[row]}
            elif merges:
                last = infos[row].copy()
                last.pop(_MASK, None)  # a mask describes the observation that is returned
                infos[row] = {**firsts[row], **last} if row in firsts else last
            if observation is not None:
                infos[row][observation_key] = observation
        for row, state in states.items():
            infos[row][state_key] = state
        for copy in copies if nested else ():
            for row in self._batch.rows(copy) if report.ends[copy].lost else ():
                infos[row]["worker_restarted"] = True

    def _last_seen(
        self, copies: list[int], report: Report, firsts: dict[int, Info]
    ) -> tuple[dict[int, Any], dict[int, Any]]:
        """The last observation of each row that has ended, and its state if that is tracked."""
        batch = self._batch
        observations: dict[int, Any] = {}
        states: dict[int, Any] = {}
        if batch.plan.is_array:
            ended = np.zeros(self.num_copies, bool)
            ended[copies] = True
            ended = ended[self.copies]
            for group in batch.row_groups:
                seats = ended[group.rows].nonzero()[0]
                values = group.last_observations.split_at(seats)
                observations.update(zip(group.rows[seats].tolist(), values))
            if "state" in batch.tracked:
                rows = ended.nonzero()[0]
                states.update(zip(rows.tolist(), batch.last_states.split_at(self.copies[rows])))
        terminated, truncated = batch.terminations.array, batch.truncations.array
        for copy in copies:
            if (end := report.ends[copy]).observations is None:
                continue
            for row, observation in enumerate(end.observations, batch.starts[copy]):
                if terminated[row] or truncated[row]:
                    observations[row] = observation
                    if end.state is not None:
                        states[row] = snapshot(end.state)
                else:  # the rows of a nested vector env end separately
                    firsts.pop(row, None)
        return observations, states


def read_indices(indices: Any, count: int, kind: str) -> list[int]:
    """Reads ``indices``, which is None for all, one index, or several."""
    known = range(count)
    if indices is None:
        return list(known)
    try:
        return [known[i] for i in (indices if np.iterable(indices) else [indices])]
    except (IndexError, TypeError):
        raise RowIndexError(
            f"indices must be {kind}, from 0 to {count - 1}, but found {indices!r}."
        ) from None


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    return one is other or bool(np.array_equal(one, other))
