"""What the engine may expect of any backend, and the one that needs no other process."""

from __future__ import annotations

import abc
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..._base.options import Options
from ..._batch.batch import Batch
from ..._errors import WorkerDiedError
from ..._games.commands import Command
from ..._games.host import Host


@dataclass(slots=True)  # quicker to make than a NamedTuple, and each step makes one
class Reply:
    """The result of one command, or the error that it raised."""

    number: int  # that of its command
    result: Any = None
    error: BaseException | None = None


class Link(abc.ABC):
    """The caller's end of one shard. Commands run in the order in which they were posted.

    Ctrl-C may strike between any two lines, so a command or a reply can be lost. Neither may be
    garbled: the numbers tell the engine which reply it holds.
    """

    pid: int | None = None  # of the worker
    batch: Batch | None = None

    def __init__(self, copies: range) -> None:
        self.copies = copies

    def share(self, batch: Batch) -> None:
        """Tells the link of the caller's batch, where the shard's rows are to appear."""
        self.batch = batch

    @abc.abstractmethod
    def post(self, number: int, copies: range, command: Command[Any]) -> None:
        """Sends a command for the shard. Never blocks, and ignores that the worker is dead."""

    @abc.abstractmethod
    def receive(self, timeout: float) -> Reply | None:
        """The next reply, or None. Raises :class:`WorkerDiedError` if none will ever come."""

    def death(self) -> WorkerDiedError | None:
        """Says, without waiting, whether the worker has died."""
        return None

    def stack_trace(self) -> str:
        """Where the worker is stuck, for a timeout's message."""
        return ""

    def kill(self) -> None:  # noqa: B027
        """Ends the worker and its children at once. May be called twice."""


class Backend(abc.ABC):
    """Starts workers and ends them."""

    @abc.abstractmethod
    def __init__(self, options: Options, workers: int, cores_to_spare: bool) -> None:
        """With ``cores_to_spare``, a worker may poll for its next command before it sleeps."""

    def open(self) -> None:  # noqa: B027
        """Acquires what ``close`` frees. Done in the constructor, Ctrl-C could leak it."""

    @abc.abstractmethod
    def launch(self, copies: range) -> Link:
        """Starts a worker, without waiting for it."""

    def allocate(self, batch: Batch) -> None:
        batch.allocate()

    @abc.abstractmethod
    def wait(self, links: Sequence[Link], timeout: float) -> Sequence[Link]:
        """Waits until some of the links may have a reply, and returns those."""

    @abc.abstractmethod
    def close(self, timeout: float) -> None:
        """Gives the workers ``timeout`` seconds to exit, kills the rest, and frees everything."""


class LocalLink(Link):
    """A shard in the caller's process. It runs a command when the reply is asked for."""

    def __init__(self, copies: range) -> None:
        super().__init__(copies)
        self.host = Host(copies)
        self._queue: deque[tuple[int, range, Command[Any]]] = deque()

    def share(self, batch: Batch) -> None:
        self.host.batch = batch

    def post(self, number: int, copies: range, command: Command[Any]) -> None:
        self._queue.append((number, copies, command))

    def receive(self, timeout: float) -> Reply | None:
        if not self._queue:
            return None
        number, copies, command = self._queue.popleft()
        try:
            return Reply(number, command.run(self.host, copies))
        except Exception as error:
            return Reply(number, error=error)
