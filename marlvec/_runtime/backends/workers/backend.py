"""The caller's side of the workers."""

from __future__ import annotations

import contextlib
import os
import re
import socket
import sys
import time
import warnings
from collections.abc import Sequence
from typing import Any

from ...._base.forks import disown_in_forked_children
from ...._base.machine import unbound
from ...._base.options import Options
from ...._batch.batch import Batch
from ...._errors import WorkerDiedError, name_copies
from ...._games.commands import Command, Step
from ..base import Backend, Link, Reply
from ..inheritance import Inheritance
from ..messages import decode_error
from ..relay import Listener
from ..remote import RemoteLink
from . import semaphore
from .channel import COMMAND, ERROR, RELAYED, RESULT, STDOUT, STEP, Channel, wait_for_any
from .interrupts import interrupts_deferred
from .lane import CallerEnd, Lane
from .launch import Launcher, Process, wait_for_exit
from .postmortem import StderrRelay, explain_death, game_frames
from .system import kill_descendants, native

_SPIN = 200e-6  # seconds for which either side polls for the other before it sleeps
_LANE_WAIT = 5e-3  # seconds. No call waits on a semaphore and sockets at once, so we alternate.
_LAST_FRAME = re.compile(r'serve\.py", line \d+ in main')


class WorkerBackend(Backend):
    """Guarantees:

    - A worker never imports the user's script, and outlives the signals that are meant for the job.
    - However the caller ends, its workers and their children end within three seconds.
    - A forked child of the caller holds nothing open, and ends nothing.
    """

    def __init__(self, options: Options, workers: int, cores_to_spare: bool) -> None:
        self.inheritance = Inheritance(options)
        self.listener = Listener()
        self.launcher = Launcher(options)
        self.spin = 0.0
        if cores_to_spare and hasattr(os, "sched_yield"):
            self.spin = _SPIN
        self.links: set[WorkerLink] = set()  # those not yet killed
        self._open = contextlib.ExitStack()

    @interrupts_deferred()
    def open(self) -> None:
        self.block = self._open.enter_context(contextlib.closing(native.Block()))
        self.stderr = self._open.enter_context(contextlib.closing(StderrRelay()))
        self.reaper = self._open.enter_context(contextlib.closing(native.Reaper()))
        disown_in_forked_children(self)

    def launch(self, copies: range) -> Link:
        return WorkerLink(self, copies)

    def allocate(self, batch: Batch) -> None:
        batch.allocate(self.block.create(batch.block_size))

    def wait(self, links: Sequence[Link], timeout: float) -> Sequence[Link]:
        by_channel = {link.channel: link for link in links if isinstance(link, WorkerLink)}
        if ended := [link for link in by_channel.values() if link not in self.links]:
            return ended
        until = time.monotonic() + timeout
        in_lane = [end for end in by_channel if isinstance(end, CallerEnd) and end.in_lane]
        while True:
            ready = [channel for channel in by_channel if channel.has_message]
            ready += [channel for channel in in_lane if channel.wait_in_lane(0)]
            ready += wait_for_any(list(by_channel), 0 if ready or in_lane else timeout)
            left = until - time.monotonic()
            if ready or not in_lane or left <= 0:
                return [by_channel[channel] for channel in set(ready)]
            in_lane[0].wait_in_lane(min(left, _LANE_WAIT))

    def close(self, timeout: float) -> None:
        until = time.monotonic() + timeout
        try:
            for link in list(self.links):
                if link.process is not None:
                    wait_for_exit(link.process, until - time.monotonic())
        finally:
            with interrupts_deferred():
                for link in list(self.links):
                    link.kill()
                self._open.close()

    def disown(self) -> None:
        """Workers learn of the caller's death when its sockets close, so no child may keep them."""
        for link in list(self.links):
            link.hang_up()
        self.reaper.disown()
        self.stderr.disown()


