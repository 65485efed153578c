"""Running several ``learn`` loops, one at a time.

SB3's ``learn`` calls ``env.step`` and expects the result, but a shared game cannot step until every
model has chosen. So each loop gets a thread, which stops in mid-call and hands control back. Only
one thread runs at a time, in the order that the caller chooses, so models may share torch's and
NumPy's generators and a seeded run still repeats.
"""

from __future__ import annotations

import contextvars
import queue
import threading
from collections.abc import Callable
from typing import Any

_STOP = object()


class Stopped(BaseException):
    """Unwinds a loop that is no longer wanted. A wrapper's ``except Exception`` lets it pass."""


class TurnLock:
    """Runs a function in a thread that takes turns with the caller's, so that never both run.

    The function has the turn from each :meth:`resume` until it calls :meth:`pause` or ends.
    """

    def __init__(self, name: str, function: Callable[[], None]) -> None:
        self.error: BaseException | None = None
        self.is_paused = True
        self.is_stopping = False
        self._function = function
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()  # unlike Queue, safe under Ctrl-C
        self._outbox: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._ended = threading.Event()  # Ctrl-C in Thread.join would mark the thread as dead
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._run,), name=name, daemon=True
        )

    @property
    def is_current_thread(self) -> bool:
        """Whether the current thread is the function's."""
        return threading.current_thread() is self._thread

    @property
    def is_alive(self) -> bool:
        return self._thread.ident is not None and not self._ended.is_set()

    def resume(self, answer: Any = None) -> str | None:
        """Returns the function's next request, or None once it has ended."""
        if self._thread.ident is None:
            self._thread.start()
        self.is_paused = False
        self._inbox.put(answer)
        request = self._outbox.get()
        self.is_paused = True
        return request

    def pause(self, request: str) -> Any:
        """For the function: hands control back, and returns the answer of the next ``resume``."""
        if self.is_stopping:
            raise Stopped
        self._outbox.put(request)
        return self._wait()

    def stop(self) -> None:
        """Has the function raise :class:`Stopped` where it waits, or else at its next pause."""
        self.is_stopping = True
        self._inbox.put(_STOP)

    def join(self) -> None:
        if self._thread.ident is not None:
            self._ended.wait()
            self._thread.join()

    def _wait(self) -> Any:
        answer = self._inbox.get()
        if answer is _STOP:
            raise Stopped
        return answer

    def _run(self) -> None:
        try:
            self._wait()
            self._function()
        except Stopped:
            pass
        except BaseException as error:
            self.error = error
        finally:
            self._ended.set()
            self._outbox.put(None)
