"""A worker's way out, which the game may use at any moment.

Printed text, log records and warnings share the socket with the replies. They come from the game's
threads, and also from signal handlers and finalizers, which run in the middle of other code: maybe
of the code that is sending. A lock alone cannot deal with those. A plain one would wait for itself.
Under a re-entrant one, a timer's handlers would pile up on the stack while the socket is full.

So each message joins a queue, and the call that is already sending takes it along.
"""

from __future__ import annotations

import threading
from collections import deque

from .channel import Channel

_PATIENCE = 0.05  # seconds for which a message that is no reply waits for its turn


class Sender:
    """Sends whole messages, in the order in which they were given."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._queue: deque[tuple[int, int, bytes]] = deque()
        self._lock = threading.RLock()
        self._is_sending = False  # only the thread that has the lock touches this

    def send(self, number: int, kind: int, body: bytes) -> None:
        """A reply has gone out when this returns. A message with the number 0 may still be queued.

        Such a message cannot wait without a limit. Its thread may hold a log handler's lock, which
        a signal handler needs that has interrupted the thread that is sending.
        """
        self._queue.append((number, kind, body))
        self.flush(-1 if number else _PATIENCE)

    def flush(self, timeout: float = -1) -> None:
        """Sends what is queued, unless another call is doing so and has not ended in time."""
        # A message may join the queue just as the lock is released, so look again afterwards.
        while self._queue and self._lock.acquire(timeout=timeout):
            try:
                if self._is_sending:
                    return  # this call has interrupted the one that is sending
                self._send_queued()
            finally:
                self._lock.release()

    def _send_queued(self) -> None:
        try:
            self._is_sending = True
            while self._queue:
                self._channel.send(*self._queue.popleft())
                self._channel.drain()
        finally:
            self._is_sending = False
