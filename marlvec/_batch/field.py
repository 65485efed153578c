"""One kind of value (observations, say) for many seats, stored as an array for each leaf."""

from __future__ import annotations

import functools
import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from .._errors import ArgumentError, GameDataError, GameDataWarning, warn
from .reading import convert, is_ambiguous, is_by_seat, surplus
from .snapshot import snapshot
from .spaces import Array, Leaf, Space, assemble, leaves

Index = slice | Array  # of seats in a field
Writer = Callable[[Sequence[Any]], None]

ALL = slice(None)
_shape_of = operator.attrgetter("shape")


class Column:
    """One array of the batch. Its first axis has the first copy's entries, then the second's."""

    array: Array
    home: Array  # the same, except while ``array`` is a buffer for the caller: see :mod:`.images`

    def __init__(
        self, starts: Sequence[int], shape: tuple[int, ...], dtype: Any, *, active: bool = True
    ) -> None:
        self.starts = starts  # where each copy's part begins, and where the last one ends
        self.shape = (starts[-1], *shape)
        self.dtype = np.dtype(dtype)
        self.active = active  # False until somebody asks for it

    @property
    def nbytes(self) -> int:
        return int(math.prod(self.shape) * self.dtype.itemsize)

    def allocate(self) -> None:
        self.array = self.home = np.zeros(self.shape, self.dtype)


