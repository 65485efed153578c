"""The shards of one vector env: posting commands to them, and waiting for their replies.

The dispatcher notices that a worker is lost. What to do about that is up to :mod:`.recovery`.
"""

from __future__ import annotations

import itertools
import os
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

from ..._base.machine import usable_cores
from ..._batch.batch import Batch
from ..._errors import WORKER_LOST, OrderError
from ..._games.commands import Close, Command
from ..backends.base import Backend, Link, LocalLink
from ..recipe import Recipe
from .layout import spread
from .timekeeper import Timekeeper

T = TypeVar("T")


class Job(Generic[T]):
    """A posted command, and later its reply. It is ``lost`` if its worker ended first."""

    __slots__ = ("began", "command", "copies", "done", "error", "lost", "number", "result", "shard")

    result: T

    def __init__(self, shard: int, number: int, copies: range, command: Command[T]) -> None:
        self.shard = shard
        self.number = number
        self.copies = copies
        self.command = command
        self.done = self.lost = False
        self.error: BaseException | None = None
        self.began: float | None = None  # by the timekeeper's clock, once it is seen to take long

    def take_error(self) -> BaseException:
        """Returns the error and drops it, as its traceback would form a cycle with this job."""
        error, self.error = self.error, None
        assert error is not None
        return error


