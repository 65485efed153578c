"""The *lane*: shared memory and semaphores that carry lockstep steps in place of the socket.

A step by socket takes six system calls for each worker, which cost more than a cheap game.

Each direction has two semaphores. A *token* stands for exactly one step or one reply, and orders
the memory that goes with it. A *bell* only wakes the other side, which then looks for a token and
at the socket. So a bell too many is harmless, and one that Ctrl-C has swallowed is made up for by
the next.

A step takes the lane only when its worker has answered everything else. A token is therefore
always older than any message found beside it, and is served first. Errors, printed text, long
replies and all other commands go through the socket, and ring the bell.
"""

from __future__ import annotations

import os
import socket
from typing import Any

from ...._base.mapping import map_file
from . import semaphore
from .channel import RESULT, STEP, Channel, Message
from .semaphore import Semaphore

# Words of the lane: the numbers of the latest message and of the latest step that the caller has
# sent, and the length of the reply in the box.
_MAIL, _STEP, _LENGTH = range(3)
_WORDS = 4 * semaphore.SIZE
_BOX = _WORDS + semaphore.SIZE
_SIZE = 1 << 17  # pages that no reply reaches cost nothing
_ROOM = _SIZE - _BOX
_NO_MORE = (1 << 63) - 1


class Lane:
    """The memory that a caller shares with one worker. A ``new`` one is made in an empty file."""

    def __init__(self, descriptor: int, *, new: bool = False) -> None:
        if new:
            os.ftruncate(descriptor, _SIZE)
        memory = map_file(descriptor, _SIZE)
        semaphores = (Semaphore(memory, at, new=new) for at in range(0, _WORDS, semaphore.SIZE))
        self.step, self.worker_bell, self.reply, self.caller_bell = semaphores
        view = memoryview(memory).cast("B")
        self.words: Any = view[_WORDS:_BOX].cast("q")
        self.box = view[_BOX:]

    def hang_up(self) -> None:
        """Makes the worker read its socket from now on, and so find that the caller has gone."""
        self.words[_MAIL] = _NO_MORE
        self.worker_bell.post()


class CallerEnd(Channel):
    def __init__(self, end: socket.socket, lane: Lane, spin: float) -> None:
        super().__init__(end)
        self._lane = lane
        self._spin_seconds = spin
        self._sent = self._answered = 0
        self.in_lane = 0  # the number of a step whose reply may come by the lane
        self._held: Message | None = None

    @property
    def has_message(self) -> bool:
        return self._held is not None or super().has_message

    def wait_in_lane(self, timeout: float) -> bool:
        bell = self._lane.caller_bell
        if rung := bell.take(timeout):
            bell.post()  # left for receive()
        return rung

    def send(self, number: int, kind: int, body: bytes = b"") -> None:
        self._sent = self._lane.words[_MAIL] = number
        super().send(number, kind, body)
        self._lane.worker_bell.post()

    def send_lockstep(self, number: int) -> None:
        if self._answered != self._sent:
            self.send(number, STEP)
            return
        lane = self._lane
        self._sent = self.in_lane = lane.words[_STEP] = number
        lane.step.post()
        lane.worker_bell.post()

    def receive(self, timeout: float | None, spin: float = 0) -> Message | None:
        lane = self._lane
        while self.in_lane:
            at_hand = self._held is not None or self._inbox
            # With a message already read, leave the bell: it may be for one still in the socket.
            rung = not at_hand and lane.caller_bell.take(timeout, self._spin_seconds)
            if not lane.reply.miss():
                number = self._answered = self.in_lane
                self.in_lane = 0
                length = lane.words[_LENGTH]
                return number, RESULT, lane.box[:length].tobytes() if length else b""
            if self._held is not None:
                if self._held[0] >= self.in_lane:  # the step's own reply, or the step was lost
                    self.in_lane = 0
                break
            if at_hand or self.wait(0):
                self._held = super().receive(timeout)
                if self._held is None:
                    return None
            elif not rung:
                return None
        message, self._held = self._held or super().receive(timeout), None
        if message is not None and message[0]:
            self._answered = message[0]
            while not (self.in_lane or lane.caller_bell.miss()):
                pass  # empties the bell, whose count would otherwise grow with every message
        return message


class WorkerEnd(Channel):
    def __init__(self, end: socket.socket, lane: Lane) -> None:
        super().__init__(end)
        self._lane = lane
        self._read = 0  # the number of the latest message from the socket
        self._held: Message | None = None
        self._printed = False  # if so, the reply takes the socket too, so that it comes after

    def receive(self, timeout: float | None, spin: float = 0) -> Message | None:
        lane = self._lane
        if self._held is None:
            # If a message is on its way, do not wait for the bell. Ctrl-C may have kept the caller
            # from ringing it, and a long message arrives in parts with only one ring.
            announced = lane.words[_MAIL] > self._read
            lane.worker_bell.take(0 if announced else timeout, spin)
            if not lane.step.miss():
                return lane.words[_STEP], STEP, b""
            if lane.words[_MAIL] <= self._read or not (held := super().receive(timeout)):
                return None
            self._held, self._read = held, held[0]
            if not lane.step.miss():
                return lane.words[_STEP], STEP, b""
        message, self._held = self._held, None
        return message

    def reply_in_lane(self, number: int, body: bytes) -> bool:
        lane, length = self._lane, len(body)
        if number != lane.words[_STEP] or length > _ROOM or self._printed:
            return False
        lane.words[_LENGTH] = length
        if length:
            lane.box[:length] = body
        lane.reply.post()
        lane.caller_bell.post()
        return True

    def send(self, number: int, kind: int, body: bytes = b"") -> None:
        self._printed = not number
        super().send(number, kind, body)
        self._lane.caller_bell.post()
