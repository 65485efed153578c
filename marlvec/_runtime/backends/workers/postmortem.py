"""Saying why a worker died, from its exit code and the last things that it wrote."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import threading
import time
from collections import deque
from pathlib import Path

from .system import native

RELAY_THREAD = "marlvec stderr"
_MARK = b"\0"
_CAUSES = {
    "exit": "the game, or a library under it, called exit(). Raise an exception there instead.",
    "killed": "the system ran out of memory, or somebody killed it. Try fewer copies.",
    "abort": "a native library gave up. Its own message, if it printed one, says why.",
    "crash": "a fault in native code: the game's simulator, renderer or a library under them.",
    "openmp": "the game loads two OpenMP runtimes. Install the libraries from one source (all pip "
    "or all conda), or pass allow_duplicate_omp=True, which Intel calls unsafe.",
    "other": "another program, or the game itself, ended it.",
}


class StderrRelay:
    """Passes on what workers write to standard error, and remembers the end of it.

    A native library's last words go there, and a notebook would not show them.
    """

    def __init__(self) -> None:
        source, self.sink = os.pipe()
        self._recent: deque[tuple[float, bytes]] = deque(maxlen=32)
        self._open = True
        self._caught_up = threading.Event()
        self._caught_up.set()
        self._thread = threading.Thread(
            target=self._relay, args=(source,), name=RELAY_THREAD, daemon=True
        )
        self._thread.start()

    def _relay(self, source: int) -> None:
        while chunk := os.read(source, 1 << 14):
            marked = not self._caught_up.is_set() and _MARK in chunk
            if marked:
                chunk = chunk.replace(_MARK, b"")
            self._recent.append((time.monotonic(), chunk))
            if marked:
                self._caught_up.set()
            with contextlib.suppress(OSError):
                while chunk:
                    chunk = chunk[os.write(2, chunk) :]
        os.close(source)

    def last_words(self) -> str:
        if self._open:  # once the thread has read the mark, it has read all that came before
            self._caught_up.clear()
            os.write(self.sink, _MARK)
            self._caught_up.wait(0.5)
        fresh = [chunk for when, chunk in list(self._recent) if time.monotonic() - when < 10]
        return "\n".join(b"".join(fresh).decode(errors="replace").strip().splitlines()[-12:])

    def disown(self) -> None:
        if self._open:
            self._open = False
            os.close(self.sink)

    def close(self) -> None:
        self.disown()
        if self._thread is not threading.current_thread():  # garbage collection can run there
            self._thread.join(0.5)


def game_frames(dump: str) -> str:
    """The main thread's frames in a ``faulthandler`` dump, down to where marlvec called in."""
    stacks = [part for part in dump.replace("\r", "").split("\n\n") if "  File " in part]
    if not stacks:
        return ""
    lines = [line for line in stacks[-1].splitlines() if line.startswith("  File ")]
    package = str(Path(__file__).parents[3]) + os.sep
    ours = next((i for i, line in enumerate(lines) if package in line), len(lines))
    return "\n".join(_with_source(line) for line in lines[:ours][:12])


def _with_source(frame: str) -> str:
    place = re.match(r'  File "(.*)", line (\d+)', frame)
    if place and (source := linecache.getline(place[1], int(place[2])).strip()):
        return f"{frame}\n    {source}"
    return frame


def explain_death(worker: str, code: int | None, dump: str, last_words: str) -> str:
    if code is None:
        how, cause = "closed its connection", "other"
    else:
        how, cause = native.explain_exit(code)
    if "OMP: Error #15" in last_words:
        cause = "openmp"
    lines = [f"{worker} {how}.", f"Likely cause: {_CAUSES[cause]}"]
    if frames := game_frames(dump):
        lines.append(f"It was at (innermost first):\n{frames}")
    if last_words:
        lines.append(f"The workers' last output:\n{last_words}")
    return "\n".join(lines)
