"""Turning what a step left in the batch, and its report, into data that belongs to the caller."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from .._batch.batch import Batch
from .._batch.field import ALL, Index
from .._batch.snapshot import Info, snapshot, snapshot_infos
from .._batch.spaces import Array
from .._errors import ArgumentError, RowIndexError
from .._games.report import QUIET, InfoColumn, InnerColumns, Report, as_columns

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
        self._endings = self.endings.data  # the same, but quicker for one row at a time
        self.last_step: dict[str, Any] = {}  # for callbacks whose model shows them none
        self.last_report = QUIET
        self.resets = 0  # of any copy, not counting same-step resets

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
        everyone = isinstance(index, slice)
        wanted: list[Any] = self.agents if isinstance(index, slice) else index.tolist()
        if report is QUIET:
            return [{} for _ in wanted]
        infos: list[Any]  # by row
        if everyone and len(report.infos) < self.num_copies:
            infos = [{} for _ in wanted]
        else:
            infos = [None] * self.count
        if not everyone:
            for row in wanted:
                infos[row] = {}
        starts = self._batch.starts
        for copy, copy_infos in report.infos.items():
            infos[starts[copy] : starts[copy + 1]] = copy_infos
        for column in report.columns:
            column.fill_in(infos)
        if report.starts:
            self._begin_episodes(report, infos)
        if everyone:
            return infos
        return [infos[row] for row in wanted]

    def info_columns(self, report: Report) -> list[InfoColumn]:
        """What :meth:`infos` gives for an array game with ``final_keys``, but as columns."""
        if _tells_of_a_restart(report):
            return as_columns(enumerate(self.infos(report)))
        self.last_report = report
        batch, columns = self._batch, report.columns
        if report.infos:
            of_the_dead = (zip(batch.rows(c), report.infos[c]) for c in sorted(report.infos))
            columns = as_columns(chain.from_iterable(of_the_dead)) + columns
        if not report.starts:
            return columns

        for row in batch.rows_of(report.starts).tolist():
            self.reset_infos[row] = {}
        for key, rows, values in report.reset_columns:
            InfoColumn(key, rows, snapshot(values)).fill_in(self.reset_infos)
        self.resets += len(report.starts.keys() - report.ends.keys())
        seen, states = self._left_in_batch(report)
        if not seen:
            return report.reset_columns + columns

        rows, ended = np.array(list(seen)), np.zeros(self.count, bool)
        ended[rows] = True
        self.endings[rows] += 1
        last_infos = InnerColumns([column.among(ended) for column in columns])
        columns = report.reset_columns + [column.among(~ended) for column in columns]
        columns.append(InfoColumn("final_info", rows, last_infos))
        columns.append(InfoColumn("final_obs", rows, list(seen.values())))
        if states:
            columns.append(InfoColumn("final_state", rows, list(states.values())))
        return columns

    def _begin_episodes(self, report: Report, infos: list[Info]) -> None:
        """Adds the new episodes' infos and, after a same-step reset, how the last ones ended."""
        starts, ends, reset_infos = self._batch.starts, report.ends, self.reset_infos
        firsts: dict[int, Info] = {}  # by row, where the new episode has an info
        if report.reset_columns:
            firsts = defaultdict(dict)
            for column in report.reset_columns:
                column.fill_in(firsts)
        # By row, how the episodes ended: the last observation, and the last state if it is tracked.
        seen: dict[int, Any] = {}
        states: dict[int, Any] = {}
        if self._batch.plan.is_array:
            seen, states = self._left_in_batch(report)
        for copy, start in report.starts.items():
            if start.infos:
                firsts.update(enumerate(start.infos, starts[copy]))
            if (end := ends.get(copy)) is None:
                self.resets += 1
                for row in range(starts[copy], starts[copy + 1]):
                    reset_infos[row] = {}
                    if row in firsts:
                        infos[row] = {**firsts[row], **infos[row]}
            elif end.observations is not None:
                seen.update(enumerate(end.observations, starts[copy]))
                for slot in end.going_on:
                    del seen[starts[copy] + slot]
                    firsts.pop(starts[copy] + slot, None)
                if end.state is not None:
                    states.update((row, snapshot(end.state)) for row in self._batch.rows(copy))
        if seen:
            self._end_episodes(report, infos, firsts, seen)
            key = "final_state" if self._final_keys else "terminal_state"
            for row, state in states.items():
                infos[row][key] = state
        if firsts:
            for row, kept in zip(firsts, snapshot_infos([*firsts.values()])):
                reset_infos[row] = kept

    def _end_episodes(
        self, report: Report, infos: list[Info], firsts: dict[int, Info], seen: dict[int, Any]
    ) -> None:
        """Gives each ended row one info, for both the last step and the reset that followed."""
        nested, reset_infos, endings = self._final_keys, self.reset_infos, self._endings
        key = "final_obs" if nested else "terminal_observation"
        # The report's own dicts must stay as they are. Those that only columns have filled are new.
        merges = firsts or report.infos or any(column.key == _MASK for column in report.columns)
        for row, observation in seen.items():
            endings[row] += 1
            reset_infos[row] = {}
            info = infos[row]
            if nested:
                info = infos[row] = {**firsts.get(row, {}), "final_info": info}
            elif merges:
                if _MASK in info:  # a mask describes the observation that is returned
                    info = {name: value for name, value in info.items() if name != _MASK}
                if row in firsts:
                    info = infos[row] = firsts[row] | info
                else:
                    info = infos[row] = info.copy()
            if observation is not None:
                info[key] = observation
        if nested:
            for copy, end in report.ends.items():
                if end.lost:
                    for row in self._batch.rows(copy):
                        infos[row]["worker_restarted"] = True

    def _left_in_batch(self, report: Report) -> tuple[dict[int, Any], dict[int, Any]]:
        """By row, the last observations and states of an array game's episodes."""
        copies = [copy for copy in report.ends if copy in report.starts]
        if not copies:
            return {}, {}
        batch, ended = self._batch, np.zeros(self.num_copies, bool)
        ended[copies] = True
        ended = ended[self.copies]
        seen: dict[int, Any] = {}
        for group in batch.row_groups:
            seats = ended[group.rows].nonzero()[0]
            seen.update(zip(group.rows[seats].tolist(), group.last_observations.split_at(seats)))
        if "state" not in batch.tracked:
            return seen, {}
        rows = ended.nonzero()[0]
        return seen, dict(zip(rows.tolist(), batch.last_states.split_at(self.copies[rows])))


def _tells_of_a_restart(report: Report) -> bool:
    """For an array game, only a restart puts values of single rows into a start or an end."""
    return any(start.infos for start in report.starts.values()) or any(
        end.observations is not None for end in report.ends.values()
    )


def read_indices(indices: Any, count: int, kind: str) -> list[int]:
    """Reads ``indices``, which is None for all, one index, or several."""
    known = range(count)
    if indices is None:
        return list(known)
    try:
        if not np.iterable(indices):
            return [known[indices]]
        return [known[index] for index in indices]
    except (IndexError, TypeError):
        raise RowIndexError(
            f"indices must be {kind}, from 0 to {count - 1}, but found {indices!r}."
        ) from None


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    return one is other or bool(np.array_equal(one, other))