class Field:
    """Checks values against a space on the way in, and nests them again on the way out."""

    def __init__(
        self, name: str, space: Space, starts: Sequence[int], describe: Callable[[int], str]
    ) -> None:
        self.name = name
        self.space = space
        self.describe = describe  # names a seat's agent and copy, for messages
        self.size = starts[-1]
        self.leaves = leaves(space)
        self.columns = [Column(starts, leaf.shape, leaf.dtype) for leaf in self.leaves]
        self.plain = len(self.leaves) == 1 and self.leaves[0].fixed and not self.leaves[0].path
        # These may get a new array at each step (see :mod:`.images`), so writers keep no view.
        self.images = [column for column in self.columns if len(column.shape) > 2]
        self._discrete = isinstance(space, spaces.Discrete)
        paths = [leaf.path for leaf in self.leaves]
        self._flat_tuple = isinstance(space, spaces.Tuple) and paths == [*zip(range(len(space)))]
        self._checks_surplus = not self.plain
        self._warned_of_ambiguity = False

    @classmethod
    def alone(cls, name: str, space: Space, size: int, describe: Callable[[int], str]) -> Field:
        """A field with arrays of its own, outside any batch."""
        field = cls(name, space, [0, size], describe)
        for column in field.columns:
            column.allocate()
        return field

    def take(self, index: Index = ALL, *, copy: bool = True) -> Any:
        """The batch of these seats, as Gymnasium would nest it."""
        copy = copy and isinstance(index, slice)  # indexing by an array copies anyway
        if self.plain:
            array = self.columns[0].array
            if not copy:
                return array[index]
            if index is ALL:
                return array.copy()
            return array[index].copy()
        parts = (column.array[index] for column in self.columns)
        return assemble(self.space, (_hand_out(part, copy) for part in parts))

    def give_away(self) -> Any:
        """Like :meth:`take`, but does not copy the image buffers. The caller now owns them."""
        parts = []
        for column in self.columns:
            part, column.array = column.array, column.home
            parts.append(_hand_out(part, copy=part is column.home))
        if self.plain:
            return parts[0]
        return assemble(self.space, iter(parts))

    def split(self, start: int, stop: int) -> Sequence[Any]:
        """One value for each seat, which stays valid when the field is written again."""
        if stop != start + 1 or self._discrete:
            return self.split_at(slice(start, stop))
        # For one seat, indexing is several times quicker than iterating over a slice.
        parts = [column.array[start] for column in self.columns]
        parts = [part.copy() if type(part) is np.ndarray else part for part in parts]
        if self._flat_tuple:
            return [tuple(parts)]
        return [assemble(self.space, iter(parts))]

    def split_at(self, index: Index) -> Sequence[Any]:
        """:meth:`split`, for any choice of seats."""
        if self._discrete:
            return self.columns[0].array[index].tolist()  # type: ignore[no-any-return]
        if self.plain:
            return list(self.columns[0].array[index].copy())
        if not self.columns:  # an empty Dict or Tuple
            return [assemble(self.space, iter(())) for _ in np.empty(self.size)[index]]
        parts = [column.array[index].copy() for column in self.columns]
        if self._flat_tuple:
            return list(zip(*parts))
        return [assemble(self.space, iter(values)) for values in zip(*parts)]

    def splitter(self, start: int, stop: int) -> Callable[[], Sequence[Any]]:
        """:meth:`split`, made ready for use at every step."""
        if self._discrete:
            return self.columns[0].array[start:stop].tolist
        return functools.partial(self.split, start, stop)

    def put(self, batch: Any, index: Index = ALL) -> None:
        """Stores a batch for these seats. A list with one value for each seat will do too."""
        if self.plain and type(index) is slice and type(batch) is np.ndarray:
            array = self.columns[0].array[index]
            if batch.shape == array.shape and batch.dtype == array.dtype:
                array[...] = batch
                return
        seats = range(self.size)[index] if isinstance(index, slice) else index.tolist()
        if not len(seats):
            return  # as for an agent that none of the chosen copies has
        by_seat = is_by_seat(self.space, batch, len(seats))
        if is_ambiguous(self.space, batch, len(seats)):
            self._note_ambiguity(batch, by_seat)
        if by_seat:
            self._check_count(batch, seats)
            values = batch
        else:
            values = [batch]  # one value, which has a batch at each leaf
        if self._checks_surplus:
            self._warn_of_surplus(values, seats)
        for leaf, column in zip(self.leaves, self.columns):
            parts = self._pick(leaf, values, seats)
            if not by_seat:
                parts = parts[0]
            column.array[index] = self._stack(leaf, parts, seats)

    def writer(self, start: int, stop: int) -> Writer:
        """A function that stores one value for each of these seats, as fast as is safe."""
        seats = range(start, stop)
        if self.plain:
            return self._leaf_writer(self.leaves[0], self.columns[0], seats)
        writers = [(x, self._leaf_writer(x, c, seats)) for x, c in zip(self.leaves, self.columns)]
        # Integers and vectors go straight into memoryviews, which refuse whatever does not fit.
        slots: list[tuple[int, tuple[Any, ...], Any, int | slice]] = []
        others = []
        for (leaf, write_leaf), column in zip(writers, self.columns):
            part = column.array[start:stop]
            if not leaf.shape and leaf.dtype.kind in "iu":
                slots += [(i, leaf.path, part.data, i) for i in range(len(part))]
            elif len(leaf.shape) == 1:
                slots += [(i, leaf.path, row.data, ALL) for i, row in enumerate(part)]
            else:
                others.append((leaf, write_leaf))

        def write(values: Sequence[Any]) -> None:
            if self._checks_surplus:
                self._warn_of_surplus(values, seats)
            try:
                for seat, path, view, where in slots:
                    value = values[seat]
                    for key in path:
                        value = value[key]
                    view[where] = value
            except (LookupError, TypeError, ValueError, NotImplementedError):
                slots.clear()  # a game that fails this once will again
                others[:] = writers
            for leaf, write_leaf in others:
                write_leaf(self._pick(leaf, values, seats))

        return write

    def _leaf_writer(self, leaf: Leaf, column: Column, seats: range) -> Writer:
        span = slice(seats.start, seats.stop)

        def carefully(values: Sequence[Any]) -> None:
            column.array[span] = self._stack(leaf, values, seats)

        if not leaf.fixed or 0 in leaf.shape:
            return carefully

        if not leaf.shape:
            if leaf.dtype.kind not in "iu":
                return carefully
            pack = struct.Struct(f"{len(seats)}{leaf.dtype.char}").pack_into
            memory = column.array[span].data

            def write_scalars(values: Sequence[Any]) -> None:
                try:
                    pack(memory, 0, *values)
                except (struct.error, TypeError, OverflowError):
                    carefully(values)

            return write_scalars

        shapes, wanted = [leaf.shape] * len(seats), (leaf.shape, leaf.dtype)
        joined = (-1, *leaf.shape[1:])
        casting: Any = "same_kind" if leaf.dtype.kind == "f" else "safe"

        def write_arrays(values: Sequence[Any]) -> None:
            try:
                if list(map(_shape_of, values)) == shapes:
                    np.concatenate(values, out=column.array[span].reshape(joined), casting=casting)
                    return
            except (AttributeError, TypeError):
                pass
            carefully(values)

        def write_one_array(values: Sequence[Any]) -> None:
            (value,) = values
            if type(value) is np.ndarray and (value.shape, value.dtype) == wanted:
                column.array[span.start] = value
            else:
                write_arrays(values)

        if len(leaf.shape) > 1:
            return write_one_array if len(seats) == 1 else write_arrays

        # Assigning to a memoryview checks length and dtype and copies, all in C, and unlike
        # NumPy's assignment it never broadcasts. A game that fails it once will again.
        views = list(enumerate(row.data for row in column.array[span]))  # quicker than a zip
        exact = True

        def write_vectors(values: Sequence[Any]) -> None:
            nonlocal exact
            if exact:
                try:
                    for seat, view in views:
                        view[ALL] = values[seat]
                    return
                except (TypeError, ValueError, NotImplementedError):
                    exact = False
            write_arrays(values)

        return write_vectors

    def _error(self, message: str) -> Exception:
        """Actions come from the caller, and all else from the game."""
        if self.name == "action":
            return ArgumentError(message)
        return GameDataError(message, kind=self.name)

    def _note_ambiguity(self, batch: Any, by_seat: bool) -> None:
        if self._warned_of_ambiguity and not isinstance(batch, list):
            return
        doubt = (
            f"this {type(batch).__name__} of {len(batch)} {self.name}s could hold one for each "
            f"row, or a batch for each part of {self.space}. Pass a list of tuples, or a tuple of "
            "batches that are arrays."
        )
        if isinstance(batch, list):
            raise self._error(doubt)
        warn(f"{doubt} Each entry is read as one {'row' if by_seat else 'part'}.")
        self._warned_of_ambiguity = True

    def _warn_of_surplus(self, values: Sequence[Any], seats: Sequence[int]) -> None:
        """Warns once of parts that the space lacks. To save time, it reads a game's values once."""
        is_action = self.name == "action"
        self._checks_surplus = is_action
        for seat, value in zip(seats, values):
            labels = [label for label in surplus(self.space, value) if label != "['action_mask']"]
            if not labels:
                continue
            self._checks_surplus = False
            found = f"has {', '.join(labels)}, which its space {self.space} does not have"
            if is_action:
                warn(f"the action of {self.describe(seat)} {found}, so the game does not get it.")
            else:
                warn(f"the game's {self.name} {found}, so no row gets it.", GameDataWarning)
            return

    def _pick(self, leaf: Leaf, values: Sequence[Any], seats: Sequence[int]) -> list[Any]:
        picked = []
        for seat, value in zip(seats, values):
            try:
                picked.append(leaf.pick(value))
            except (LookupError, TypeError):
                raise self._error(
                    f"the {self.name} of {self.describe(seat)} has no {leaf.label}, which its "
                    f"space {self.space} has. Found: {value!r:.200}"
                ) from None
        return picked

    def _check_count(self, values: Any, seats: Sequence[int]) -> None:
        try:
            count = len(values)
        except TypeError:
            found = f"a single {type(values).__name__}: {values!r:.100}"
        else:
            if count == len(seats):
                return
            if count < len(seats):
                found = f"{count}: too few, so {self.describe(seats[count])} has none."
            else:
                found = f"{count}: too many, as the last row is {self.describe(seats[-1])}."
        wanted = f"{len(seats)} {self.name}s, one for each row"
        raise self._error(f"expected {wanted}, but found {found}")

    def _stack(self, leaf: Leaf, values: Any, seats: Sequence[int]) -> Array:
        """The values as one array of the leaf's dtype, or an error that names the first bad one."""
        self._check_count(values, seats)
        if not leaf.fixed:
            stacked = np.empty(len(seats), object)
            for i, value in enumerate(values):
                stacked[i] = snapshot(value)
            return stacked
        try:
            return convert(values, (len(seats), *leaf.shape), leaf.dtype)
        except ValueError:
            pass
        converted = []
        for seat, value in zip(seats, values):
            try:
                converted.append(convert(value, leaf.shape, leaf.dtype))
            except ValueError as problem:
                raise self._error(
                    f"the {self.name}{leaf.label} of {self.describe(seat)} {problem}, but its "
                    f"space {leaf.space} has shape {leaf.shape} and dtype {leaf.dtype}. "
                    f"Make the {self.name} and the space agree."
                ) from None
        return np.stack(converted)


def _hand_out(part: Array, copy: bool) -> Any:
    """One leaf's batch, as Gymnasium has it: a tuple where the space has no fixed size."""
    if part.dtype.hasobject:
        return tuple(map(snapshot, part))
    return part.copy() if copy else part
