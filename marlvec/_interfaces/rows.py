"""Turning what a step left in the batch, and its report, into data that belongs to the caller."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._batch.batch import Batch
from .._batch.field import ALL, Index
from .._batch.snapshot import Info, snapshot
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
        wanted: list[Any] = self.agents if isinstance(index, slice) else index.tolist()
        self.last_report = report
        if report is QUIET:
            return [{} for _ in wanted]
        infos: Any  # by row
        if not isinstance(index, slice):
            infos = defaultdict(dict)
        elif len(report.infos) == self.num_copies:
            infos = [None] * self.count
        else:
            infos = [{} for _ in wanted]
        self._spread(report.infos.items(), infos)
        for column in report.columns:
            column.fill_in(infos)
        if report.starts:
            self._begin_episodes(report, infos)
        return infos if isinstance(index, slice) else [infos[row] for row in wanted]

    def _spread(self, by_copy: Iterable[tuple[int, Any]], by_row: Any) -> None:
        """Puts each copy's values in its rows' places in a list or a dict."""
        starts, is_list = self._batch.starts, type(by_row) is list
        for copy, values in by_copy:
            if is_list:
                by_row[starts[copy] : starts[copy + 1]] = values
            else:
                by_row.update(enumerate(values, starts[copy]))

    def _begin_episodes(self, report: Report, infos: Any) -> None:
        """Adds the new episodes' infos and, after a same-step reset, how the last ones ended."""
        batch = self._batch
        firsts: dict[int, Info] = defaultdict(dict)
        self._spread(
            [(c, start.infos) for c, start in report.starts.items() if start.infos], firsts
        )
        for column in report.reset_columns:
            column.fill_in(firsts)
        if plain := report.starts.keys() - report.ends.keys():
            self.resets += len(plain)
            for row in batch.rows_of(plain).tolist():
                self.reset_infos[row] = snapshot(firsts.get(row)) or {}
                if row in firsts:
                    infos[row] = {**firsts[row], **infos[row]}
        if len(plain) < len(report.starts):
            rows = batch.rows_of(report.starts.keys() - plain)
            # The rows of a nested vector env end separately.
            rows = rows[batch.terminations.array[rows] | batch.truncations.array[rows]]
            self._end_episodes(rows, report, infos, firsts)

    def _end_episodes(
        self, rows: Array, report: Report, infos: Any, firsts: dict[int, Info]
    ) -> None:
        self.endings[rows] += 1
        listed, nested = rows.tolist(), self._final_keys
        if nested or firsts or report.infos or report.columns:
            for row in listed:
                self.reset_infos[row] = snapshot(firsts[row]) if row in firsts else {}
                infos[row] = _merged(firsts.get(row, {}), infos[row], nested=nested)
        else:
            for row in listed:
                self.reset_infos[row] = {}
        names = _FINAL_KEYS if nested else _TERMINAL_KEYS
        for name, values in zip(names, self._last_seen(rows, report)):
            for row, value in values.items():
                infos[row][name] = value
        for copy in [copy for copy, end in report.ends.items() if end.lost] if nested else ():
            for row in self._batch.rows(copy):
                infos[row]["worker_restarted"] = True

    def _last_seen(self, rows: Array, report: Report) -> tuple[dict[int, Any], dict[int, Any]]:
        """By row, the last observations and the last states of the episodes that have ended."""
        observations: dict[int, Any] = {}
        states: dict[int, Any] = {}
        if (batch := self._batch).plan.is_array:
            for group in batch.row_groups:
                seats = np.flatnonzero(np.isin(group.rows, rows, kind="table"))
                values = group.last_observations.split_at(seats)
                observations.update(zip(group.rows[seats].tolist(), values))
            if "state" in batch.tracked:
                states.update(zip(rows.tolist(), batch.last_states.split_at(self.copies[rows])))
        ended = set(rows.tolist())
        for copy, end in report.ends.items():
            if end.observations is not None:
                for row, observation in zip(batch.rows(copy), end.observations):
                    if row in ended and observation is not None:
                        observations[row] = observation
                    if row in ended and end.state is not None:
                        states[row] = snapshot(end.state)
        return observations, states


def _merged(first: Info, last: Info, *, nested: bool) -> Info:
    """One info for a step that ends an episode and begins the next."""
    if nested:
        return {**first, "final_info": last}
    # A mask describes the observation that is returned, which is the new episode's.
    return {**first, **{key: last[key] for key in last if key != _MASK}}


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
