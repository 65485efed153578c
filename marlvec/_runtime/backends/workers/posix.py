"""What Linux and macOS do in their own way. :mod:`.windows` has the same names."""

from __future__ import annotations

import contextlib
import errno
import faulthandler
import mmap
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

assert sys.platform != "win32"

# Run by the worker before any import. In a group of its own, Ctrl-C does not reach it, and one
# signal ends it with its children. A new session would do too, but Linux would then schedule it
# apart from the caller, and yielding the core to each other would stop working.
FIRST_LINE = "import os; os.setpgid(0, 0)"

# A terminal or a scheduler sends these to every process of a job. They are the caller's to act on,
# and it may need its workers to finish a step before it can save.
_FOR_THE_JOB = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_DUMP_STACK = signal.SIGVTALRM


def nameless_file() -> IO[bytes]:
    """A file that vanishes with its last user, and that does not count against ``/dev/shm``."""
    if hasattr(os, "memfd_create"):
        try:
            return open(os.memfd_create("marlvec"), "w+b", buffering=0)
        except OSError as error:  # a sandbox may forbid it
            if error.errno == errno.EMFILE:
                raise
    return tempfile.TemporaryFile(buffering=0)


def read_notes(file: IO[bytes]) -> str:
    """The worker's stack dumps. It shares the file's position, so this does not move that."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


class Block:
    """Shared memory that workers inherit before its size is known.

    ``multiprocessing.shared_memory`` dies of SIGBUS in Docker's 64 MB ``/dev/shm``, and leaves
    its name behind when a process is killed.
    """

    def __init__(self) -> None:
        with nameless_file() as file:  # a file object would warn in a forked child
            self.key: Any = os.dup(file.fileno())
        self.handles = [self.key]

    def create(self, size: int) -> mmap.mmap:
        os.ftruncate(self.key, size)
        return open_block(self.key, size)

    def close(self) -> None:
        while self.handles:
            os.close(self.handles.pop())


def open_block(key: Any, size: int) -> mmap.mmap:
    return mmap.mmap(key, size)


class Handover:
    """Gives sockets to a new worker, which passes :attr:`key` to :func:`take_over`."""

    def __init__(self, ends: Sequence[socket.socket]) -> None:
        self.handles = [end.fileno() for end in ends]
        self.key: Any = self.handles

    def complete(self, pid: int) -> None:
        """Nothing to do: the worker has inherited them."""

    def close(self) -> None:
        pass


def take_over(key: Any) -> list[socket.socket]:
    return [socket.socket(fileno=number) for number in key]


@contextlib.contextmanager
def signals_held() -> Iterator[None]:
    """Blocks the job's signals. A new worker inherits that, and is safe until it has handlers."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _FOR_THE_JOB)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def spawn(
    arguments: list[str], handles: Sequence[int], env: dict[str, str], **options: Any
) -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, *arguments], pass_fds=handles, env=env, **options)


def set_up_worker(notes: int, block: Any) -> None:
    """The first thing that a worker does."""
    os.set_inheritable(block, False)
    os.setpgid(0, 0)
    for number in _FOR_THE_JOB:
        signal.signal(number, lambda *_: None)  # unlike SIG_IGN, children do not inherit it
        signal.siginterrupt(number, False)  # a game's native code may not expect EINTR
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FOR_THE_JOB)
    faulthandler.register(_DUMP_STACK, notes, all_threads=False)
    if hasattr(os, "SCHED_BATCH"):
        # A batch process that wakes does not take the caller's core, so the caller can go on to
        # wake the other workers.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def ask_for_stack(pid: int) -> None:
    """Makes a worker dump its stack. A signal works even while the game holds the GIL."""
    os.kill(pid, _DUMP_STACK)


def kill_group(pid: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


class Reaper:
    """Kills the workers' groups if the caller dies and they do not end by themselves.

    A worker notices the caller's death on a thread, which cannot run while the game holds the
    interpreter lock. ``PR_SET_PDEATHSIG`` exists only on Linux, spares the worker's children, and
    fires when the starting *thread* ends. So a shell waits for a pipe to close.
    """

    _SCRIPT = (
        "trap '' INT TERM HUP USR1 USR2; while read line; do groups=$line; done; "
        "sleep 1; sleep 1; kill -s KILL -- $groups"
    )

    def __init__(self) -> None:
        self._pids: set[int] = set()
        self._shell: subprocess.Popen[bytes] | None = None
        # In Python 3.10, Popen leaks its pipe if it then fails to open DEVNULL (CPython gh-87474).
        with open(os.devnull, "wb") as nowhere, contextlib.suppress(FileNotFoundError):  # no shell
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", self._SCRIPT],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=nowhere,
                stderr=nowhere,
                start_new_session=True,
            )

    def watch(self, pid: int) -> None:
        self._tell(self._pids | {pid})

    def forget(self, pid: int) -> None:
        self._tell(self._pids - {pid})

    def close(self) -> None:
        if self._shell is not None:
            self._shell.kill()
            self._shell.wait()
        self.disown()

    def disown(self) -> None:
        shell, self._shell = self._shell, None
        if shell is not None and shell.stdin is not None:
            shell.stdin.close()
            shell.returncode = 0  # or Popen warns that it is still running

    def _tell(self, pids: set[int]) -> None:
        self._pids = pids
        if self._shell is not None and self._shell.stdin is not None:
            with contextlib.suppress(OSError):
                self._shell.stdin.write(" ".join(f"-{pid}" for pid in pids).encode() + b"\n")


def explain_exit(code: int) -> tuple[str, str]:
    """How a process ended, and which of :mod:`.postmortem`'s causes that points to."""
    if code >= 0:
        return f"exited with code {code}", "exit"
    name = next((known.name for known in signal.Signals if known == -code), "an unknown signal")
    causes = {"SIGKILL": "killed", "SIGABRT": "abort"}
    causes |= dict.fromkeys(("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE"), "crash")
    return f"was ended by {name} (signal {-code})", causes.get(name, "other")
