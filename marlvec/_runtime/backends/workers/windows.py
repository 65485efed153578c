"""What Windows does in its own way. :mod:`.posix` has the same names, and says more on each."""

from __future__ import annotations

import contextlib
import ctypes
import marshal
import mmap
import msvcrt
import os
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Sequence
from typing import IO, Any

assert sys.platform == "win32"

FIRST_LINE = "pass"

signals_held = contextlib.nullcontext  # CREATE_NEW_PROCESS_GROUP keeps Ctrl-C away

_kernel = ctypes.WinDLL("kernel32")
_kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = ctypes.c_void_p
_kernel.CreateEventW.restype = ctypes.c_void_p
_FOR_EVER = ctypes.c_uint32(0xFFFFFFFF)
_ONLY_ONCE = 0x0008
_SYNCHRONIZE = 0x00100000
_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_SET_QUOTA_AND_TERMINATE = 0x0101


def nameless_file() -> IO[bytes]:
    return tempfile.TemporaryFile(buffering=0)


def read_notes(file: IO[bytes]) -> str:
    file.seek(0)  # the worker shares this position, but it has ended or is about to be killed
    return file.read().decode(errors="replace")


class Block:
    """A named mapping, which Windows frees when its last view closes."""

    def __init__(self) -> None:
        self.key: Any = f"marlvec-{uuid.uuid4().hex}"
        self.handles: list[int] = []

    def create(self, size: int) -> mmap.mmap:
        return open_block(self.key, size)

    def close(self) -> None:
        pass


def open_block(key: Any, size: int) -> mmap.mmap:
    return mmap.mmap(-1, size, tagname=key)


class Handover:
    """Shares the sockets once the worker's id is known, and tells it through a pipe.

    An inherited socket is a bare handle, which Winsock does not always recognise.
    """

    def __init__(self, ends: Sequence[socket.socket]) -> None:
        self._ends = ends
        self._source, self._sink = os.pipe()
        self.key: Any = msvcrt.get_osfhandle(self._source)
        self.handles = [self.key]

    def complete(self, pid: int) -> None:
        with contextlib.suppress(OSError):  # it has died already, as the first receive will find
            os.write(self._sink, marshal.dumps([end.share(pid) for end in self._ends]))

    def close(self) -> None:
        os.close(self._source)
        os.close(self._sink)


def take_over(key: Any) -> list[socket.socket]:
    with open(msvcrt.open_osfhandle(key, os.O_RDONLY), "rb") as pipe:
        shares = pipe.read()
    if not shares:  # the caller has died
        sys.exit(1)
    return [socket.fromshare(share) for share in marshal.loads(shares)]


def spawn(
    arguments: list[str], handles: Sequence[int], env: dict[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    python = getattr(sys, "_base_executable", sys.executable)
    if os.path.normcase(python) != os.path.normcase(sys.executable):
        # A venv's python.exe only starts the real one, whose id we would not know (bpo-35797).
        env = {**env, "__PYVENV_LAUNCHER__": sys.executable}
    for handle in handles:
        os.set_handle_inheritable(handle, True)
    return subprocess.Popen(
        [python, *arguments],
        env=env,
        startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(handles)}),
        creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,
        **options,
    )


def set_up_worker(notes: int, block: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _kernel.SetErrorMode(0x0003)  # a crash ends the worker, and opens no dialog
    # No signal can be sent from outside, and a Python thread cannot run while the game holds the
    # interpreter lock. So a system thread waits for the event, and then calls raise(SIGABRT), at
    # which faulthandler writes the stack.
    _kernel.RegisterWaitForSingleObject(
        ctypes.byref(ctypes.c_void_p()),
        _stack_event(os.getpid()),
        getattr(ctypes.CDLL("ucrtbase"), "raise"),
        ctypes.c_void_p(signal.SIGABRT),
        _FOR_EVER,
        _ONLY_ONCE,
    )


def ask_for_stack(pid: int) -> None:
    """The worker does not survive this."""
    event = _stack_event(pid)
    process = ctypes.c_void_p(_kernel.OpenProcess(_SYNCHRONIZE, False, pid))
    _kernel.SetEvent(event)
    _kernel.WaitForSingleObject(process, 2000)
    _kernel.CloseHandle(process)
    _kernel.CloseHandle(event)


def _stack_event(pid: int) -> ctypes.c_void_p:
    return ctypes.c_void_p(_kernel.CreateEventW(None, False, False, f"marlvec-stack-{pid}"))


def kill_group(pid: int) -> None:
    """Nothing to do: closing the worker's job ends its children."""


class _JobLimits(ctypes.Structure):  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
    _fields_ = (
        ("time_limits", ctypes.c_int64 * 2),
        ("flags", ctypes.c_uint32),
        ("working_set", ctypes.c_size_t * 2),
        ("active_processes", ctypes.c_uint32),
        ("affinity", ctypes.c_size_t),
        ("classes", ctypes.c_uint32 * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


class Reaper:
    """Puts each worker into a job, which Windows ends when the caller's handle to it closes."""

    def __init__(self) -> None:
        self._jobs: dict[int, ctypes.c_void_p] = {}

    def watch(self, pid: int) -> None:
        self._jobs[pid] = job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
        limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE)
        _kernel.SetInformationJobObject(
            job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
        )
        process = ctypes.c_void_p(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid))
        _kernel.AssignProcessToJobObject(job, process)  # if refused, the lifeline still works
        _kernel.CloseHandle(process)

    def forget(self, pid: int) -> None:
        if pid in self._jobs:
            _kernel.CloseHandle(self._jobs.pop(pid))

    def close(self) -> None:
        for pid in list(self._jobs):
            self.forget(pid)

    def disown(self) -> None:
        """Nothing to do: Windows has no fork."""


def explain_exit(code: int) -> tuple[str, str]:
    code &= 0xFFFFFFFF
    if code >= 0xC0000000:
        names = {0xC0000005: "an access violation", 0xC00000FD: "a stack overflow"}
        cause = "abort" if code == 0xC0000409 else "crash"
        return f"was ended by {names.get(code, 'a fatal exception')} (code {code:#X})", cause
    return f"exited with code {code}", {3: "abort", 15: "killed"}.get(code, "exit")
