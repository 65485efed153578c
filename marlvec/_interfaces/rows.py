"""Turning what a step left in the batch, and its report, into data that belongs to the caller."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._batch.batch import Batch
from .._batch.field import ALL, Index
from .._batch.snapshot import Info, snapshot, snapshot_infos
from .._batch.spaces import Array
from .._errors import ArgumentError, RowIndexError
from .._games.commands import NewEpisode, Report

_MASK = "action_mask"


class Rows:
    def __init__(self, batch: Batch, *, final_keys: bool) -> None:
        """``final_keys`` asks for Gymnasium's ``final_obs`` and ``final_info``."""
        self._batch = batch
        self._final_keys = final_keys
        self.count = batch.num_rows
        self.num_copies = len(batch.plan.seatings)
        self.agents = [agent for seating in batch.plan.seatings for agent in seating.agents]
        self.copies: Array = np.repeat(np.arange(self.num_copies), np.diff(batch.starts))
        self.reset_infos: list[Info] = [{} for _ in range(self.count)]
        self.endings = [0] * self.count  # games that ended in a step, which a flag alone need not
        self.last_step: dict[str, Any] = {}  # for callbacks whose model shows them none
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
        if not report:
            return [{} for _ in (self.agents if isinstance(index, slice) else index)]
        starts = self._batch.starts
        rows: list[Any] = [None] * self.count
        filled = 0
        for copy, infos, turnover in report:
            start, stop = starts[copy], starts[copy + 1]
            if turnover is not None:
                infos = self._turn_over(range(start, stop), infos, turnover)
            rows[start:stop] = infos  # type: ignore[assignment]
            filled += stop - start
        if not isinstance(index, slice):
            rows = [rows[row] for row in index.tolist()]
        return rows if filled == len(rows) else [{} if info is None else info for info in rows]

    def _turn_over(self, rows: range, infos: list[Info] | None, turnover: NewEpisode) -> list[Info]:
        infos = infos or [{} for _ in rows]
        fresh = turnover.reset_infos or [{} for _ in rows]
        if turnover.final_observations is None:
            self.resets += 1
            self.reset_infos[rows.start : rows.stop] = snapshot_infos(fresh)
            return [{**first, **last} for first, last in zip(fresh, infos)]
        flags = self._batch.terminations.array, self._batch.truncations.array
        for i, (row, kept) in enumerate(zip(rows, snapshot_infos(fresh))):
            if flags[0][row] or flags[1][row]:  # the rows of a nested vector env end separately
                self.reset_infos[row] = kept
                self.endings[row] += 1
                infos[i] = self._merge(infos[i], fresh[i], turnover.final_observations[i])
                if turnover.final_state is not None:
                    name = "final_state" if self._final_keys else "terminal_state"
                    infos[i][name] = snapshot(turnover.final_state)
        return infos

    def _merge(self, last: Info, first: Info, final_observation: Any) -> Info:
        if self._final_keys:
            info = {**first, "final_info": last}
            if "worker_restarted" in last:
                info["worker_restarted"] = True
        else:
            last.pop(_MASK, None)  # a mask describes the observation that is returned
            info = {**first, **last}
        if final_observation is not None:
            info["final_obs" if self._final_keys else "terminal_observation"] = final_observation
        return info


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
