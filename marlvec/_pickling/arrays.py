"""Holding a game's large NumPy arrays once in each process, however many copies it has.

The arrays are left out of the game's pickle, as pickle's out-of-band buffers, and written to a
temporary file. Each copy gets a copy-on-write mapping of that file: it reads the same pages as the
others, until it writes to one and the system gives it a page of its own.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import mmap
import pickle
import sys
import tempfile
import weakref
from collections.abc import Sequence
from typing import IO, Any

from .._base.mapping import map_file

LARGE = 1 << 20  # bytes
_ALIGNMENT = 64  # bytes, which is enough for any dtype and any vector instruction
_MOST_FILES = 32  # each takes a descriptor, of which a process may have as few as 256

# By their contents, so that a list of games with the same arrays needs one file.
_held: weakref.WeakValueDictionary[tuple[bytes, ...], LargeArrays] = weakref.WeakValueDictionary()


def is_small(buffer: pickle.PickleBuffer) -> bool:
    return buffer.raw().nbytes < LARGE


def hold(buffers: Sequence[Any]) -> LargeArrays | None:
    """Stored pickles name this function, so it cannot move or change its arguments."""
    if not buffers:
        return None
    key = tuple(hashlib.sha256(buffer).digest() for buffer in buffers)
    arrays = _held.get(key)
    if arrays is None:
        arrays = _held[key] = LargeArrays(buffers)
    return arrays


class LargeArrays:
    """The memory of one game's large arrays."""

    def __init__(self, buffers: Sequence[Any]) -> None:
        sizes = [len(buffer) for buffer in buffers]
        starts = itertools.accumulate((size + -size % _ALIGNMENT for size in sizes), initial=0)
        self._places = [slice(start, start + size) for start, size in zip(starts, sizes)]
        self._file: IO[bytes] | None = None
        self._bytes: list[bytes] = []  # in place of the file, where there can be none
        if len(_held) < _MOST_FILES:
            self._file = self._write(buffers)
        if self._file is None:
            self._bytes = [bytes(buffer) for buffer in buffers]

    def _write(self, buffers: Sequence[Any]) -> IO[bytes] | None:
        """Returns None if there is no room on the disk. Each copy then needs its own memory."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as closing:
            file = closing.enter_context(tempfile.TemporaryFile())
            for place, buffer in zip(self._places, buffers):
                file.seek(place.start)
                file.write(buffer)
            file.flush()
            weakref.finalize(self, closing.pop_all().close).atexit = False
            return file
        return None

    def copies(self) -> list[Any]:
        """A buffer for each array, which can be written to without changing any other."""
        if self._file is None:
            return [bytearray(buffer) for buffer in self._bytes]
        descriptor, size = self._file.fileno(), self._places[-1].stop
        if sys.platform == "win32":
            memory = memoryview(mmap.mmap(descriptor, size, access=mmap.ACCESS_COPY))
        else:  # where `mmap.mmap` would take a descriptor for each copy
            memory = memoryview(map_file(descriptor, size, private=True)).cast("B")
        return [memory[place] for place in self._places]

    def __reduce__(self) -> tuple[Any, ...]:
        return hold, ([bytes(buffer) for buffer in self.copies()],)