class Dispatcher:
    """Ctrl-C can strike between any two lines, and so swallow a command or a reply.

    Commands are therefore numbered, and a reply goes only to the job with its number. Only the
    shards that somebody waits for are read and timed: another's last command may have been lost.
    """

    def __init__(self, recipe: Recipe, workers: int) -> None:
        self.workers = workers  # with none, the only shard is in this process
        self.spans = spread(len(recipe.env_fns), workers)
        self.links: list[Link] = []
        self.losses: dict[int, Exception | None] = {}  # by shard; None while it is relaunched
        self._recipe = recipe
        self._shard_of = [shard for shard, span in enumerate(self.spans) for _ in span]
        self._backend: Backend | None = None
        self._numbers = itertools.count(1)
        self._jobs: list[deque[Job[Any]]] = [deque() for _ in self.spans]  # not yet answered
        self._overtaken: dict[int, Job[Any]] = {}  # a job that a later one's reply came before
        self._timekeeper = Timekeeper(recipe.options)
        self._tick = self._timekeeper.tick
        self._owner = os.getpid()

    def launch(self) -> None:
        recipe, workers = self._recipe, self.workers
        if not workers:
            self.links.append(LocalLink(self.spans[0]))
            return
        self._backend = recipe.backend.load()(recipe.options, workers, workers <= usable_cores())
        self._backend.open()
        for span in self.spans:
            self.links.append(self._backend.launch(span))

    def allocate(self, batch: Batch) -> None:
        if self._backend is None:
            batch.allocate()
        else:
            self._backend.allocate(batch)
        for link in self.links:
            link.share(batch)

    def relaunch(self, shard: int, batch: Batch) -> None:
        """Gives a shard a new worker, which has no copies yet."""
        assert self._backend is not None
        self._lose(shard, None)
        link = self._backend.launch(self.spans[shard])
        link.share(batch)
        self.links[shard] = link
        del self.losses[shard]

    def runs(self, copies: Iterable[int]) -> list[range]:
        """These copies as runs of neighbours, each within one shard."""
        runs: list[range] = []
        for copy in sorted(set(copies)):
            if runs and runs[-1].stop == copy and self._shard_of[copy - 1] == self._shard_of[copy]:
                runs[-1] = range(runs[-1].start, copy + 1)
            else:
                runs.append(range(copy, copy + 1))
        return runs

    def post(self, copies: range, command: Command[T]) -> Job[T]:
        shard = self._shard_of[copies.start]
        job = Job(shard, next(self._numbers), copies, command)
        self._jobs[shard].append(job)
        self.links[shard].post(job.number, copies, command)
        return job

    def wait(self, jobs: Sequence[Job[Any]]) -> bool:
        """Waits for all the jobs, and raises the first error. False: a worker was lost first."""
        for job in jobs:
            while not job.done and self._receive(job.shard, self._tick):
                pass
            if not job.done or job.error is not None:
                break
        else:
            return not self.losses
        while not self.losses:  # a slow job must not hide another's failure
            for job in jobs:
                if job.error is not None:
                    raise job.take_error()
            if all(job.done for job in jobs):
                return True
            self.look(jobs)
        return False

    def wait_briefly(self, jobs: Sequence[Job[Any]], seconds: float) -> None:
        """Waits so long at most, and neither kills a worker nor raises an error."""
        until = self._timekeeper.now() + seconds
        while not all(job.done for job in jobs) and self._timekeeper.now() < until:
            self._read_ready(jobs, self._tick)

    def look(self, jobs: Sequence[Job[Any]], *, patient: bool = True) -> None:
        """Takes in the replies that have come for these jobs, waiting a moment for the first."""
        self._read_ready(jobs, self._tick if patient else 0)
        if self._timekeeper.is_due():
            self._note_deaths()
            for shard in {job.shard for job in jobs if not job.done}:
                self._check_time(shard)

    def is_busy(self, copy: int | None = None) -> bool:
        """Whether a command is unanswered: for this copy's shard, or for any."""
        if copy is None:
            return any(self._jobs)
        return bool(self._jobs[self._shard_of[copy]])

    def close(self, timeout: float) -> BaseException | None:
        """Closes every copy and ends the workers. Returns the first error of a game's ``close``."""
        if os.getpid() != self._owner:
            return None
        until = self._timekeeper.now() + timeout
        jobs = []
        try:
            jobs = [self.post(link.copies, Close()) for link in self.links]
            self.wait_briefly(jobs, timeout)
        finally:
            self.links = []
            if self._backend is not None:
                self._backend.close(min(1.0, until - self._timekeeper.now()))
        return next((job.error for job in jobs if job.error is not None), None)

    def _read_ready(self, jobs: Sequence[Job[Any]], timeout: float) -> None:
        awaited = {self.links[job.shard]: job.shard for job in jobs if not job.done}
        ready: Sequence[Link] = list(awaited)
        if self._backend is not None and ready:
            ready = self._backend.wait(ready, timeout)
        for link in ready:
            while self._jobs[awaited[link]] and self._receive(awaited[link], 0):
                pass

    def _receive(self, shard: int, timeout: float) -> bool:
        try:
            reply = self.links[shard].receive(timeout)
        except WORKER_LOST as loss:
            self._lose(shard, loss)
            return False
        if reply is None:
            return False
        number, jobs = reply.number, self._jobs[shard]
        if self._overtaken and (late := self._overtaken.pop(number, None)):
            # A signal handler made a call of its own while this reply was being received.
            late.result, late.error = reply.result, reply.error
        while jobs and jobs[0].number <= number:
            job = jobs[0]
            if job.number == number:
                job.result, job.error = reply.result, reply.error
            elif not job.done:
                job.error = OrderError("an interrupt swallowed a worker's reply. Call reset().")
                self._overtaken = {job.number: job}
            job.done = True
            jobs.popleft()
        return True

    def _check_time(self, shard: int) -> None:
        if jobs := self._jobs[shard]:  # they run in turn, so only the first is using up its time
            job = jobs[0]
            if job.began is None:
                job.began = self._timekeeper.now()
            try:
                self._timekeeper.check(job.command, job.began, self.links[shard])
            except WORKER_LOST as loss:
                self._lose(shard, loss)

    def _note_deaths(self) -> None:
        for shard, link in enumerate(self.links):
            if shard not in self.losses and (death := link.death()):
                self._lose(shard, death)

    def _lose(self, shard: int, loss: Exception | None) -> None:
        if loss is None or shard not in self.losses:
            self.losses[shard] = loss and loss.with_traceback(None)
        self.links[shard].kill()
        for job in self._jobs[shard]:
            job.lost = job.done = True
        self._jobs[shard].clear()
