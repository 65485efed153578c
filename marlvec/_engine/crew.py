"""All the shards of one vector env: posting jobs, waiting for them, and replacing lost workers."""

from __future__ import annotations

import contextlib
import itertools
import os
import time
from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any

from .._backends.base import Backend, Link, LocalLink, Reply
from .._backends.workers.backend import WorkerBackend
from .._backends.workers.interrupts import interrupts_deferred
from .._copies.base import Rules
from .._data.batch import Batch
from .._data.plan import CopySpec
from .._errors import WORKER_LOST, GameDataError, OrderError, log, name_copies
from .._machine import usable_cores
from .._options import SB3
from .._recipe import Recipe
from .jobs import Job, Layout
from .timekeeper import Timekeeper

_TICK = 0.1  # seconds between looks at the clock and at the other workers
_PATIENCE = 5.0  # seconds for a worker to finish an interrupted command, where no timeout is set


class Crew:
    """A reply goes to the job with its number, so an abandoned job's is never mistaken."""

    def __init__(self, recipe: Recipe, layout: Layout) -> None:
        self.spans = layout.spread(len(recipe.env_fns))
        self.links: list[Link] = []
        self.restarts = 0
        self.orphans: set[int] = set()  # copies whose game was lost with a worker
        self.failure: Exception | None = None  # the loss of a worker that was not replaced
        self._recipe = recipe
        self.layout = layout
        self._options = recipe.options
        self._tick = min(_TICK, recipe.options.timeout or _TICK)
        self._backend: Backend | None = None
        self._batch: Batch | None = None
        self._numbers = itertools.count(1)
        self._jobs: list[deque[Job]] = [deque() for _ in self.spans]
        self._timekeeper = Timekeeper(recipe.options, len(self.spans))
        self._settings: list[dict[Hashable, tuple[Any, ...]]] = [{} for _ in self.spans]
        self._half_made: set[int] = set()
        self._owner = os.getpid()

    @property
    def has_workers(self) -> bool:
        return self.layout.workers > 0

    @property
    def workers_are_local(self) -> bool:
        return isinstance(self._backend, WorkerBackend)

    @property
    def busy(self) -> bool:
        """Whether some command has not been answered yet."""
        return any(self._jobs)

    def build(self) -> list[CopySpec]:
        if self._options.backend == "ray":
            from .._backends.ray import RayBackend

            self._backend = RayBackend(self._options, len(self.spans))
        elif self.layout.workers:
            # A worker that spins beside torch's threads tends to land on the caller's core.
            jostles = self.layout.caller_steps and self._recipe.base_class == SB3
            may_spin = len(self.spans) <= usable_cores() and not jostles
            with interrupts_deferred():
                self._backend = WorkerBackend(self._options, may_spin=may_spin)
        for shard, copies in enumerate(self.spans):
            if self._backend is None or (self.layout.caller_steps and not shard):
                self.links.append(LocalLink(copies))
            else:
                self.links.append(self._backend.launch(copies))
        jobs = [self._post_build(shard) for shard in range(len(self.spans))]
        waiting = jobs
        while waiting := [job for job in waiting if not job.done]:
            for job in self.finish_any(waiting):  # one that fails is not kept behind one that hangs
                self.finish(job)
        self._rows = [[spec.agents for spec in job.result] for job in jobs]
        return [spec for job in jobs for spec in job.result]

    def attach(self, batch: Batch) -> None:
        if self._backend is None:
            batch.allocate()
        else:
            self._backend.allocate(batch)
        for job in [self.post(shard, "attach", batch) for shard in range(len(self.spans))]:
            self.finish(job)
        self._batch = batch

    def post(self, shard: int, command: str, *args: Any) -> Job:
        job = self._new_job(shard, command)
        self.links[shard].post(job.number, command, args)
        return job

    def post_lockstep(self, shard: int) -> Job:
        job = self._new_job(shard, "step")
        self.links[shard].post_lockstep(job.number)
        return job

    def step_all(self, report: list[Any]) -> list[Job]:
        """Steps every shard of an idle crew. Prompt replies go into ``report``, with no job made.

        Returns jobs for the shards from the first that is slow, lost or in error.
        """
        number, links, posted = next(self._numbers), self.links, time.monotonic()
        for link in links:
            link.post_lockstep(number)
        for shard, link in enumerate(links):
            try:
                reply = link.receive(self._tick)
            except WORKER_LOST:  # raised again when its job is waited for
                reply = None
            if reply is None or reply[0] != number or reply[2] is not None:
                jobs = [Job(late, number, "step", posted) for late in range(shard, len(links))]
                for job in jobs:
                    self._jobs[job.shard].append(job)
                if reply is not None:
                    self._settle(shard, reply)
                return jobs
            report += reply[1]
        return []

    def finish(self, job: Job) -> Any:
        """Waits for the job, and returns its result or raises its error."""
        try:
            self._wait(job)
        except WORKER_LOST as loss:
            self._replace(job.shard, loss)
        if job.error is not None:
            error, job.error = job.error, None
            try:
                raise error
            finally:
                del error  # or the traceback and this frame would keep each other alive
        return job.result

    def finish_any(self, jobs: Sequence[Job], *, wait: bool = True) -> list[Job]:
        """The jobs that are done: at least one, unless ``wait`` is off."""
        while True:
            done = [job for job in jobs if job.done]
            busy = {job.shard: job for job in reversed(jobs) if not job.done}
            shards = [shard for shard in busy if isinstance(self.links[shard], LocalLink)]
            remote = {self.links[shard]: shard for shard in busy if shard not in shards}
            if remote and self._backend is not None:
                patient = wait and not done and not shards
                ready = self._backend.wait(list(remote), self._tick if patient else 0)
                shards += [remote[link] for link in ready]
            now = time.monotonic()
            overdue = [shard for shard, job in busy.items() if now - job.posted > self._tick]
            for shard in {*shards, *overdue}:
                try:
                    while self._jobs[shard] and self._receive(shard, 0):
                        pass
                    if not busy[shard].done:
                        self._supervise(busy[shard])
                except WORKER_LOST as error:
                    self._replace(shard, error)
            done = [job for job in jobs if job.done]
            if done or not wait:
                return done

    def remember(self, shard: int, key: Hashable, command: str, *args: Any) -> None:
        """Keeps a command that a replacement for this shard's worker must be given."""
        self._settings[shard].pop(key, None)
        self._settings[shard][key] = (command, *args)

    def recover(self) -> None:
        """After an interrupt or an error: replaces any worker that stays busy with old work."""
        until = time.monotonic() + (self._options.timeout or _PATIENCE)
        for job in [self.post(shard, "ping") for shard in range(len(self.spans))]:
            try:
                if job.shard in self._half_made or not self._wait_until(job, until):
                    log.warning(
                        "The worker for %s is still busy with the interrupted call: replacing it.",
                        name_copies(self.spans[job.shard]),
                    )
                    self._renew(job.shard)
            except WORKER_LOST as error:
                self._replace(job.shard, error)

    def close(self, timeout: float) -> BaseException | None:
        """Closes every copy and ends the workers. Returns the first error of a game's ``close``."""
        if os.getpid() != self._owner:
            return None
        until = time.monotonic() + timeout
        jobs = []
        try:
            jobs = [self.post(shard, "close") for shard in range(len(self.links))]
            for job in jobs:
                with contextlib.suppress(*WORKER_LOST):
                    self._wait_until(job, until)
        finally:
            links, self.links, self._batch = self.links, [], None
            if self._backend is not None:
                self._backend.close(links, min(1.0, until - time.monotonic()))
        return next((job.error for job in jobs if job.error is not None), None)

    def _new_job(self, shard: int, command: str) -> Job:
        job = Job(shard, next(self._numbers), command, time.monotonic())
        self._jobs[shard].append(job)
        return job

    def _post_build(self, shard: int) -> Job:
        copies, options = self.spans[shard], self._options
        rules = Rules(options.black_death, options.learners, options.same_step_reset)
        env_fns = self._recipe.env_fns[copies.start : copies.stop]
        return self.post(shard, "build", copies, env_fns, rules)

    def _receive(self, shard: int, timeout: float) -> bool:
        reply = self.links[shard].receive(timeout)
        if reply is not None:
            self._settle(shard, reply)
        return reply is not None

    def _settle(self, shard: int, reply: Reply) -> None:
        jobs = self._jobs[shard]
        while jobs and jobs[0].number <= reply[0]:
            job = jobs.popleft()
            if job.number == reply[0]:
                _, job.result, job.error = reply
            else:
                job.error = OrderError("an interrupt swallowed a worker's reply. Call reset().")
            job.done = True
        if jobs:
            self._timekeeper.note_reply(shard)

    def _wait(self, job: Job) -> None:
        while not job.done and self._receive(job.shard, self._tick):
            pass
        while not job.done:
            self._supervise(job)
            self._attend_to_all(job.shard)
            while not job.done and self._receive(job.shard, 0):
                pass

    def _attend_to_all(self, awaited: int) -> None:
        """Keeps long messages moving, or a slow worker would use up the others' time limit."""
        busy = {
            link: shard
            for shard, link in enumerate(self.links)
            if self._jobs[shard] and not isinstance(link, LocalLink)
            if shard == awaited or not link.death()
        }
        assert self._backend is not None
        for link in self._backend.wait(list(busy), self._tick):
            with contextlib.suppress(*WORKER_LOST):  # raised again when that worker's turn comes
                self._receive(busy[link], 0)

    def _wait_until(self, job: Job, until: float) -> bool:
        while not job.done:
            left = until - time.monotonic()
            if not self._receive(job.shard, max(0, min(_TICK, left))) and left <= 0:
                return False
        return True

    def _supervise(self, job: Job) -> None:
        """Runs on each tick of a long wait."""
        if not self._may_restart():
            for link in self.links:
                if link is not self.links[job.shard] and (death := link.death()):
                    raise death
        self._timekeeper.check(job, self.links[job.shard])

    def _may_restart(self) -> bool:
        return self._batch is not None and self.restarts < self._options.max_restarts

    def _replace(self, shard: int, error: Exception) -> None:
        while self._may_restart():
            self.restarts += 1
            log.warning(
                "Replacing a worker (restart %d of %d), and truncating its games: %s",
                self.restarts,
                self._options.max_restarts,
                error,
            )
            try:
                return self._renew(shard)
            except WORKER_LOST as again:
                error = again
        if self._batch is not None:
            used = f"All {self.restarts} restarts are used up: raise" if self.restarts else "Pass"
            error.args = (f"{error}\n{used} max_restarts to replace a lost worker and go on.",)
        self.failure = type(error)(*error.args)
        raise error from None

    def _renew(self, shard: int) -> None:
        assert self._backend is not None
        self._half_made.add(shard)
        self.links[shard].kill()
        self.orphans.update(self.spans[shard])
        while self._jobs[shard]:
            job = self._jobs[shard].popleft()
            job.done = job.lost = True
        self.links[shard] = self._backend.launch(self.spans[shard])
        rows = [spec.agents for spec in self._finish_once(self._post_build(shard))]
        if rows != self._rows[shard]:
            raise GameDataError(
                f"the new {name_copies(self.spans[shard])} have the agents {rows}, but the lost "
                f"ones had {self._rows[shard]}. The factory must build the same game each time."
            )
        for command in [("attach", self._batch), *self._settings[shard].values()]:
            self._finish_once(self.post(shard, *command))
        self._half_made.remove(shard)

    def _finish_once(self, job: Job) -> Any:
        """Like :meth:`finish`, but does not replace a lost worker."""
        self._wait(job)
        return self.finish(job)
