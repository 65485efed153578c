"""Gives contenders short turns in rotation.

A shared machine's speed drifts by more than the differences of interest, so long runs one after
the other cannot be compared. Idle contenders are stopped, since some spin while they wait.

Each contender is a fork of this process, so torch is imported once for them all. That is why
nothing here may import marlvec: a contender must be free to import that of another checkout.
"""

import contextlib
import importlib
import itertools
import multiprocessing
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

from .figures import Figure

ROOT = Path(__file__).parents[1]
PATIENCE = 300  # seconds for any one answer
LEAST_ROUNDS = 7
_TIME_TO_CLOSE = 10
_OTHER = " of the other checkout"


class ContenderError(Exception):
    pass


class Entry(NamedTuple):
    build: Callable  # one of `contenders`, with its arguments bound
    imports: tuple[str, ...] = ()  # slow ones, which are loaded before the fork
    twin: bool = False  # whether --against runs the same on the other checkout


class Seat:
    """One contender's tree of processes, which is paused outside its turns."""

    def __init__(self, name, build, library=None):
        self.name = name
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            fork = multiprocessing.get_context("fork")
            self._process = fork.Process(target=_serve, args=(theirs, build, library))
            self._process.start()
        self.tree = [psutil.Process(self._process.pid)]

    def turn(self, seconds):
        self._each(psutil.Process.resume)
        self._pipe.send(seconds)
        return self.answer()

    def answer(self):
        """Waits for the contender's next word, and then pauses it."""
        deadline = time.monotonic() + PATIENCE
        # Forked workers hold the pipe open, so the seat's death need not close it.
        while self._process.is_alive():
            if self._pipe.poll(1):
                try:
                    word = self._pipe.recv()
                except (EOFError, ConnectionError):
                    break
                self._look_for_workers()
                self._each(psutil.Process.suspend)
                return word
            if time.monotonic() > deadline:
                raise ContenderError(f"{self.name} gave no answer in {PATIENCE} s.")
        raise ContenderError(f"{self.name} failed; see its error above. run.sh installs the peers.")

    def dismiss(self):
        self._each(psutil.Process.resume)
        with contextlib.suppress(OSError):
            self._pipe.send(None)
            self._pipe.poll(_TIME_TO_CLOSE)

    def kill(self):
        self._look_for_workers()
        self._each(psutil.Process.kill)
        self._process.join()
        self._process.close()
        self._pipe.close()

    def _look_for_workers(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            found = self.tree[0].children(recursive=True)
            self.tree += [process for process in found if process not in self.tree]

    def _each(self, action):
        for process in self.tree:
            with contextlib.suppress(psutil.NoSuchProcess):
                action(process)


def _serve(pipe, build, library):
    # A group of its own, so that the kernel hangs up on it if the harness dies while it is paused.
    os.setpgid(0, 0)
    for number in (signal.SIGTERM, signal.SIGHUP):  # the harness's handlers are not for a peer
        signal.signal(number, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    if library:
        os.chdir(library)
        sys.path.insert(0, library)
        os.environ["PYTHONPATH"] = os.pathsep.join([library, str(ROOT)])
        found = importlib.import_module("marlvec").__file__
        if not found.startswith(library):
            raise RuntimeError(f"marlvec was already imported, from {found}")
    with contextlib.suppress(EOFError), build() as turn:
        pipe.send("built")
        while (seconds := pipe.recv()) is not None:
            pipe.send(turn(seconds))
    pipe.send("closed")


@contextlib.contextmanager
def seated(entries, against=None):
    """Starts a seat for each entry, and leaves no process behind."""
    with contextlib.ExitStack() as stack:
        builds = {name: (entry.build, None) for name, entry in entries.items()}
        if against:
            # A folder with that marlvec alone, since its checkout has other `benchmarks`.
            library = stack.enter_context(tempfile.TemporaryDirectory())
            Path(library, "marlvec").symlink_to(against / "marlvec")
            builds |= {name + _OTHER: (e.build, library) for name, e in entries.items() if e.twin}
        for module in (module for entry in entries.values() for module in entry.imports):
            importlib.import_module(module)
        seats = {}
        for name, build in builds.items():  # one at a time: "auto" measures as it is built
            seats[name] = Seat(name, *build)
            stack.callback(seats[name].kill)
            seats[name].answer()
        yield seats
        for seat in seats.values():
            seat.dismiss()


def rounds(options, deadline):
    """Counts the rounds: as many as --rounds asks for, or else as end by the deadline."""
    start = time.monotonic()
    for done in range(options.rounds) if options.rounds else itertools.count():
        now = time.monotonic()
        if not options.rounds and done >= LEAST_ROUNDS and now + (now - start) / done > deadline:
            return
        yield done


def race(entries, options, seconds, deadline):
    """Each contender's rate in each round. A first, short round warms up, and is dropped."""
    seconds = options.turn or seconds
    with seated(entries, options.against) as seats:
        rates = {name: [] for name in seats}
        for seat in seats.values():
            seat.turn(seconds / 2)
        shuffler = random.Random(0)
        for _ in rounds(options, deadline):
            for name in shuffler.sample(list(seats), len(seats)):
                rates[name].append(seats[name].turn(seconds))
    return rates


def shares(weights, deadline):
    """Each key with a deadline of its own. Time that one leaves over goes to the rest."""
    left = sum(weights.values())
    for key, weight in weights.items():
        now = time.monotonic()
        yield key, now + (deadline - now) * weight / left
        left -= weight


def count(rates):
    return len(next(iter(rates.values())))


def best(rates, names):
    """Which of ``names`` has the highest median rate, or None if none of them ran."""
    ran = [name for name in names if name in rates]
    return max(ran, key=lambda name: statistics.median(rates[name]), default=None)


def speedup(rates, name, rivals):
    """Against the best of the rivals. None if either side did not run."""
    rival = best(rates, rivals)
    return Figure.ratio(rates[name], rates[rival]) if rival and name in rates else None


def changes(load, rates, titles):
    """A row for each contender that ran on the other checkout too."""
    return [
        [load, title, ratio.show("x")]
        for name, title in titles.items()
        if (ratio := speedup(rates, name, [name + _OTHER]))
    ]
