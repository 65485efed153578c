"""What a worker process runs: it receives commands, runs them and replies.

A worker ends in one of three ways. Told to close, it closes its copies and exits. If the caller
dies, its sockets close: an idle worker sees that and closes its copies, and a busy one is ended by
its watchdog thread. If even that thread cannot run, the caller's reaper kills it.
"""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import io
import os
import socket
import sys
import threading
import time
from collections import deque
from typing import Any, TextIO

from .... import _pickling
from ...._games.commands import Close, Command, Step
from ..messages import encode_error, encode_result
from ..remote import RemoteShard
from .channel import ERROR, RELAYED, RESULT, STDERR, STDOUT, STEP, Channel
from .lane import Lane, WorkerEnd
from .sender import Sender
from .system import kill_descendants, native

_LONGEST_SPIN = 3e-3  # seconds
_GRACE = 1.0  # seconds for closing the copies after the caller has died


def main(
    sockets: Any,
    block: Any,
    lane_file: int | None,
    copies: tuple[int, int],
    spin: float,
    forward: bool,
) -> None:
    """Serves until told to close. Standard input is the file for the worker's stack dumps."""
    notes = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    native.set_up_worker(notes, block)
    faulthandler.enable(notes)
    channel, lifeline = native.take_over(sockets)
    for end in (channel, lifeline):
        end.set_inheritable(False)
    lane = None
    if lane_file is not None:
        lane = Lane(lane_file)
        os.close(lane_file)
    threading.Thread(target=_watch, args=(lifeline, lane), daemon=True).start()
    worker = _Worker(channel, lane, block, range(*copies), spin)
    if forward:
        sys.stdout = _Forwarder(worker, STDOUT, sys.__stdout__)
        sys.stderr = _Forwarder(worker, STDERR, sys.__stderr__)
    elif isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # or a crash would lose what was printed
    try:
        worker.serve()
    except EOFError:
        with contextlib.suppress(Exception):
            worker.remote.host.close()
    except SystemExit as stop:  # the game's threads must not keep the caller waiting
        timer = threading.Timer(_GRACE / 2, os._exit, (exit_code(stop),))
        timer.daemon = True
        timer.start()
        worker.sender.flush()  # a signal handler may have logged why it exits
        raise
    finally:
        if forward:
            sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        kill_descendants(os.getpid(), spare_trackers=True)
        channel.detach()  # stays open until the exit, by when there is an exit code to read


def exit_code(stop: SystemExit) -> int:
    if stop.code is None:
        return 0
    return stop.code if isinstance(stop.code, int) else 1


def _watch(lifeline: socket.socket, lane: Lane | None) -> None:
    """Ends this worker soon after the caller dies, which is when ``lifeline`` closes."""
    with contextlib.suppress(OSError):
        lifeline.setblocking(True)
        lifeline.recv(1)
    if lane is not None:
        lane.hang_up()
    time.sleep(_GRACE)
    kill_descendants(os.getpid())
    native.kill_group(os.getpid())
    os._exit(1)


class _Worker:
    def __init__(
        self, end: socket.socket, lane: Lane | None, block: Any, copies: range, spin: float
    ) -> None:
        # Two channels on one socket: waiting flushes a channel's output, without the sender's lock.
        self._incoming = WorkerEnd(end, lane) if lane else Channel(end)
        self._outgoing = WorkerEnd(end, lane) if lane else Channel(end)
        self.sender = Sender(self._outgoing)
        self._copies = copies
        self._spin = spin
        self._pid = os.getpid()
        say = functools.partial(self.say, RELAYED)
        self.remote = RemoteShard(copies, functools.partial(native.open_block, block), say)

    def serve(self) -> None:
        remote, spin = self.remote, 0.0
        command: Command[Any] = Step(in_lockstep=True)
        bare_step: Any = self._copies, command, {}
        while type(command) is not Close:
            if (message := self._incoming.receive(None, spin)) is None:
                continue
            began = time.perf_counter()
            number, kind, body = message
            try:
                arguments = bare_step if kind == STEP else _pickling.loads(body)
                copies, command = arguments[:2]
                result, rows = remote.run(*arguments)
                if kind == STEP and not result and not rows:
                    reply = b""
                else:
                    reply = encode_result(copies, command, result, rows, remote.batch)
            except SystemExit:
                raise
            except BaseException as error:
                self.sender.send(number, ERROR, encode_error(error))
            else:
                if not self._outgoing.reply_in_lane(number, reply):
                    self.sender.send(number, RESULT, reply)
            if self._spin:  # the longer a step, the longer the wait for the slowest shard
                spin = min(self._spin + (time.perf_counter() - began) / 2, _LONGEST_SPIN)

    def say(self, kind: int, body: bytes) -> bool:
        """Sends text, a log record or a warning. False in a child that the game has forked."""
        if is_worker := os.getpid() == self._pid:
            self.sender.send(0, kind, body)
        return is_worker


class _Forwarder(io.TextIOBase):
    """Sends printed text to a caller whose streams are not its process's, as in a notebook."""

    encoding = "utf-8"

    def __init__(self, worker: _Worker, kind: int, real: TextIO | None) -> None:
        self._worker = worker
        self._kind = kind
        self._real = real
        self._pieces: deque[str] = deque()  # a signal handler may print in the middle of a print

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        self._pieces.append(text)
        if "\n" in text or "\r" in text:  # whole lines, so that workers do not cut into each other
            self.flush()
        return len(text)

    def flush(self) -> None:
        text = ""
        with contextlib.suppress(IndexError):
            while True:
                text += self._pieces.popleft()
        if text and not self._worker.say(self._kind, text.encode(errors="replace")) and self._real:
            print(text, end="", file=self._real, flush=True)

    def __getattr__(self, name: str) -> Any:  # buffer, reconfigure and the like
        return getattr(self._real, name)

    def fileno(self) -> int:
        return 1 if self._kind == STDOUT else 2
