"""Gives contenders short turns in rotation.

A shared machine's speed drifts by more than the differences of interest, so long runs one after
the other cannot be compared. Idle contenders are stopped, since some spin while they wait.
"""

import contextlib
import multiprocessing
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parents[1]
PATIENCE = 300  # seconds for any one answer
_TIME_TO_CLOSE = 10


class Entry(NamedTuple):
    build: Callable  # one of `contenders`, with its arguments bound
    imports: tuple[str, ...] = ()  # slow ones, which all seats may load at once


class Seat:
    """One contender's tree of processes, paused except inside :meth:`awake`."""

    def __init__(self, name, entry):
        self.name, self._entry = name, entry
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = psutil.Popen(
                [sys.executable, "-m", "benchmarks.seat", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            )
        self.tree = [self._process]
        self._pipe.send(entry.imports)

    def build(self):
        self._pipe.send(self._entry.build)
        self.answer()
        self._look_for_workers()
        self._each(psutil.Process.suspend)

    def turn(self, seconds):
        with self.awake():
            self._pipe.send(seconds)
            return self.answer()

    @contextlib.contextmanager
    def awake(self):
        self._each(psutil.Process.resume)
        yield
        self._look_for_workers()
        self._each(psutil.Process.suspend)

    def answer(self):
        deadline = time.monotonic() + PATIENCE
        # Forked workers hold the pipe open, so the seat's death need not close it.
        while self._process.poll() is None:
            if self._pipe.poll(1):
                try:
                    return self._pipe.recv()
                except (EOFError, ConnectionError):
                    break
            if time.monotonic() > deadline:
                raise SystemExit(f"{self.name} gave no answer in {PATIENCE} s.")
        raise SystemExit(f"{self.name} failed; see its error above. run.sh installs the peers.")

    def dismiss(self):
        self._each(psutil.Process.resume)
        with contextlib.suppress(OSError):
            self._pipe.send(None)
        with contextlib.suppress(psutil.TimeoutExpired):
            self._process.wait(_TIME_TO_CLOSE)

    def kill(self):
        self._look_for_workers()
        self._each(psutil.Process.kill)
        self._process.wait()
        self._pipe.close()

    def _look_for_workers(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            found = self._process.children(recursive=True)
            self.tree += [process for process in found if process not in self.tree]

    def _each(self, action):
        for process in self.tree:
            with contextlib.suppress(psutil.NoSuchProcess):
                action(process)


@contextlib.contextmanager
def seated(entries):
    """Starts a seat for each entry, and leaves no process behind."""
    with contextlib.ExitStack() as stack:
        seats = {}
        for name, entry in entries.items():
            seats[name] = Seat(name, entry)
            stack.callback(seats[name].kill)
        for seat in seats.values():
            seat.answer()
        for seat in seats.values():  # one at a time: num_cpus="auto" measures as it is built
            seat.build()
        yield seats
        for seat in seats.values():
            seat.dismiss()


def rotate(seats, rounds, seconds):
    """Each seat's rate in each round. A first round warms up, and is dropped."""
    rates = {name: [] for name in seats}
    shuffler = random.Random(0)
    for _ in range(rounds + 1):
        for name in shuffler.sample(list(seats), len(seats)):
            rates[name].append(seats[name].turn(seconds))
    return {name: own[1:] for name, own in rates.items()}


def race(entries, rounds, seconds):
    with seated(entries) as seats:
        return rotate(seats, rounds, seconds)


def best(rates, names):
    """Which of ``names`` has the highest median rate, or None if none of them ran."""
    ran = [name for name in names if name in rates]
    return max(ran, key=lambda name: statistics.median(rates[name]), default=None)