class WorkerLink(RemoteLink):
    shared = True

    def __init__(self, backend: WorkerBackend, copies: range) -> None:
        super().__init__(copies, backend.inheritance, backend.listener)
        self._backend = backend
        self.process: Process | None = None
        self._death: str | None = None
        self._bare_step = False  # whether a step needs nothing but a header
        self._open = contextlib.ExitStack()
        try:
            with interrupts_deferred(), contextlib.ExitStack() as theirs:
                self._start(theirs)
        except BaseException:
            self.kill()
            raise

    def _start(self, theirs: contextlib.ExitStack) -> None:
        backend = self._backend
        ours, ends = [], []
        for _ in range(2):
            near, far = socket.socketpair()
            ours.append(self._open.enter_context(near))
            ends.append(theirs.enter_context(far))
        lane_file = None
        self.channel = Channel(ours[0])  # the worker watches the other one, to see if we die
        if semaphore.AVAILABLE:
            lane_file = theirs.enter_context(contextlib.closing(native.Block())).key
            self.channel = CallerEnd(ours[0], Lane(lane_file, new=True), backend.spin)
        self._notes = self._open.enter_context(native.nameless_file())
        backend.links.add(self)
        span = self.copies.start, self.copies.stop
        forward = sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__
        handover = theirs.enter_context(contextlib.closing(native.Handover(ends)))
        arguments = (handover.key, backend.block.key, lane_file, span, backend.spin, forward)
        handles = handover.handles + backend.block.handles
        if lane_file is not None:
            handles.append(lane_file)
        with native.signals_held(), unbound():
            self.process = backend.launcher.start(
                arguments, handles, self._notes, backend.stderr.sink
            )
        self.pid = self.process.pid
        backend.reaper.watch(self.pid)
        handover.complete(self.pid)

    def share(self, batch: Batch) -> None:
        super().share(batch)
        self._bare_step = not any(column.dtype.hasobject for column in batch.inputs)

    def post(self, number: int, copies: range, command: Command[Any]) -> None:
        is_routine = self._bare_step and copies == self.copies and self.filters == warnings.filters
        if not (type(command) is Step and is_routine):
            payload = self.pack_actions(copies, command)
            self.channel.send(number, COMMAND, self.encode(copies, command, payload))
        elif command.in_lockstep:
            self.channel.send_lockstep(number)
        else:
            self.channel.send(number, STEP)

    def receive(self, timeout: float) -> Reply | None:
        until = 0.0
        while self.process is not None:
            try:
                message = self.channel.receive(timeout)
            except EOFError:
                break
            if message is None:
                # A child of the game may hold the socket open after the worker has died.
                if self.process.poll() is None or self.channel.wait(0):
                    return None
                break
            number, kind, body = message
            if kind == RESULT:
                if body:
                    return self.decode(number, body)
                return Reply(number)
            if kind == ERROR:
                return Reply(number, error=decode_error(body))
            if kind == RELAYED:
                self.listener.hear(body)
            else:
                print(body.decode(), end="", file=sys.stdout if kind == STDOUT else sys.stderr)
            if not until:
                until = time.monotonic() + max(timeout, 0.01)
            if time.monotonic() > until:  # a game may print for ever
                return None
        raise self._died()

    def death(self) -> WorkerDiedError | None:
        if self.process is not None and self.process.poll() is None:
            return None
        return self._died()

    def _died(self) -> WorkerDiedError:
        worker = f"the worker for {name_copies(self.copies)} (pid {self.pid})"
        if self.process is not None:
            code = wait_for_exit(self.process, 0.5)
            last_words = self._backend.stderr.last_words()
            self._death = explain_death(worker, code, native.read_notes(self._notes), last_words)
            self.kill()
        return WorkerDiedError(self._death or f"{worker} has been ended.")

    def stack_trace(self) -> str:
        if self.process is None:
            return ""
        with contextlib.suppress(OSError):
            native.ask_for_stack(self.process.pid)
        for _ in range(100):
            ended = self.process.poll() is not None
            if _LAST_FRAME.search(dump := native.read_notes(self._notes)) or ended:
                break
            time.sleep(0.01)
        return game_frames(dump)

    @interrupts_deferred()
    def kill(self) -> None:
        if (process := self.process) is not None:
            if process.poll() is None:
                kill_descendants(process.pid)
                process.kill()
            native.kill_group(process.pid)
            self._backend.reaper.forget(process.pid)
            wait_for_exit(process, 2)
        self.hang_up()
        self.batch = None

    def hang_up(self) -> None:
        """From now on whatever is posted goes nowhere, not even through the lane."""
        self.process = None
        self._backend.links.discard(self)
        if isinstance(channel := vars(self).get("channel"), CallerEnd):
            self.channel = Channel(channel.socket)
        self._open.close()
