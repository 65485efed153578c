"""Starting a worker process.

``multiprocessing``'s spawn imports the user's script again, which is why it needs a main guard,
and it refuses to start from a pool's worker. loky avoids the first, but keeps two resource
trackers running beside the workers. A plain subprocess has none of these costs.
"""

from __future__ import annotations

import contextlib
import gc
import marshal
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn, TypeAlias

from ...._base import generators
from ...._base.machine import BINDING_VARIABLES
from ...._base.options import Options
from ...._base.variables import worker_variables
from ...._errors import BackendError
from . import serve
from .postmortem import RELAY_THREAD
from .system import native

# marshal and sys are built in, so no file in the working directory can shadow them.
_PROGRAM = (
    f"{native.FIRST_LINE}; import marshal, sys; "
    "sys.path[:], sys.argv[:], arguments = marshal.loads(sys.stdin.buffer.read()); "
    f"import {serve.__name__} as worker; worker.main(*arguments)"
)
_PACKAGE_PARENT = str(Path(__file__).parents[4])
_FIRST_DIRECTORY = os.path.abspath(os.curdir) if os.path.exists(os.curdir) else _PACKAGE_PARENT


class Launcher:
    """Saves the caller's variables, directory and path, so that every worker gets the same."""

    def __init__(self, options: Options) -> None:
        if options.start_method == "spawn" and (hasattr(sys, "frozen") or not sys.executable):
            raise BackendError(
                "this program is frozen or embeds Python, so there is no interpreter to start "
                'workers with. Pass num_cpus=0, or start_method="fork" where the system has it.'
            )
        _fill_standard_descriptors()
        self._options = options
        self._variables = worker_variables(options)
        # Left in, these would make the OpenMP runtime of every worker bind it to the same core.
        inherited = {k: v for k, v in os.environ.items() if k not in BINDING_VARIABLES}
        self._environment = inherited | self._variables
        self._directory = os.getcwd()
        asked = filter(None, self._variables.get("PYTHONPATH", "").split(os.pathsep))
        self._path = [*asked, *map(str, sys.path)]
        # With "" on the path, modules were found in a directory that may since have been left.
        extra = [_PACKAGE_PARENT]
        if "" in sys.path:
            extra.insert(0, _FIRST_DIRECTORY)
        self._path += [entry for entry in extra if entry not in self._path]

    def start(
        self, arguments: tuple[Any, ...], handles: Sequence[int], notes: IO[bytes], stderr: int
    ) -> Process:
        """Runs :func:`serve.main`, with ``notes`` as its standard input."""
        if self._options.start_method == "fork":
            return self._start_forked(arguments, handles, notes, stderr)
        notes.write(marshal.dumps((self._path, [str(word) for word in sys.argv], arguments)))
        notes.seek(0)
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        process = native.spawn(
            [*flags, "-c", _PROGRAM],
            handles,
            self._environment,
            stdin=notes,
            stderr=stderr,
            cwd=self._directory,
        )
        if os.name == "nt":
            return process
        process.returncode = 0  # or Popen warns that it is still running
        return _Child(process.pid)

    def _start_forked(
        self, arguments: tuple[Any, ...], handles: Sequence[int], notes: IO[bytes], stderr: int
    ) -> Process:
        _flush_streams()
        spares = os.dup(notes.fileno()), os.dup(stderr)  # the originals are closed after a fork
        try:
            # LLVM's OpenMP runtime reads these within the fork, before the worker can drop them.
            with _without_variables(set(BINDING_VARIABLES) - set(self._environment)):
                pid = _fork()
            if not pid:
                os.dup2(spares[0], 0)
                os.dup2(spares[1], 2)
                self._serve_forked(arguments)
        finally:
            for spare in spares:
                os.close(spare)
        return _Child(pid)

    def _serve_forked(self, arguments: tuple[Any, ...]) -> NoReturn:
        code = 1
        try:
            gc.freeze()  # the caller's garbage is not ours to finalise, or to copy
            signal.set_wakeup_fd(-1)
            os.environ.clear()
            os.environ.update(self._environment)
            self._cap_loaded_pools()
            generators.seed(secrets.randbits(32))
            serve.main(*arguments)
            gc.collect()  # flushes the files that games left open
            code = 0
        except SystemExit as stop:
            code = serve.exit_code(stop)
        except BaseException:
            traceback.print_exc()
        finally:
            _flush_streams()
            os._exit(code)

    def _cap_loaded_pools(self) -> None:
        """Limits the threads of libraries that the caller loaded: they ignore the variables."""
        import threadpoolctl

        for api, name in (("openmp", "OMP_NUM_THREADS"), ("blas", "OPENBLAS_NUM_THREADS")):
            if self._variables.get(name, "").isdigit():
                threadpoolctl.threadpool_limits(int(self._variables[name]), api)
                if api == "openmp" and "torch" in sys.modules:
                    sys.modules["torch"].set_num_threads(int(self._variables[name]))


class _Child:
    """A child process. ``Popen`` will not do: Ctrl-C can leave its ``poll`` locked for good."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
                if pid:
                    self.returncode = os.waitstatus_to_exitcode(status)
            except ChildProcessError:  # the caller ignores SIGCHLD
                self.returncode = 0
        return self.returncode

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)


Process: TypeAlias = "_Child | subprocess.Popen[bytes]"  # the latter on Windows


def wait_for_exit(process: Process, timeout: float) -> int | None:
    until = time.monotonic() + timeout
    while process.poll() is None and time.monotonic() < until:
        time.sleep(0.002)
    return process.poll()


def _fork() -> int:
    """From 3.12 on, ``os.fork`` warns of any other thread. Ours hold nothing that workers need."""
    if sum(thread.name != RELAY_THREAD for thread in threading.enumerate()) > 1:
        return os.fork()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is multi-threaded", DeprecationWarning)
        return os.fork()


@contextlib.contextmanager
def _without_variables(names: Iterable[str]) -> Iterator[None]:
    removed = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(removed)


def _fill_standard_descriptors() -> None:
    """If a daemon has closed one, a socket of ours would get its number and be taken for it."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)


def _flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
