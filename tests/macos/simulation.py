"""Makes Linux lack what macOS lacks, and refuse what macOS may refuse.

The fixture `like_macos` does so in the caller, and `sitecustomize.py` in its workers.
"""

import errno
import itertools
import os
import pathlib
import socket

BUFFER = 8192  # bytes that a socket pair holds

_socketpair, _send = socket.socketpair, socket.socket.send
_read_text = pathlib.Path.read_text


def simulate(replace=setattr, remove=delattr):
    sends = itertools.count(1)

    def send(end, *args):
        if next(sends) % 5 == 0:
            no_buffers()
        return _send(end, *args)

    for name in ("memfd_create", "sched_getaffinity", "sched_setaffinity", "SCHED_BATCH"):
        if hasattr(os, name):
            remove(os, name)
    replace(pathlib.Path, "read_text", read_text)
    replace(socket, "socketpair", small_socketpair)
    replace(socket.socket, "send", send)
    replace(socket.socket, "setsockopt", no_buffers)  # so the buffers stay small


def no_buffers(*_):
    raise OSError(errno.ENOBUFS, os.strerror(errno.ENOBUFS))


def small_socketpair(*args):
    pair = _socketpair(*args)
    for end in pair:  # Linux doubles the number
        socket.SocketType.setsockopt(end, socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER // 2)
    return pair


def read_text(path, *args, **kwargs):
    if str(path).startswith(("/proc/", "/sys/")):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    return _read_text(path, *args, **kwargs)
