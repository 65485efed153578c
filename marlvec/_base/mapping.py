"""Two uses of POSIX ``mmap`` that Python's module does not offer."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
import weakref
from typing import Any

_MAP_FIXED = 0x10  # on Linux, macOS and the BSDs alike


def map_file(descriptor: int, size: int, *, private: bool = False) -> Any:
    """A file's memory, which stays mapped while anything points into it.

    Unlike an ``mmap.mmap``, it uses up no descriptor and cannot be closed under a waiting thread.
    If ``private``, a write copies the page that it touches, and does not reach the file.
    """
    address = _map(None, size, descriptor, mmap.MAP_PRIVATE if private else mmap.MAP_SHARED)
    memory = (ctypes.c_ubyte * size).from_address(address)
    arguments = ctypes.c_void_p(address), ctypes.c_size_t(size)
    weakref.finalize(memory, ctypes.CDLL(None).munmap, *arguments).atexit = False
    return memory


def make_private(address: int, content: bytes) -> None:
    """Puts this process's own pages, with this content, in place of the shared ones there."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_FIXED
    ctypes.memmove(_map(address, len(content), -1, flags), content, len(content))


def _map(address: int | None, size: int, descriptor: int, flags: int) -> int:
    assert sys.platform != "win32"
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.restype = ctypes.c_ssize_t
    mapped: int = libc.mmap(
        ctypes.c_void_p(address),
        ctypes.c_size_t(size),
        mmap.PROT_READ | mmap.PROT_WRITE,
        flags,
        descriptor,
        ctypes.c_long(0),
    )
    if mapped == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return mapped
