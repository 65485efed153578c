"""Numbered messages over a socket pair, in a way that Ctrl-C cannot garble.

``multiprocessing.Pipe`` reads a header and then a body. An interrupt between the two, or between
a read and the line that stores its result, leaves the stream out of step for good. Here each
system call and the storing of its result happen inside one C call (``extend(map(...))``), where
Python runs no signal handler. An interrupt can lose a whole message, never part of one.

A signal handler may also use the channel itself, and then return to the call that it interrupted.
So no call relies on what it had found in the inbox or the outbox some lines before.

The socket also orders the shared block: what one side wrote before sending, the other sees after
receiving, on any processor. And Windows can wait on 512 sockets, but only on about 60 pipes.
"""

from __future__ import annotations

import contextlib
import errno
import os
import select
import socket
import struct
from collections.abc import Sequence
from time import perf_counter, sleep

STEP, COMMAND, RESULT, ERROR, STDOUT, STDERR, RELAYED = range(7)

Message = tuple[int, int, bytes | bytearray]  # number, kind, body

_HEADER = struct.Struct("<QQB")  # the body's length, number, kind
_HEADER_SIZE = _HEADER.size
_MID_MESSAGE = 0.1  # seconds to wait for more of a message that has begun to arrive
_CHUNK = (1 << 16,)
_BUFFER = 1 << 18  # bytes, about what Linux gives unasked
_NO_SIGPIPE = getattr(socket, "MSG_NOSIGNAL", 0)


class Channel:
    """Never blocks except in :meth:`wait`. Raises ``EOFError`` once the other side has gone."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(False)
        # macOS gives a pair 8 KB (PIPSIZ in XNU's uipc_usrreq.c), and Windows makes it of TCP.
        with contextlib.suppress(OSError):  # then it is only slower
            if end.family == getattr(socket, "AF_UNIX", None):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER)
                end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER)
            else:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.socket = end
        self._inbox = bytearray()
        self._outbox = bytearray()

    @property
    def has_message(self) -> bool:
        header = self._inbox[:_HEADER_SIZE]
        if len(header) < _HEADER_SIZE:
            return False
        length: int = _HEADER.unpack(header)[0]
        return len(self._inbox) >= _HEADER_SIZE + length

    def reply_in_lane(self, number: int, body: bytes) -> bool:
        """Sends a result by :mod:`.lane`, if its command came that way. Needs no lock."""
        return False

    def send_lockstep(self, number: int) -> None:
        self.send(number, STEP)

    def send(self, number: int, kind: int, body: bytes = b"") -> None:
        """What does not fit into the socket now goes out during later waits."""
        frame = _HEADER.pack(len(body), number, kind)
        if not (body or self._outbox):  # most messages: so short that they go whole or not at all
            try:  # noqa: SIM105, as suppress() would add three calls to every step
                frame = frame[self.socket.send(frame, _NO_SIGPIPE) :]
            except OSError:
                pass  # _flush knows what to do
            if not frame:
                return
        any(map(self._outbox.extend, (frame, body)))  # both, in one C call
        self._flush()

    def drain(self) -> None:
        while self._outbox:
            wait_for_any([self], None, reading=False)
            self._flush()

    def receive(self, timeout: float | None, spin: float = 0) -> Message | None:
        """The next message. Gives up after ``timeout`` seconds in which nothing moved.

        It polls for the first ``spin`` seconds, as waking from sleep costs more than a cheap step.
        """
        inbox = self._inbox
        while True:
            size = len(inbox)
            if size and len(header := inbox[:_HEADER_SIZE]) == _HEADER_SIZE:
                length, number, kind = _HEADER.unpack(header)
                end = _HEADER_SIZE + length
                if len(inbox) >= end and inbox[:_HEADER_SIZE] == header:
                    # Python runs signal handlers at calls and loops, and these lines have none.
                    body = inbox[_HEADER_SIZE:end] if length else b""
                    del inbox[:end]
                    return number, kind, body
            if size and timeout is not None:  # or a long reply would seem to be late
                timeout = max(timeout, _MID_MESSAGE)
            if not ((spin and self._spin(spin)) or self.wait(timeout)):
                return None
            try:
                any(map(inbox.extend, map(self.socket.recv, _CHUNK)))
                if len(inbox) == size and not self.socket.recv(1, socket.MSG_PEEK):
                    raise EOFError
            except BlockingIOError:
                continue
            except OSError as error:
                if _short_of_buffers(error):
                    return None
                raise EOFError from error

    def _spin(self, seconds: float) -> bool:
        until = perf_counter() + seconds
        while perf_counter() < until:
            os.sched_yield()  # first, as the caller may need this core to read our reply
            if self.wait(0):
                return True
        return False

    def wait(self, timeout: float | None) -> bool:
        if self._outbox or not hasattr(select, "poll"):
            ready = bool(wait_for_any([self], timeout))
            return self._flush() and ready
        poller = select.poll()  # a new one, as a signal handler cannot use one that is waiting
        poller.register(self.socket, select.POLLIN)
        return bool(poller.poll(None if timeout is None else timeout * 1000))

    def _flush(self) -> bool:
        """False if the socket has room, and yet the system could take nothing."""
        outbox = self._outbox
        while outbox:
            try:  # del outbox[: send(outbox)], in one C call
                lengths = map(self.socket.send, (outbox,), (_NO_SIGPIPE,))
                any(map(outbox.__delitem__, map(slice, lengths)))
            except BlockingIOError:
                break
            except OSError as error:
                if _short_of_buffers(error):
                    return False
                outbox.clear()  # the other side has gone, as the next receive will find
                break
        return True


def _short_of_buffers(error: OSError) -> bool:
    """On macOS, ``ENOBUFS`` passes, says ``send(2)``. No event tells when, so this sleeps a bit."""
    if error.errno != errno.ENOBUFS:
        return False
    sleep(0.001)
    return True


def wait_for_any(
    channels: Sequence[Channel], timeout: float | None, *, reading: bool = True
) -> list[Channel]:
    """The channels that have something to read, or room for what they have yet to send."""
    by_number = {channel.socket.fileno(): channel for channel in channels}
    writers = [number for number, channel in by_number.items() if channel._outbox]
    if not hasattr(select, "poll"):
        readable, writable, _ = select.select(by_number if reading else (), writers, (), timeout)
        return [by_number[number] for number in {*readable, *writable}]
    poller = select.poll()  # select() fails on descriptors past 1023
    for number in by_number:
        wanted = select.POLLIN if reading else 0
        if number in writers:
            wanted |= select.POLLOUT
        poller.register(number, wanted)
    events = poller.poll(None if timeout is None else timeout * 1000)
    return [by_number[number] for number, _ in events]
