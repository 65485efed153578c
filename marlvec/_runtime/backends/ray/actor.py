"""What Ray runs on a node.

This module is sent by value and imports only the standard library. So it runs before marlvec is
on the node's path, and can say so where marlvec is missing.
"""

from __future__ import annotations

import contextlib
import faulthandler
import importlib
import os
import signal
import socket
import sys
import time
from typing import Any

import ray


class Actor:
    """Calls run one at a time, in order, on the process's main thread, as in a local worker."""

    def start(self, surroundings: dict[str, Any], copies: range) -> dict[str, Any]:
        """Takes on the caller's variables, directory and path, and says where this actor runs."""
        os.environ.update(surroundings["variables"])  # Ray has expanded any "$NAME" in them
        _set_directory_and_path(
            surroundings["directory"], surroundings["front"], surroundings["back"]
        )
        context = ray.get_runtime_context()
        location = {
            "pid": os.getpid(),
            "node": context.get_node_id(),
            "host": socket.gethostname(),
            "notes": _enable_stack_dumps(f"marlvec-{context.get_actor_id()}"),
        }
        try:
            package = importlib.import_module("marlvec")
            if package.__version__ != surroundings["version"]:
                return {**location, "trouble": f"it has version {package.__version__}"}
            self._server = importlib.import_module("marlvec._runtime.backends.ray.serve").Server(
                copies
            )
        except ImportError as error:
            return {**location, "trouble": f"{type(error).__name__}: {error}"}
        return {**location, "package": package.__path__[0]}

    def run(self, request: Any) -> Any:
        return self._server.run(request)


def _set_directory_and_path(directory: str | None, front: list[str], back: list[str]) -> None:
    if directory is not None:
        with contextlib.suppress(OSError):
            os.chdir(directory)
    sys.path[:] = dict.fromkeys([*filter(os.path.exists, front), *sys.path])
    sys.path += [entry for entry in back if entry not in sys.path and os.path.exists(entry)]


def _enable_stack_dumps(name: str) -> tuple[str, str] | None:
    """Makes a signal write the game's stack to a file, and returns that file's path and name.

    A second thread in the actor could not answer while the game holds the interpreter lock, and
    Ray would then move the game off the main thread.
    """
    if sys.platform != "linux" or not hasattr(os, "memfd_create"):
        return None
    try:
        notes = os.memfd_create(name)
    except OSError:
        return None
    faulthandler.register(signal.SIGVTALRM, notes, all_threads=False)
    return f"/proc/{os.getpid()}/fd/{notes}", name


def read_stack(pid: int, path: str, name: str) -> str:
    """Returns a stuck actor's stack. It runs as a task on that actor's node."""
    dump = ""
    with contextlib.suppress(OSError):
        if sys.platform == "linux" and name in os.readlink(path):  # or the pid is not our actor's
            os.kill(pid, signal.SIGVTALRM)
            for _ in range(100):
                time.sleep(0.02)
                with open(path, errors="replace") as notes:
                    before, dump = dump, notes.read()
                if dump and dump == before:
                    break
    return dump
