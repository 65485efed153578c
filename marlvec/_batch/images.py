"""Having a step write images straight into the arrays that the caller will be given.

Copying a batch of images out costs as much as writing it. So just before a step that writes every
row, :meth:`Images.renew` points their columns at other memory, which the caller is then given
without a copy.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
import weakref
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from .._base.mapping import make_private
from .field import Column
from .spaces import Array

_SLOTS = 3  # SB3 holds two batches while it asks for the next
_WORTHWHILE = range(1 << 16, 1 << 28)  # bytes. Above it, Windows would commit too much memory.

_Loans = list[list["weakref.ref[Array]"]]  # for each slot, the arrays that the caller was given


class Images:
    """For a batch in private memory, where new arrays will do."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns

    def renew(self) -> None:
        """Points the columns at memory that the caller does not hold."""
        for column in self._columns:
            column.array = np.empty(column.shape, column.dtype)

    def withdraw(self) -> None:
        """Goes back to the batch's own arrays."""
        for column in self._columns:
            column.array = column.home


class ImageRing(Images):
    """For workers, which can write only to the block. That starts with a few spare slots.

    A slot is used again once the caller has dropped its arrays and every view of them. While it
    holds all slots, steps go to the batch's own arrays and are copied out.
    """

    def __init__(self, columns: Sequence[Column], block: Any) -> None:
        super().__init__(columns)
        self._block = block
        self._offsets = [0, *accumulate(_whole_pages(column.nbytes) for column in columns)]
        self._slot_size = self._offsets.pop()
        self._chosen = np.ndarray((), np.int8, block, _SLOTS * self._slot_size).data  # slot + 1
        self._loans: _Loans = [[] for _ in range(_SLOTS)]
        _all_loans[block] = self._loans

    @staticmethod
    def size(columns: Sequence[Column]) -> int:
        """The bytes that a ring takes up, or 0 if these columns are better off without."""
        slot = sum(_whole_pages(column.nbytes) for column in columns)
        if slot not in _WORTHWHILE:
            return 0
        return _SLOTS * slot + mmap.PAGESIZE

    def renew(self) -> None:
        for slot, loans in enumerate(self._loans):
            for loan in loans:
                if loan() is not None:
                    break
            else:
                self._point_at(slot)
                # With no callback, since Python would swallow a Ctrl-C that struck in one.
                loans[:] = [weakref.ref(column.array) for column in self._columns]
                self._chosen[()] = slot + 1
                return
        self.withdraw()

    def withdraw(self) -> None:
        super().withdraw()
        self._chosen[()] = 0

    def follow(self) -> None:
        """In a worker: writes where the caller has chosen."""
        if chosen := self._chosen[()]:
            self._point_at(chosen - 1)
        else:
            super().withdraw()

    def _point_at(self, slot: int) -> None:
        start = slot * self._slot_size
        for column, offset in zip(self._columns, self._offsets):
            column.array = np.ndarray(column.shape, column.dtype, self._block, start + offset)


def _whole_pages(size: int) -> int:
    return -(-size // mmap.PAGESIZE) * mmap.PAGESIZE


# A forked child would share the caller's arrays with it, and see them change when their slot is
# used again. It gets copies instead, made before the fork and put at the same addresses.

_all_loans: weakref.WeakKeyDictionary[Any, _Loans] = weakref.WeakKeyDictionary()  # by block
_forking = threading.local()


def _copy_loans() -> None:
    loans = [loan() for ring in list(_all_loans.values()) for slot in ring for loan in slot]
    _forking.copies = [
        (array, ctypes.string_at(array.ctypes.data, array.nbytes))
        for array in loans
        if array is not None
    ]


def _drop_copies() -> None:
    _forking.copies = []


def _adopt_copies() -> None:
    for array, content in getattr(_forking, "copies", ()):
        make_private(array.ctypes.data, content)
    _drop_copies()
    _all_loans.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_copy_loans, after_in_parent=_drop_copies, after_in_child=_adopt_copies
    )
