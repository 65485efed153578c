"""Gymnasium's format of infos: an array under each key, and under ``_key`` the rows that have it.

The result is defined by the value that each row's dict would hold. A column of plain numbers gives
the same result without such values being made, which saves Python work for each row.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._batch.field import Index
from .._batch.snapshot import Info
from .._batch.spaces import Array
from .._games.report import InfoColumn, InnerColumns

_NUMERIC = int, float, np.number, np.bool_, np.ndarray
_KEPT_WHOLE = "final_obs", "final_state"  # each row's value is one entry of an object array
# The dtypes that NumPy gives to Python's own numbers, which is what a row's dict holds.
_PYTHON_DTYPES = {"b": np.dtype(bool), "i": np.dtype(int), "u": np.dtype(int), "f": np.dtype(float)}


def batch_infos(infos: Sequence[Info]) -> dict[str, Any]:
    """From a dict for each row."""
    return _batch_dicts(enumerate(infos), len(infos), frozenset())


def batch_columns(columns: Sequence[InfoColumn], count: int) -> dict[str, Any]:
    """What :func:`batch_infos` gives for ``count`` dicts that these columns fill in, in turn."""
    filled = [column for column in columns if len(column.rows)]
    # The keys come in the order in which the rows would show them.
    in_order = sorted(filled, key=lambda column: column.rows[0])
    by_key: dict[Any, list[InfoColumn]] = {column.key: [] for column in in_order}
    for column in filled:
        by_key[column.key].append(column)

    batched: dict[str, Any] = {}
    for key, parts in by_key.items():
        mask = np.zeros(count, bool)
        for part in parts:
            mask[_index(part.rows)] = True
        overlap = np.count_nonzero(mask) < sum(len(part.rows) for part in parts)
        joined = None
        if not overlap and key not in _KEPT_WHOLE:
            joined = _join(parts, count)
        if joined is None:
            joined = _batch_values(key, _by_row(parts), count, frozenset())
        batched[key], batched[f"_{key}"] = joined, mask
    return batched


def _join(parts: Sequence[InfoColumn], count: int) -> Array | dict[str, Any] | None:
    """One key's batch, or None if it takes a look at each value to make it."""
    nested = [part.values for part in parts if isinstance(part.values, InnerColumns)]
    if len(nested) == len(parts):
        return batch_columns([column for inner in nested for column in inner.columns], count)

    arrays = []
    for part in parts:
        if (array := _as_numbers(part.values)) is None:
            return None
        arrays.append(array)
    if len({array.shape[1:] for array in arrays}) > 1:
        return None
    joined = np.zeros((count, *arrays[0].shape[1:]), np.result_type(*{a.dtype for a in arrays}))
    for part, array in zip(parts, arrays):
        joined[_index(part.rows)] = array
    return joined


def _index(rows: Array) -> Index:
    """Rows without a gap become a slice, which is several times quicker."""
    first, last = rows.item(0), rows.item(-1)
    if last - first + 1 == len(rows):
        return slice(first, last + 1)
    return rows


def _as_numbers(values: Any) -> Array | None:
    """The array that NumPy would make of the rows' values, if they are numbers."""
    if isinstance(values, list):
        values = _stack(values)
        return values if values is not None and values.dtype.kind in "bif" else None
    if not isinstance(values, np.ndarray) or values.dtype.kind not in _PYTHON_DTYPES:
        return None
    if values.ndim > 1:
        return values
    dtype = _PYTHON_DTYPES[values.dtype.kind]
    if values.dtype == dtype or np.can_cast(values.dtype, dtype):
        return values.astype(dtype, copy=False)
    return None


def _by_row(parts: Sequence[InfoColumn]) -> dict[int, Any]:
    values: dict[int, Any] = {}
    for part in parts:
        values.update(zip(part.rows.tolist(), part.entries()))
    if len(parts) == 1:
        return values
    return {row: values[row] for row in sorted(values)}


def _batch_dicts(
    infos: Iterable[tuple[int, Info]], count: int, enclosing: frozenset[int]
) -> dict[str, Any]:
    """``enclosing`` has the ids of the dicts around these, as an info may contain itself."""
    gathered: dict[Any, dict[int, Any]] = {}
    for row, info in infos:
        for key, value in info.items():
            gathered.setdefault(key, {})[row] = value
    batched: dict[str, Any] = {}
    for key, values in gathered.items():
        batched[key] = _batch_values(key, values, count, enclosing)
        batched[f"_{key}"] = mask = np.zeros(count, bool)
        mask[list(values)] = True
    return batched


def _batch_values(
    key: Any, values: dict[int, Any], count: int, enclosing: frozenset[int]
) -> Array | dict[str, Any]:
    """One key's batch, from its value in each row that has it."""
    if key not in _KEPT_WHOLE:
        entries = list(values.values())
        if all(isinstance(entry, dict) and id(entry) not in enclosing for entry in entries):
            return _batch_dicts(values.items(), count, enclosing.union(map(id, entries)))
        if (numbers := _stack(entries)) is not None:
            array = np.zeros((count, *numbers.shape[1:]), numbers.dtype)
            array[list(values)] = numbers
            return array
    array = np.full(count, None, object)
    for row, value in values.items():
        array[row] = value
    return array


def _stack(entries: list[Any]) -> Array | None:
    """One array, if all are numbers, or arrays of one shape.

    Gymnasium's own code takes the dtype from the first row, and so turns 0 and 0.5 into 0 and 0.
    """
    if not all(isinstance(entry, _NUMERIC) for entry in entries):
        return None
    if len({getattr(entry, "shape", ()) for entry in entries}) > 1:
        return None
    return np.array(entries)
